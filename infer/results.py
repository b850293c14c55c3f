"""What a translator returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from sampan.infer.text.marked import Marked


class Flag(StrEnum):
    """A reason to doubt a translation."""

    CAPPED = "capped"
    LANGUAGE = "language"
    LINK = "link"
    LOOP = "loop"
    NAME = "name"
    NUMBER = "number"
    OMITTED = "omitted"
    PROTECTED = "protected"
    SCRIPT = "script"
    SHORT = "short"
    SPLIT = "split"
    TAG = "tag"
    UNCHANGED = "unchanged"
    UNKNOWN = "unknown"
    UNTRANSLATED = "untranslated"

    @property
    def meaning(self) -> str:
        """The reason in words."""
        return _MEANINGS[self]


_MEANINGS = {
    Flag.CAPPED: "Stopped at the output cap",
    Flag.LANGUAGE: "Left untranslated, as it is in another language",
    Flag.LINK: "A link ends in Chinese or Japanese, which was left untranslated",
    Flag.LOOP: "Looped, also when retried, and was cut",
    Flag.NAME: "Lacks a word that the source has in Latin letters",
    Flag.NUMBER: "A number is missing, changed or added",
    Flag.OMITTED: "A part of the source seems to be left out",
    Flag.PROTECTED: "Translated in parts, around protected text or a term",
    Flag.SCRIPT: "Has a sentence in the script of neither language",
    Flag.SHORT: "Far shorter than the source",
    Flag.SPLIT: "Too long for the model, so translated in pieces",
    Flag.TAG: "A pair of tags may be around the wrong words",
    Flag.UNCHANGED: "The model repeated the source, or a phrase of it",
    Flag.UNKNOWN: "Holds characters or words that the model does not know",
    Flag.UNTRANSLATED: "Not translated, as the translation was empty",
}


class Candidate(NamedTuple):
    """One possible translation, with its score."""

    text: str
    score: float | None


class Detection(NamedTuple):
    """A language that a text may be in."""

    language: str  # such as de or zh-Hant
    confidence: float  # the identifier's probability of it, from 0 to 1


@dataclass(frozen=True, slots=True)
class Pair:
    """A source with a translation that exists already, and is to be scored."""

    source: str
    translation: str

    def __len__(self) -> int:
        return len(self.source) + len(self.translation)


class Link(NamedTuple):
    """A word of a source and a word that translates it, each as the bounds of its characters."""

    source: tuple[int, int]
    translation: tuple[int, int]


class Translation(NamedTuple):
    """The result for one line."""

    text: str  # or the None or NaN that was given in place of a line
    score: float | None = None  # the mean over the line's sentences; None if it was all copied
    flags: tuple[Flag, ...] = ()
    candidates: tuple[Candidate, ...] = ()  # with `n_best`; the first is `text`
    marked: Marked | None = None  # if the source was marked text; `text` is then its plain form
    copied: int = 0  # how many of its lines have words that were left untranslated, as code is
    alignment: tuple[Link, ...] = ()  # with `alignment`, in the order of the translation
    detected: Detection | None = None  # if the source is `auto`, or with the flag `language`
