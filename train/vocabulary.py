"""Make the tokenizer for one side of a corpus, with the replacements that normalise its text."""

import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import opencc
from sentencepiece import (
    SentencePieceNormalizer,
    SentencePieceProcessor,
    SentencePieceTrainer,
    set_min_log_level,
)
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from sampan.export.model import Role
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, WordsSpec
from sampan.infer.text.tokens.words import Splitting, WordList, splitter
from sampan.infer.writing.languages import is_unspaced
from sampan.train.recipe import Side

UNKNOWN_ID, START_ID, END_ID = 0, 1, 2

Rules = dict[str, str]  # text, and what replaces it

_SPECIAL_WORDS = ["<unk>", "<s>", "</s>"]
_HANZI = (range(0x3400, 0xA000), range(0x20000, 0x323B0))
_KEPT_MARKS = "'’.!?。！？"  # contractions and the ends of sentences


class TrainedTokenizer(NamedTuple):
    """A tokenizer's file, with its size and special ids."""

    spec: SentencePieceSpec | WordsSpec
    file: bytes
    size: int
    start_id: int = START_ID
    end_id: int = END_ID
    banned_ids: Sequence[int] = (UNKNOWN_ID, START_ID)


def make_vocabulary(
    sentences: Sequence[str], side: Side, role: Role, begun: Path | None = None
) -> TrainedTokenizer:
    """Make a side's tokenizer. Only a source is normalised: output keeps its punctuation."""
    set_min_log_level(2)
    normalises = role == "source"
    if side.tokenizer in ("words", "jieba"):
        spec = WordsSpec(f"{role}.json")
        # A run keeps the words that it began with, which another version of jieba may have cut.
        if side.tokenizer == "jieba" and begun and (begun / spec.file).exists():
            file = (begun / spec.file).read_bytes()
        else:
            rules = _side_rules(side, _narrowing() if normalises else {})
            file = msgspec.json.encode(_count_words(sentences, side, side.tokenizer, rules))
        return TrainedTokenizer(spec, file, len(spec.open(lambda _: file)))

    if side.model:
        model = import_sentencepiece(Path(side.model), side)
    else:
        folding = SentencePieceNormalizer(rule_name="nmt_nfkc").Decompile() if normalises else {}
        model = _train_sentencepiece(sentences, side, _side_rules(side, dict(folding)))
    pieces = SentencePieceProcessor(model_proto=model)
    # A model that lacks a start or an end token gets one after its last piece.
    size, ids = len(pieces), []
    for token in (pieces.bos_id(), pieces.eos_id()):
        ids.append(size if token < 0 else token)
        size += token < 0
    start, end = ids
    controls = {token for token in range(len(pieces)) if pieces.IsControl(token)}
    banned = sorted((controls | {pieces.unk_id(), start}) - {end})
    return TrainedTokenizer(SentencePieceSpec(f"{role}.spm"), model, size, start, end, banned)


def _count_words(
    sentences: Sequence[str], side: Side, splitting: Splitting, rules: Rules
) -> WordList:
    split = splitter(splitting, rules)
    counts = Counter(word for sentence in sentences for word in split(sentence))
    words, uncovered = list(_SPECIAL_WORDS), side.coverage * counts.total()
    for word, count in counts.most_common(side.vocabulary - len(words)):
        if uncovered > 0:
            words.append(word)
            uncovered -= count
    return WordList(
        splitting=splitting,
        words=words,
        unknown_id=UNKNOWN_ID,
        special_ids=[START_ID, END_ID],
        replacements=rules,
    )


def _train_sentencepiece(sentences: Sequence[str], side: Side, rules: Rules) -> bytes:
    characters = side.tokenizer == "characters"
    model = io.BytesIO()
    # Compiled into the file as `normalization_rule_tsv` is, without recording a local path.
    normalizer = SentencePieceNormalizer(
        norm_map=list((rules | {"\t": " "}).items()),
        add_dummy_prefix=not characters,
        escape_whitespaces=True,
        remove_extra_whitespaces=True,
    )
    try:
        SentencePieceTrainer.Train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="char" if characters else "unigram",
            vocab_size=side.vocabulary,
            hard_vocab_limit=False,
            character_coverage=side.coverage,
            normalizer=normalizer,
            unk_id=UNKNOWN_ID,
            bos_id=START_ID,
            eos_id=END_ID,
            num_threads=1,  # the pieces depend on the thread count
        )
    except (RuntimeError, ValueError) as error:
        reason = re.sub(r"^.*\] ", "", str(error))
        raise SampanError(
            f"Cannot train the {side.language} tokenizer with `vocabulary` = "
            f"{side.vocabulary}: {reason}"
        ) from error
    return model.getvalue()


def import_sentencepiece(path: Path, side: Side) -> bytes:
    """Read the user's SentencePiece model, and add the side's options to its own rules."""
    content = path.read_bytes()
    try:
        SentencePieceProcessor().LoadFromSerializedProto(content)
    except (RuntimeError, ValueError) as error:
        raise SampanError(f"{path} is not a SentencePiece model. Give its .model file.") from error
    if not (side.simplify or side.lowercase or side.strip_symbols):
        return content
    model = ModelProto.FromString(content)
    has_rules = bool(model.normalizer_spec.precompiled_charsmap)
    present = SentencePieceNormalizer(model_proto=content).Decompile() if has_rules else {}
    joined = SentencePieceNormalizer(norm_map=list(_side_rules(side, dict(present)).items()))
    compiled = ModelProto.FromString(joined.serialized_model_proto()).normalizer_spec
    model.normalizer_spec.precompiled_charsmap = compiled.precompiled_charsmap
    return bytes(model.SerializeToString())


def _side_rules(side: Side, first: Rules) -> Rules:
    """The rules `first`, followed by those that the side's options ask for."""
    rules = first
    if side.simplify:
        rules = compose(rules, simplifying())
    if side.lowercase:
        rules = compose(rules, lowering())
    if side.strip_symbols:
        rules = compose(rules, dict.fromkeys(_symbols(), "" if is_unspaced(side.language) else " "))
    return rules


def compose(first: Rules, second: Rules) -> Rules:
    """The rules that do `first`, and then `second`."""
    table = str.maketrans(second)
    return second | {old: new.translate(table) for old, new in first.items()}


@cache
def simplifying() -> Rules:
    """The rules from traditional to simplified Chinese, a character at a time."""
    convert = opencc.OpenCC("t2s").convert
    old = [chr(code) for code in chain(*_HANZI)]
    # Twice, since a few characters simplify to one that simplifies further.
    new = convert(convert("\n".join(old))).split("\n")
    return {before: after for before, after in zip(old, new, strict=True) if before != after}


@cache
def lowering() -> Rules:
    """The rules from upper case to lower."""
    return {c: c.lower() for c in map(chr, range(sys.maxunicode)) if c != c.lower()}


def _narrowing() -> Rules:
    """Full-width ASCII to ASCII."""
    return {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}


@cache
def _symbols() -> list[str]:
    characters = map(chr, range(sys.maxunicode))
    return [c for c in characters if unicodedata.category(c)[0] in "PS" and c not in _KEPT_MARKS]
