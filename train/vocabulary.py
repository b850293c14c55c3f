"""Make the tokenizer for one side of a corpus."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from sentencepiece import (
    SentencePieceNormalizer,
    SentencePieceProcessor,
    SentencePieceTrainer,
    set_min_log_level,
)
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from sampan.infer.errors import SampanError
from sampan.infer.text.tokenizers import SentencePieceSpec, WordsSpec
from sampan.infer.text.words import Splitting, WordList, splitter
from sampan.train.normalisation import Rules, narrowing, side_rules
from sampan.train.recipe import Side

UNKNOWN_ID, START_ID, END_ID = 0, 1, 2

Role = Literal["source", "target"]

_SPECIAL_WORDS = ["<unk>", "<s>", "</s>"]


class TrainedTokenizer(NamedTuple):
    spec: SentencePieceSpec | WordsSpec
    file: bytes
    size: int
    start_id: int = START_ID
    end_id: int = END_ID
    banned_ids: Sequence[int] = (UNKNOWN_ID, START_ID)


def make_vocabulary(sentences: Sequence[str], side: Side, role: Role) -> TrainedTokenizer:
    """Only a source folds look-alike forms: Chinese and Japanese output keeps its punctuation."""
    set_min_log_level(2)
    fold_forms = role == "source"
    if side.tokenizer in ("words", "jieba"):
        rules = side_rules(side, narrowing() if fold_forms else {})
        words = _count_words(sentences, side, side.tokenizer, rules)
        return TrainedTokenizer(
            WordsSpec(f"{role}.json"), msgspec.json.encode(words), len(words.words)
        )

    if side.model:
        model = import_sentencepiece(Path(side.model), side)
    else:
        folding = SentencePieceNormalizer(rule_name="nmt_nfkc").Decompile() if fold_forms else {}
        model = _train_sentencepiece(sentences, side, side_rules(side, dict(folding)))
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
    """The user's model, with the side's options added to its own rules."""
    content = path.read_bytes()
    try:
        SentencePieceProcessor().LoadFromSerializedProto(content)
    except (RuntimeError, ValueError) as error:
        raise SampanError(f"{path} is not a SentencePiece model. Give its .model file.") from error
    if not (side.simplify or side.lowercase or side.strip_symbols):
        return content
    model = ModelProto.FromString(content)
    has_rules = bool(model.normalizer_spec.precompiled_charsmap)
    own = SentencePieceNormalizer(model_proto=content).Decompile() if has_rules else {}
    joined = SentencePieceNormalizer(norm_map=list(side_rules(side, dict(own)).items()))
    compiled = ModelProto.FromString(joined.serialized_model_proto()).normalizer_spec
    model.normalizer_spec.precompiled_charsmap = compiled.precompiled_charsmap
    return bytes(model.SerializeToString())
