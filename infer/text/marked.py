"""Marked text: plain text with typed, numbered spans. It is what formats and the pipeline exchange.

`See <a href="x">this</a>.` is `Marked.of("See ", Span(OPENING, 1), "this", Span(CLOSING, 1), ".")`.
A translation has each span of its source exactly once. Pairs stay well nested, but may come in
another order, and so may literals that are not `is_ordered`.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum, auto
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

SLOT = "\ufffc"  # the object replacement character. It stands in a marked text for each span


class Kind(IntEnum):  # whose hash is far quicker than a plain Enum's
    """What a span is to the sentence around it."""

    LITERAL = auto()  # a part of its grammar that is not translated: code, a link, a picture
    OPENING = auto()  # the start of a pair, which encloses the translation of the same words
    CLOSING = auto()  # the end of the pair that has its number
    ATTACHED = auto()  # stays with the word before it: a superscript, a subscript or a note mark
    ASIDE = auto()  # no part of its grammar: an emoji, a comment, a line break within it
    BREAK = auto()  # ends it. Nothing moves from one side of a break to the other
    CUT = auto()  # nothing. It marks where its translation may be cut, as between two cues
    # Only the pipeline makes these, and it turns them into text again.
    TERM = auto()  # a word whose translation the glossary fixes
    LABEL = auto()  # a literal that stands beside the sentence, such as the B. of a choice
    SPELLING = auto()  # a way to write text, such as &apos;. The model reads that text instead


class Span(NamedTuple):
    """Something in a text that comes through translation as it is."""

    kind: Kind
    number: int  # only the other end of a pair shares it. A format counts up from 1
    text: str = ""  # what a reader sees of it
    is_ordered: bool = False  # it keeps its place among such spans, as %s must


class Marked(Struct, frozen=True, gc=False):
    """A text with a `SLOT` for each of its spans. `str` gives it as a reader sees it."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, *parts: "str | Span | Marked") -> "Marked":
        """The parts in a row. A `SLOT` within a string becomes a span with the number 0."""
        texts: list[str] = []
        spans: list[Span] = []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
                spans += [Span(Kind.ASIDE, 0, SLOT)] * part.count(SLOT)
            elif isinstance(part, Span):
                texts.append(SLOT)
                spans.append(part)
            else:
                texts.append(part.text)
                spans += part.spans
        return cls("".join(texts), tuple(spans))

    @property
    def gaps(self) -> list[str]:
        """The text before, between and after the spans."""
        return self.text.split(SLOT)

    def parts(self) -> Iterator[str | Span]:
        """Its runs of text and its spans, in order, as `of` takes them."""
        first, *rest = self.gaps
        if first:
            yield first
        for span, following in zip(self.spans, rest, strict=True):
            yield span if span.number else span.text
            if following:
                yield following

    def replaced(self, replace: Callable[[Span], "str | Span | Marked"]) -> "Marked":
        """The text with something else for each span. An empty string drops the span."""
        if not self.spans:
            return self
        parts = (part if isinstance(part, str) else replace(part) for part in self.parts())
        return Marked.of(*parts)

    def cut(self, places: Iterable[int]) -> list["Marked"]:
        """The pieces before, between and after some places, which are in order."""
        pieces, first = [], 0
        for start, end in pairwise([0, *places, len(self.text)]):
            text = self.text[start:end]
            last = first + text.count(SLOT)
            pieces.append(Marked(text, self.spans[first:last]))
            first = last
        return pieces

    def with_text(self, text: str) -> "Marked":
        """The same spans in another text, which has as many slots."""
        return Marked(text, self.spans)

    def __getitem__(self, bounds: slice) -> "Marked":
        start, end, _ = bounds.indices(len(self.text))
        first = self.text.count(SLOT, 0, start) if self.spans else 0
        text = self.text[start:end]
        return Marked(text, self.spans[first : first + text.count(SLOT)])

    def __len__(self) -> int:
        return len(self.text)

    def __str__(self) -> str:
        if not self.spans:
            return self.text
        return "".join([part if isinstance(part, str) else part.text for part in self.parts()])


Text = str | Marked  # in a plain string, the pipeline finds any markup itself
