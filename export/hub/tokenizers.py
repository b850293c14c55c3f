"""A repository's tokenizer files, rewritten so that no input can spell a special token."""

from collections.abc import Mapping
from typing import Any

import msgspec

from sampan.export.hub.repository import ModelFiles
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.tokenizers import JsonSpec, MappedSpec

TOKENIZER_JSON = "tokenizer.json"
END, UNKNOWN = "</s>", "<unk>"
_SPECIALS = {"<s>", "<pad>", END, UNKNOWN}


class _AddedToken(msgspec.Struct):
    content: str
    special: bool = False


class TokenizerConfig(msgspec.Struct):
    """The fields of `tokenizer_config.json` that change ids or text."""

    tokenizer_class: str | None = None
    added_tokens_decoder: dict[int, _AddedToken] = {}
    clean_up_tokenization_spaces: bool | None = None
    source_lang: str | None = None  # Marian
    target_lang: str | None = None  # Marian
    separate_vocabs: bool = False  # Marian
    language_codes: str = "m2m100"  # M2M100
    legacy_behaviour: bool = False  # NLLB


def read_tokenizer_config(repository: ModelFiles) -> TokenizerConfig:
    """Read `tokenizer_config.json`, or give the defaults."""
    return repository.json("tokenizer_config.json", TokenizerConfig, optional=True)


def read_table(repository: ModelFiles, file: str, vocabulary: int) -> dict[str, int]:
    """Read a piece-to-id table such as `vocab.json`."""
    table = repository.json(file, dict[str, int])
    if not {END, UNKNOWN} <= table.keys() or max(table.values()) >= vocabulary:
        raise misfit(repository, file)
    return table


def mapped_tokenizer(
    repository: ModelFiles, model: str, table: Mapping[str, int], table_file: str
) -> tuple[MappedSpec, dict[str, bytes]]:
    """The spec and files of a SentencePiece model whose pieces a table numbers."""
    refuse_added_words(repository)
    # M2M100 has pieces of NULs, which SentencePiece refuses and no translation should hold.
    text_only = {p: i for p, i in table.items() if not (p in _SPECIALS or is_tag(p) or "\0" in p)}
    files = {model: repository.read(model), table_file: msgspec.json.encode(text_only)}
    return MappedSpec(model, table_file, table[UNKNOWN]), files


def json_tokenizer(
    repository: ModelFiles, vocabulary: int, **overrides: Any
) -> tuple[JsonSpec, dict[str, bytes], dict[str, int]]:
    """The spec and files of `tokenizer.json`, and the ids of its special tokens."""
    definition = repository.json(TOKENIZER_JSON, dict[str, Any])
    definition |= {"truncation": None, "padding": None, **overrides}
    try:
        added, pieces = definition["added_tokens"], definition["model"]["vocab"]
        specials = {token["content"]: token["id"] for token in added if token["special"]}
        fits = max(len(pieces) - 1, *(token["id"] for token in added)) < vocabulary
    except (KeyError, TypeError):
        fits = False
    if not fits or END not in specials:
        raise misfit(repository, TOKENIZER_JSON)
    if isinstance(pieces, list):
        # A unigram model would match "</s>" as a piece. Spaces never reach it, so add one.
        for piece in pieces:
            if piece[0] in specials:
                piece[0] += " "
        for token in added:
            if token["special"]:
                token["content"] += " "
    return JsonSpec(TOKENIZER_JSON), {TOKENIZER_JSON: msgspec.json.encode(definition)}, specials


def misfit(repository: ModelFiles, file: str) -> SampanError:
    """The error for a tokenizer's file that belongs to another model."""
    return SampanError(
        f"{file} of {repository.name} does not fit the model. Use the one saved with it."
    )


def refuse_added_words(repository: ModelFiles) -> None:
    """Stop at words that were added to a SentencePiece model, which cannot give their ids."""
    added = read_tokenizer_config(repository).added_tokens_decoder.values()
    words = [t.content for t in added if not (t.special or t.content in _SPECIALS)]
    repository.refuse_if(bool(words), f"added tokens such as {words[:1]}")


def is_tag(piece: str) -> bool:
    """Whether this is one of Marian's target-language tags."""
    return len(piece) > 4 and piece.startswith(">>") and piece.endswith("<<")
