"""Protected text: the spans that must come out exactly once and unchanged."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import regex

from sampan.infer.text.recognisers import RECOGNISERS, SIGNS, Recogniser, Role
from sampan.infer.writing.scripts import UNSPACED_LETTERS
from sampan.infer.writing.sentences import TERM

BLANK = "\u2009"  # masks markup: a space, but not one that the writer typed

_UNSPACED_LINK = re.compile(rf"(?i)(https?:|ftp:|www\.).*[{UNSPACED_LETTERS}]$")
_POSITIONAL = re.compile(r"[<\x1b]|\{[}:%]|%(?![\d]+\$|[({])")
_FILLERS = {Role.WORD: "_", Role.TERM: TERM, Role.TEXT: "_", Role.BREAK: "\t"}
# On first use, since most jobs need few of them.
_pattern = cache(partial(regex.compile, flags=regex.VERBOSE | regex.MULTILINE))


class Span(NamedTuple):
    """A run of protected text."""

    start: int
    end: int
    role: Role

    def of(self, text: str) -> str:
        """Its part of the text."""
        return text[self.start : self.end]


class Marked(NamedTuple):
    """A text with its spans."""

    text: str
    spans: tuple[Span, ...] = ()

    def part(self, start: int, end: int) -> "Marked":
        """A slice, with the spans that begin in it."""
        inside = within(self.spans, start, end) if self.spans else ()
        moved = (Span(span.start - start, span.end - start, span.role) for span in inside)
        return Marked(self.text[start:end], tuple(moved))

    def without(self, spans: Container[Span]) -> "Marked":
        """The same text, with some of its spans as plain words."""
        return Marked(self.text, tuple(span for span in self.spans if span not in spans))


def find_spans(text: str) -> list[Span]:
    """The protected spans of a text, in order."""
    spans = [found for found in _scan(text) if isinstance(found, Span)]
    unclosed: dict[str, int] = {}
    for index, span in enumerate(spans):
        if span.role is Role.EMPHASIS:
            spans[index] = span._replace(role=Role.MARKUP)
            opening = unclosed.pop(span.of(text), None)
            if opening is not None and not text[span.start - 1].isspace():
                spans[opening] = spans[opening]._replace(role=Role.OPENING)
                spans[index] = span._replace(role=Role.CLOSING)
            elif text[span.end : span.end + 1].strip():
                unclosed[span.of(text)] = index
    return spans


def within(spans: Sequence[Span], start: int, end: int) -> Sequence[Span]:
    """The spans that begin in a range."""
    return spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]


def inner_places(spans: Sequence[Span]) -> set[int]:
    """The places between two characters of a span."""
    return {place for span in spans for place in range(span.start + 1, span.end)}


def substitute(text: str, spans: Sequence[Span], texts: Mapping[Span, str]) -> Marked:
    """The text with other texts for some of its spans, and where each span then is."""
    first, *rest = around(text, spans)
    parts, moved, start = [first], [], len(first)
    for span, following in zip(spans, rest, strict=True):
        parts += [written := texts.get(span, span.of(text)), following]
        moved.append(Span(start, start + len(written), span.role))
        start += len(written) + len(following)
    return Marked("".join(parts), tuple(moved))


def around(text: str, spans: Sequence[Span]) -> list[str]:
    """The text before, between and after the spans."""
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def mask(text: str, spans: Sequence[Span], filler: str = "") -> str:
    """The text at its own length, with no letter and no sentence end inside a span.

    Unless a filler is given, markup becomes blank, so it stays outside the sentences around it.
    """
    first, *rest = around(text, spans)
    parts = [first]
    for (start, end, role), following in zip(spans, rest, strict=True):
        parts += [(filler or _FILLERS.get(role, BLANK)) * (end - start), following]
    return "".join(parts)


def ordered_spans(text: str, spans: Sequence[Span]) -> list[str]:
    """The spans that have their meaning from their order, as tags and %s do."""
    paired = (Role.OPENING, Role.CLOSING)
    return [own.of(text) for own in spans if own.role in paired or _POSITIONAL.search(own.of(text))]


def may_hold_prose(text: str) -> bool:
    """Whether a link ends in Chinese or Japanese, which may be the sentence going on."""
    return bool(_UNSPACED_LINK.match(text))


def extends_span(original: str, following: str) -> bool:
    """Whether a reader would take what follows, such as a German -Seite, for more of a link."""
    return any(
        span.start < len(original) < span.end for span in find_spans(original + following[:80])
    )


def _scan(text: str) -> Iterator[Span | regex.Pattern[str]]:
    """Yield each span, and the closing of each block that is never closed."""
    if not _pattern(SIGNS).search(text):
        return
    openings = sorted(
        (found.start(), rank)
        for rank, kind in enumerate(RECOGNISERS)
        for found in _pattern(kind.opening).finditer(text, overlapped=True)
    )
    end, missing = 0, set[regex.Pattern[str]]()
    for start, rank in openings:
        kind = RECOGNISERS[rank]
        if start < end or not (found := _match(kind, text, start)):
            continue
        if kind.closing:
            closing = _closing(kind, found)
            if closing in missing or not (found := closing.search(text, found.end())):
                missing.add(closing)
                yield closing
                if text.startswith("```", start):  # an answer that was cut short in its code
                    yield Span(start, len(text), kind.role)
                    return
                continue
        yield Span(start, end := found.end(), kind.role)


def _match(kind: Recogniser, text: str, start: int) -> regex.Match[str] | None:
    found = _pattern(f"(?:{kind.opening})(?:{kind.rest})").match(text, start)
    return found if found and kind.accepts(found[0]) else None


def _closing(kind: Recogniser, opening: regex.Match[str]) -> regex.Pattern[str]:
    name = "".join(opening.groups())
    name = name.lower() if opening[0].startswith("<") else name  # so the cache stays small
    return _pattern(kind.closing.replace(r"\1", regex.escape(name)))
