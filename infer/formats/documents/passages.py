"""Passages: the running text of a block, as marked text and, with its translation, as source again.

All that the model writes is escaped, and what is written is parsed again. So a translation has the
markup of its source and no other, or else it is not written.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.formats.documents.document import Segment, apply_edits, edited, texts_of
from sampan.infer.formats.documents.pieces import (
    WHITESPACE,
    Piece,
    Role,
    pairs,
    with_units_merged,
)
from sampan.infer.formats.markup import Escaping
from sampan.infer.formats.record import (
    FormatFlag,
    Untranslated,
    Written,
    count_lines,
    marked_of,
    text_of,
)
from sampan.infer.results import Translation
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.writing.punctuation import WIDE_MARKS
from sampan.infer.writing.scripts import UNSPACED_LETTERS, is_wordlike

_IN_GAPS = (Role.TEXT, Role.SPACE, Role.SOURCE_ONLY)
_BREAKS = (Role.LINE_BREAK, Role.STOP)
_WHOLE_WORDS = ("a", "del", "ins", "s")  # where two of these meet, so do two words
_KINDS = {
    Role.OPENING: Kind.OPENING,
    Role.CLOSING: Kind.CLOSING,
    Role.LITERAL: Kind.LITERAL,
    Role.TEMPLATE: Kind.LITERAL,
    Role.ATTACHED: Kind.ATTACHED,
    Role.ASIDE: Kind.ASIDE,
    Role.LINE_BREAK: Kind.BREAK,
    Role.STOP: Kind.BREAK,
}

_SPACES = re.compile(f"[{WHITESPACE}]{{2,}}|[\t\r\f]")
_LINE_ENDS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]+")
# Most translations have no sign that is markup in any syntax, and need no escape and no check.
_HARMLESS = re.compile(
    r"(?![a-z])[^\W\d_][^\x00-\x1f#$&*<=>\[-`{-\x9f\u2028\u2029\ufffc-\uffff]*+(?<! )"
)
_WIDE = f"[{UNSPACED_LETTERS}{WIDE_MARKS}]"
_UNSPACED_LINE_END = re.compile(f"(?<={_WIDE})({SLOT}*+)\n(?={SLOT}*+{_WIDE})")


class Syntax(NamedTuple):
    """How a format writes a passage, and what a reader will make of that."""

    escaping: Escaping
    # From the escaped gaps, and the markup between them: ways to write it, the most natural first.
    spellings: Callable[[list[str], list[Piece]], Iterable[str]]
    # A piece of markup in a form that holds wherever it stands.
    surest_form: Callable[[Piece], str]
    # The markup that a parser finds in a passage's source, in order.
    outline: Callable[[str], Sequence[Hashable]]


def interleave(gaps: Sequence[str], markup: Iterable[str]) -> str:
    """Markup, with the texts before, between and after it."""
    return "".join(map(str.__add__, gaps, [*markup, ""]))


def passage_segment(pieces: Sequence[Piece], syntax: Syntax) -> Segment:
    """The segment of one passage. Its first text is that, and any others are its attributes."""
    return _Passage(pieces, syntax).segment()


def segments_of(
    pieces: Iterable[Piece],
    syntax: Syntax,
    segment: Callable[[Sequence[Piece], Syntax], Segment] = passage_segment,
) -> Iterator[Segment]:
    """A segment for each passage, and others for what lies between the passages."""
    run: list[Piece] = []
    copied: list[str] = []  # since the last segment
    for piece in pieces:
        if piece.role is not Role.BLOCK and (run or piece.role is not Role.SPACE):
            if copied:
                yield Segment("".join(copied))
                copied = []
            run.append(piece)
            continue
        if run:
            yield from _segments_of_run(run, syntax, segment)
            run = []
        if piece.untranslated or piece.edits:
            yield Segment("".join(copied))
            copied = []
            if piece.untranslated:
                yield Segment("", untranslated=_untranslated([piece]), starts_record=True)
            yield edited(piece.raw, piece.edits)
        else:
            copied.append(piece.raw)
    if run:
        yield from _segments_of_run(run, syntax, segment)
    elif copied:
        yield Segment("".join(copied))


def _segments_of_run(
    run: list[Piece], syntax: Syntax, segment: Callable[[Sequence[Piece], Syntax], Segment]
) -> Iterator[Segment]:
    end = 0
    if Role.TEXT in [piece.role for piece in run]:
        end = len(run)
        while run[end - 1].role is Role.SPACE:
            end -= 1
        yield segment(run[:end], syntax)
        # Code within a line is a part of its sentence, and is not counted.
        counted = [
            piece
            for piece in run
            if piece.untranslated and (piece.role is not Role.LITERAL or "\n" in piece.raw)
        ]
        if counted:
            yield Segment("", untranslated=_untranslated(counted))
    else:
        yield Segment("", untranslated=_untranslated(run), starts_record=True)
    for piece in run[end:]:
        yield edited(piece.raw, piece.edits)


def _untranslated(pieces: Iterable[Piece]) -> dict[Untranslated, int]:
    sources: dict[Untranslated, list[str]] = {}
    for piece in pieces:
        if piece.untranslated:
            sources.setdefault(piece.untranslated, []).append(piece.raw)
    return {kind: count for kind, raws in sources.items() if (count := count_lines("".join(raws)))}


class _Passage:
    """A passage as its markup, and the gaps before, between and after that, which are text."""

    def __init__(self, pieces: Sequence[Piece], syntax: Syntax) -> None:
        self._syntax = syntax
        self._raw = "".join([piece.raw for piece in pieces])
        self._pieces = with_units_merged(pieces) if len(pieces) > 1 else pieces
        self._markup: list[Piece] = []
        gaps: list[list[Piece]] = [[]]
        for piece in self._pieces:
            if piece.role not in _IN_GAPS:
                self._markup.append(piece)
                gaps.append([])
            elif piece.role is not Role.SOURCE_ONLY:
                gaps[-1].append(piece)
        self._raw_gaps = ["".join([piece.raw for piece in gap]) for gap in gaps]
        self._gaps = [_collapse("".join([piece.text for piece in gap])) for gap in gaps]
        self._part_glued_words()
        self._spans = self._number() if self._markup else []
        self._source = self._marked()

    def segment(self) -> Segment:
        attributes = [text for piece in self._markup for text in texts_of(piece.edits)]
        markup = [piece.rewritten or piece.raw for piece in self._markup]
        return Segment(self._raw, [text_of(self._source), *attributes], self._write, markup=markup)

    def _part_glued_words(self) -> None:
        """Put a space where only markup that cannot cut a word stands between two."""
        for index, piece in enumerate(self._markup):
            if piece.role is not Role.OPENING or not is_wordlike(self._gaps[index + 1][:1]):
                continue
            before = self._markup[index - 1]
            follows_pair = index > 0 and before.role is Role.CLOSING and not self._gaps[index]
            if follows_pair and before.name in _WHOLE_WORDS and piece.name in _WHOLE_WORDS:
                is_glued = is_wordlike(self._gaps[index - 1][-1:])
            else:  # a raised phrase, as shorter ones are no pairs
                is_glued = piece.name in ("sup", "sub") and is_wordlike(self._gaps[index][-1:])
            if is_glued:
                self._gaps[index] += " "

    def _number(self) -> list[Span]:
        """A span for each piece of markup."""
        openings = {closing: opening for opening, closing in pairs(self._markup).items()}
        spans = []
        for index, (piece, following) in enumerate(zip(self._markup, self._gaps[1:], strict=True)):
            goes_on = piece.role is Role.LINE_BREAK and following[:1].islower()
            kind = Kind.ASIDE if goes_on else _KINDS[piece.role]
            shown = piece.text
            if piece.role in _BREAKS:
                shown = "" if goes_on else " "
            number = 1 + openings.get(index, index)
            spans.append(Span(kind, number, shown, is_ordered=piece.role is Role.TEMPLATE))
        return spans

    def _marked(self) -> Marked:
        parts: list[str | Span] = [self._gaps[0]]
        for piece, span, gap in zip(self._markup, self._spans, self._gaps[1:], strict=True):
            if piece.role is Role.LINE_BREAK and span.kind is Kind.ASIDE:
                parts.append(" ")
            parts += [span, gap]
        marked = Marked.of(*parts)
        if "\n" not in marked.text:
            return marked
        return Marked(_UNSPACED_LINE_END.sub(r"\1", marked.text).replace("\n", " "), marked.spans)

    def _write(self, translations: Sequence[Translation]) -> Written:
        translation, *attributes = translations
        if not self._markup and _HARMLESS.fullmatch(translation.text):
            is_changed = translation.text != self._source.text
            return Written(translation.text if is_changed else self._raw)
        translated, flags = marked_of(translation), {}
        if translated != self._source and translation.text.strip():
            if source := self._checked_source(translated, iter(attributes)):
                return Written(source)
            flags = {0: FormatFlag.MARKUP}
        remaining = iter(attributes)
        copies = [apply_edits(piece.raw, piece.edits, remaining) for piece in self._pieces]
        return Written("".join(copies), flags)

    def _checked_source(self, translated: Marked, attributes: Iterator[Translation]) -> str | None:
        """The first way to write the translation in which a parser finds the source's markup."""
        gaps, spans = _gaps_and_spans(translated)
        if spans != self._spans and Counter(spans) != Counter(self._spans):
            return None
        pieces = {
            span: piece._replace(
                raw=piece.rewritten or apply_edits(piece.raw, piece.edits, attributes)
            )
            for span, piece in zip(self._spans, self._markup, strict=True)
        }
        markup = [pieces[span] for span in spans]
        gaps = _trimmed(gaps, markup)
        expected = self._outline(gaps, markup)
        if spans != self._spans:  # the new order may put a link in a link, or close a tag too soon
            original = self._outline(self._gaps, list(pieces.values()))
            if Counter(expected) != Counter(original):
                return None
        for escaped in self._escapings(gaps, spans):
            for source in self._syntax.spellings(escaped, markup):
                if self._syntax.outline(source) == expected:
                    return source
        return None

    def _outline(self, gaps: Sequence[str], markup: Sequence[Piece]) -> Sequence[Hashable]:
        """The outline that this markup is meant to have, found with a harmless word in each gap."""
        if not markup:
            return _outline_without_markup(self._syntax)
        roles = [None, *(piece.role for piece in markup), None]
        words = [
            gap if Role.STOP in neighbours and not gap.strip() else " x "
            for gap, neighbours in zip(gaps, pairwise(roles), strict=True)
        ]
        return self._syntax.outline(interleave(words, map(self._syntax.surest_form, markup)))

    def _escapings(self, gaps: Sequence[str], spans: Sequence[Span]) -> Iterator[list[str]]:
        """The gaps as close to the source's spelling as may be, and then with every escape."""
        escape = self._syntax.escaping.as_in(" ".join(self._raw_gaps))
        yield self._keeping_unchanged(gaps, spans, escape) if spans else list(map(escape, gaps))
        yield list(map(self._syntax.escaping.escape, gaps))

    def _keeping_unchanged(
        self, gaps: Sequence[str], spans: Sequence[Span], escape: Callable[[str], str]
    ) -> list[str]:
        """The gaps escaped. One that is as it was keeps its entities and its line ends."""
        unchanged = {
            (neighbours, text.replace("\n", " ")): raw
            for neighbours, text, raw in zip(
                _neighbours(self._spans), self._gaps, self._raw_gaps, strict=True
            )
        }
        return [
            unchanged.get((neighbours, text)) or escape(text)
            for neighbours, text in zip(_neighbours(spans), gaps, strict=True)
        ]


