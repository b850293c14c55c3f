"""Masks: a marked text as a string of the same length, in which a pattern can tell the kinds."""

import re
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import regex

from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.writing.sentences import TERM

# Unicode keeps these characters for a program's own use.
LITERAL, OPENING, CLOSING, ATTACHED, ASIDE, BREAK, LABEL = map(chr, range(0xFDD1, 0xFDD8))
UNSEEN = "\u2060"  # a word joiner, for a spelling that reads as nothing
BLANK = "\u2009"  # a space, but not one that the writer typed

_MASKS = {
    Kind.TERM: TERM,
    Kind.LITERAL: LITERAL,
    Kind.OPENING: OPENING,
    Kind.CLOSING: CLOSING,
    Kind.ATTACHED: ATTACHED,
    Kind.ASIDE: ASIDE,
    Kind.CUT: ASIDE,
    Kind.BREAK: BREAK,
    Kind.LABEL: LABEL,
}
_ANY_MASK = re.compile(f"[{''.join(_MASKS.values())}]")
_AS_PROSE = {TERM: TERM, LITERAL: "_", BREAK: "\t", LABEL: "\t"}  # other spans are blank

# A pattern is compiled when it is first needed, since most jobs need few of them.
compiled = cache(partial(regex.compile, flags=regex.VERBOSE | regex.MULTILINE | regex.V1))


class Found(NamedTuple):
    """A run of a mask that is to become a span."""

    start: int
    end: int
    kind: Kind
    opening: int | None = None  # of the end of a pair: where its start was found
    reading: str = ""  # of a spelling


@dataclass(frozen=True)
class Recogniser:
    """A kind of span that one pattern finds. Called with a mask, it returns each."""

    kind: Kind
    pattern: str
    sign: str = ""  # a pattern that is quick to search for, and that any text with a find has

    def __call__(self, masked: str) -> list[Found]:
        if self.sign and not compiled(self.sign).search(masked):
            return []
        return [Found(*find.span(), self.kind) for find in compiled(self.pattern).finditer(masked)]


def mask(marked: Marked) -> str:
    """The text with the mask of each span's kind. A spelling is masked by what it reads as."""
    text = _ANY_MASK.sub("\ufffd", marked.text)
    if not marked.spans:
        return text
    first, *rest = marked.with_text(text).gaps
    return first + "".join(map(str.__add__, map(_mask_of, marked.spans), rest))


def as_prose(masked: str) -> str:
    """A mask as the sentence splitter takes it. Markup is blank, so it stays outside sentences."""
    return _ANY_MASK.sub(lambda sign: _AS_PROSE.get(sign[0], BLANK), masked)


def _mask_of(span: Span) -> str:
    if span.kind is Kind.SPELLING:
        return span.text or UNSEEN
    return _MASKS[span.kind]
