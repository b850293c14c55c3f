"""The reasons to doubt a translation, and the checks that compare it with its source."""

import re
from enum import StrEnum

from sampan.infer.text.languages import HAN_OR_KANA
from sampan.infer.text.numbers import lost_a_number

_LATIN_WORD = re.compile(r"[A-Za-z]{2,}")
_SHORTEST_SHARE = 0.3
_FEWEST_LETTERS = 24  # a shorter source may rightly become one word


class Flag(StrEnum):
    """A reason to doubt a translation."""

    CAPPED = "capped"
    LINK = "link"
    LOOP = "loop"
    NAME = "name"
    NUMBER = "number"
    PROTECTED = "protected"
    SHORT = "short"
    SPLIT = "split"
    UNKNOWN = "unknown"
    UNTRANSLATED = "untranslated"

    @property
    def meaning(self) -> str:
        """The reason in words."""
        return _MEANINGS[self]


_MEANINGS = {
    Flag.CAPPED: "Stopped at the output cap",
    Flag.LINK: "A link ends in Chinese or Japanese, which was left untranslated",
    Flag.LOOP: "Looped, also when retried, and was cut",
    Flag.NAME: "Lacks a word that the source has in Latin letters",
    Flag.NUMBER: "Lacks a number of the source",
    Flag.PROTECTED: "Translated in parts, around a link, placeholder, tag or emoji",
    Flag.SHORT: "Far shorter than the source",
    Flag.SPLIT: "Too long for the model, so translated in pieces",
    Flag.UNKNOWN: "Holds characters or words that the model does not know",
    Flag.UNTRANSLATED: "Left untranslated, as the model wrote nothing",
}


def check(source: str, translation: str, source_unspaced: bool, target_language: str) -> set[Flag]:
    """The flags that a comparison of a sentence with its translation raises."""
    flags = set()
    if lost_a_number(source, translation, target_language):
        flags.add(Flag.NUMBER)
    if source_unspaced and (names := _LATIN_WORD.findall(source)):
        written = " ".join(_LATIN_WORD.findall(translation.replace(".", ""))).lower()
        if any(name.lower() not in written for name in set(names[:100])):
            flags.add(Flag.NAME)
    if (size := letters(source)) >= _FEWEST_LETTERS and letters(
        translation
    ) < size * _SHORTEST_SHARE:
        flags.add(Flag.SHORT)
    return flags


def letters(text: str) -> int:
    """A length that compares across scripts: a Chinese character says about as much as three."""
    return len(text) if text.isascii() else len(text) + 2 * len(HAN_OR_KANA.findall(text))
