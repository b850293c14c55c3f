"""Sentence splitting. Models trained on single sentences drop all but one of a line's."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from sampan.infer.results import Flag
from sampan.infer.text.glossary import Glossary
from sampan.infer.text.protected import Marked, find_spans, mask, may_hold_prose
from sampan.infer.text.recognisers import Role
from sampan.infer.text.spellings import PlainText, Spelling
from sampan.infer.writing import enclosures
from sampan.infer.writing.enclosures import InnerMark
from sampan.infer.writing.languages import ANY
from sampan.infer.writing.sentences import TERM, sentence_bounds


class Sentence(NamedTuple):
    """A part of a line that is translated on its own."""

    marked: Marked  # what the model reads
    opening: str = ""  # the marks that enclose it, as the target has them
    closing: str = ""
    inner_marks: tuple[InnerMark, ...] = ()
    spelling: Spelling = Spelling()

    @property
    def text(self) -> str:
        """The text that the model reads."""
        return self.marked.text

    def finish(self, translation: str, terms: Sequence[str]) -> str:
        """Its translation with its marks, in its spelling. The glossary's `terms` stay whole."""
        if self.inner_marks or enclosures.has_stray_quote(translation, self.text):
            masked = mask(translation, find_spans(translation))
            for term in terms:
                masked = masked.replace(term, TERM * len(term))
            translation = enclosures.pair_up(translation, masked, self.inner_marks)
        return self.spelling.apply(self.opening + translation + self.closing)


class SplitLine(NamedTuple):
    """A line as its sentences, and the gaps before, between and after them, which are copied."""

    sentences: list[Sentence]
    gaps: list[str]
    flags: tuple[Flag, ...] = ()

    def translated_gaps(self, joiner: str, from_unspaced: bool) -> list[str]:
        """The gaps as the target has them."""
        if not self.sentences:
            return self.gaps
        add_spaces = from_unspaced and bool(joiner)
        first, *inner, last = self.gaps
        return [
            first + " " * (add_spaces and first[-1:].isalnum()),
            *(_inner_gap(gap, joiner, from_unspaced) for gap in inner),
            " " * (add_spaces and last[:1].isalnum()) + last,
        ]


def split_line(
    line: str, source: str, target: str = ANY, glossary: Glossary | None = None
) -> SplitLine:
    """Split a line into sentences, never inside protected text or a term."""
    plain = PlainText(line)
    text, spans = plain.text, plain.spans
    whole = Marked(text, tuple(glossary.with_terms(text, spans) if glossary else spans))
    masked = mask(*whole) if whole.spans else text
    marks = enclosures.find_marks(masked)

    def in_target(start: int, end: int) -> str:
        return "".join(
            enclosures.in_target(text[at], marks[at].opens, source, target)
            if at in marks
            else text[at]
            for at in range(start, end)
        )

    sentences, gaps, position = [], [], 0
    for first, last in sentence_bounds(masked, source, marks):
        start, end = enclosures.unenclosed(masked, marks, first, last) if marks else (first, last)
        start, end = _with_partner_tags(whole, start, end) if spans else (start, end)
        first, last = min(first, start), max(last, end)
        sentence = Sentence(whole.part(start, end), spelling=plain.spelling(first, last))
        if marks:
            sentence = sentence._replace(
                opening=in_target(first, start),
                closing=in_target(end, last),
                inner_marks=enclosures.inner_marks(masked, marks, start, end, source, target),
            )
        sentences.append(sentence)
        gaps.append(plain.written(position, first))
        position = last
    gaps.append(plain.written(position, len(text)) if sentences else line)
    doubtful = any(may_hold_prose(span.of(text)) for span in spans)
    return SplitLine(sentences, gaps, (Flag.LINK,) if doubtful else ())


def whole_line(line: str) -> SplitLine:
    """A line as one sentence, or as none if it is blank."""
    if not (text := line.strip()):
        return SplitLine([], [line])
    before, _, after = line.partition(text)
    return SplitLine([Sentence(Marked(text))], [before, after])


def _with_partner_tags(line: Marked, start: int, end: int) -> tuple[int, int]:
    """A sentence's bounds with the tags that adjoin it, if their partners are within it."""
    first, last = bisect_left(line.spans, (start,)), bisect_left(line.spans, (end,))
    depth = lowest = 0
    for span in line.spans[first:last]:
        depth += (span.role is Role.OPENING) - (span.role is Role.CLOSING)
        lowest = min(lowest, depth)
    for span in reversed(line.spans[max(first + lowest, 0) : first]):
        start = span.start if (span.end, span.role) == (start, Role.OPENING) else start
    for span in line.spans[last : last + depth - lowest]:
        end = span.end if (span.start, span.role) == (end, Role.CLOSING) else end
    return start, end


def _inner_gap(gap: str, joiner: str, from_unspaced: bool) -> str:
    add_spaces = from_unspaced and bool(joiner)
    if gap in ("", " ", "\u3000"):
        return joiner or gap * from_unspaced  # there, a space is punctuation
    if "\\" in gap or any(span.role is Role.BREAK for span in find_spans(gap)):
        return gap
    left = add_spaces and not gap[0].isspace()
    right = add_spaces and not gap[-1].isspace() and gap[-1] != ">"
    return " " * left + gap + " " * right