@cache
def _outline_without_markup(syntax: Syntax) -> Sequence[Hashable]:
    return syntax.outline("x")


def _gaps_and_spans(marked: Marked) -> tuple[list[str], list[Span]]:
    gaps, spans = [""], []
    for part in marked.parts():
        if isinstance(part, str):
            gaps[-1] += part
        else:
            spans.append(part)
            gaps.append("")
    return gaps, spans


def _neighbours(spans: Sequence[Span]) -> Iterator[tuple[Span | None, Span | None]]:
    """The spans before and after each gap."""
    return pairwise([None, *spans, None])


def _trimmed(gaps: Sequence[str], markup: Sequence[Piece]) -> list[str]:
    """The gaps on one line, with no space beside a break or at the passage's ends."""
    trimmed = []
    roles = [Role.STOP, *(piece.role for piece in markup), Role.STOP]
    for gap, (before, after) in zip(gaps, pairwise(roles), strict=True):
        text = _LINE_ENDS.sub(" ", gap)
        if before in _BREAKS:
            text = text.lstrip(" ")
        if after in _BREAKS:
            text = text.rstrip(" ")
        trimmed.append(text)
    return trimmed


def _collapse(text: str) -> str:
    """Each run of white space as one space, or as a line end if it has one."""
    return _SPACES.sub(lambda run: "\n" if "\n" in run[0] or "\r" in run[0] else " ", text)
