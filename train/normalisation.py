"""Normalisation: the replacements of characters that a tokenizer makes before it cuts text."""

import sys
import unicodedata
from functools import cache
from itertools import chain

import opencc

from sampan.infer.text.languages import is_unspaced
from sampan.train.recipe import Side

Rules = dict[str, str]

_HANZI = (range(0x3400, 0xA000), range(0x20000, 0x323B0))
_KEPT_MARKS = "'’.!?。！？"  # contractions and the ends of sentences


def side_rules(side: Side, first: Rules) -> Rules:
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
    table = str.maketrans(second)
    return second | {old: new.translate(table) for old, new in first.items()}


@cache
def simplifying() -> Rules:
    """Traditional to simplified, a character at a time."""
    convert = opencc.OpenCC("t2s").convert
    old = [chr(code) for code in chain(*_HANZI)]
    # Twice, since a few characters simplify to one that simplifies further.
    new = convert(convert("\n".join(old))).split("\n")
    return {before: after for before, after in zip(old, new, strict=True) if before != after}


@cache
def lowering() -> Rules:
    return {c: c.lower() for c in map(chr, range(sys.maxunicode)) if c != c.lower()}


def narrowing() -> Rules:
    """Full-width ASCII to ASCII."""
    return {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}


@cache
def _symbols() -> list[str]:
    characters = map(chr, range(sys.maxunicode))
    return [c for c in characters if unicodedata.category(c)[0] in "PS" and c not in _KEPT_MARKS]
