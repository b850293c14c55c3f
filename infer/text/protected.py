"""Protected text: the spans that must come out exactly once and unchanged."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import regex

from sampan.infer.text.languages import UNSPACED_LETTERS
from sampan.infer.text.recognisers import RECOGNISERS, SIGNS, Recogniser, Role

BLANK = "\u2009"  # masks markup: a space, but not one that the writer typed

_UNSPACED_LINK = re.compile(rf"(?i)(https?:|ftp:|www\.).*[{UNSPACED_LETTERS}]$")
_LETTER = re.compile(r"[^\W\d_]")
_FILLERS = {Role.WORD: "_", Role.TERM: "_", Role.TEXT: "_", Role.BREAK: "\t"}
# On first use, since most jobs need few of them.
_pattern = cache(partial(regex.compile, flags=regex.VERBOSE | regex.MULTILINE))


class Span(NamedTuple):
    """A run of protected text."""

    start: int
    end: int
    role: Role


def find_spans(text: str) -> list[Span]:
    """The protected spans of a text, in order."""
    return [found for found in _scan(text) if isinstance(found, Span)]


def open_block(text: str) -> regex.Pattern[str] | None:
    """If the text leaves a block of code or maths open, the pattern of the line that closes it.

    Such lines must be translated as one text, in which the block is then protected.
    """
    return next((found for found in _scan(text) if not isinstance(found, Span)), None)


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


def may_hold_prose(text: str) -> bool:
    """Whether a link ends in Chinese or Japanese, which may be the sentence going on."""
    return bool(_UNSPACED_LINK.match(text))


def merge(sentence: str, spans: Sequence[Span]) -> list[Span]:
    """Join spans that have no word between them: a model keeps one more surely than three."""
    merged = [spans[0]]
    for span in spans[1:]:
        last = merged[-1]
        if _LETTER.search(sentence, last.end, span.start):
            merged.append(span)
        else:
            merged[-1] = Span(last.start, span.end, Role.WORD)
    return merged


def runs_on(original: str, following: str) -> bool:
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
