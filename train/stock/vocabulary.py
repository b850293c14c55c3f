"""A user's own vocabulary, as a tokenizer's file."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec

from sampan.export.model import Role
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, SentencePieceTokenizer, WordsSpec
from sampan.infer.text.tokens.words import Splitting, WordList, WordTokenizer
from sampan.infer.writing.scripts import scripts_of
from sampan.train.language_check import language_of_country
from sampan.train.recipe import Side
from sampan.train.vocabulary import compose, import_sentencepiece, lowering

log = logging.getLogger(__name__)


class StoredVocabulary(NamedTuple):
    """A user's vocabulary as a checkpoint's tokenizer."""

    spec: SentencePieceSpec | WordsSpec
    file: bytes
    size: int  # of the user's own ids
    added: int = 0  # an unknown token after those, for a list that has none


@dataclass(frozen=True)
class Vocabulary:
    """One side of a model. `tokens` is a list by id, a mapping to ids, or a SentencePiece file."""

    language: str
    tokens: Sequence[str] | Mapping[str, int] | str | PathLike[str]
    start_id: int | None = None
    end_id: int | None = None
    unknown_id: int | None = None
    padding_id: int | None = None
    splitting: Splitting = "words"
    lowercase: bool = False
    replacements: Mapping[str, str] = field(default_factory=dict)

    @property
    def special_ids(self) -> list[int]:
        """The ids that stand for no text."""
        ids = {self.start_id, self.end_id, self.unknown_id, self.padding_id}
        return sorted(token for token in ids if token is not None)

    def store(self, role: Role) -> StoredVocabulary:
        """Turn the tokens into a tokenizer's file."""
        if not scripts_of(self.language) and (meant := language_of_country(self.language)):
            raise SampanError(
                f"The {role} language '{self.language}' is a country's code. "
                f"Give the language's, such as '{meant}'."
            )
        fewest = max(self.special_ids, default=0) + 1
        if isinstance(self.tokens, str | PathLike):
            side = Side(self.language, lowercase=self.lowercase)
            model = import_sentencepiece(Path(self.tokens), side)
            size = max(fewest, len(SentencePieceTokenizer(model)))
            return StoredVocabulary(SentencePieceSpec(f"{role}.spm"), model, size)

        by_id = dict(enumerate(self.tokens))
        if isinstance(self.tokens, Mapping):
            by_id = {token: word for word, token in self.tokens.items()}
        words = [by_id.get(token, "") for token in range(max(fewest, max(by_id, default=0) + 1))]
        fields = {
            "splitting": self.splitting,
            "words": [*words, "<unk>"] if self.unknown_id is None else words,
            "unknown_id": len(words) if self.unknown_id is None else self.unknown_id,
            "special_ids": self.special_ids,
            "replacements": compose(dict(self.replacements), lowering() if self.lowercase else {}),
        }
        try:
            definition = msgspec.convert(fields, WordList)
        except msgspec.ValidationError as error:
            raise SampanError(f"The {role} vocabulary: {error}.") from error
        if role == "source":
            _warn_of_unreachable(definition)
        file, added = msgspec.json.encode(definition), len(definition.words) - len(words)
        return StoredVocabulary(WordsSpec(f"{role}.json"), file, len(words), added)


def _warn_of_unreachable(definition: WordList) -> None:
    """Tokens that the splitting cuts apart show that it is not the one used in training."""
    tokenizer, hidden = WordTokenizer(definition), {definition.unknown_id, *definition.special_ids}
    lost = [
        word
        for token, word in enumerate(definition.words)
        if word.strip() and token not in hidden and tokenizer.encode(word) != [token]
    ]
    if lost:
        log.warning(
            f"{len(lost):,} source tokens do not come back whole from the tokenizer, such as "
            f"{', '.join(map(repr, lost[:5]))}. Check `splitting`, `lowercase` and `replacements`."
        )
