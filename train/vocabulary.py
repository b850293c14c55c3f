"""Train a SentencePiece model for one side of a corpus."""

import io
import re
from collections.abc import Sequence
from itertools import chain

import opencc
from sentencepiece import SentencePieceNormalizer, SentencePieceTrainer, set_min_log_level

from sampan.infer.errors import SampanError
from sampan.train.recipe import Side

UNKNOWN_ID, START_ID, END_ID = 0, 1, 2

_HANZI = (range(0x3400, 0xA000), range(0x20000, 0x323B0))


def train_tokenizer(sentences: Sequence[str], side: Side, *, fold_forms: bool) -> bytes:
    """Return the model's file.

    `fold_forms` applies NFKC. That helps on the source side, but on the target side it would
    turn Chinese and Japanese punctuation into ASCII.
    """
    set_min_log_level(2)
    rules = dict(SentencePieceNormalizer(rule_name="nmt_nfkc").Decompile()) if fold_forms else {}
    if side.simplify:
        simplified = _simplified_characters()
        table = str.maketrans(simplified)
        rules = simplified | {old: new.translate(table) for old, new in rules.items()}
    rules["\t"] = " "

    characters = side.tokenizer == "characters"
    model = io.BytesIO()
    # Compiled into the file as `normalization_rule_tsv` is, without recording a local path.
    normalizer = SentencePieceNormalizer(
        norm_map=list(rules.items()),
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


def _simplified_characters() -> dict[str, str]:
    """Traditional to simplified, a character at a time."""
    convert = opencc.OpenCC("t2s").convert
    old = [chr(code) for code in chain(*_HANZI)]
    # Twice, since a few characters simplify to one that simplifies further.
    new = convert(convert("\n".join(old))).split("\n")
    return {before: after for before, after in zip(old, new, strict=True) if before != after}
