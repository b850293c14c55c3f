"""Projection: markup is lifted out of a sentence, and put into its translation by alignment.

The model then reads the sentence as it was written, and words it as it would without the markup.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import Bools
from sampan.infer.text.alignment import Alignment, Bounds, Words
from sampan.infer.text.checks.structure import pairs_in
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.writing.enclosures import kind_of_mark
from sampan.infer.writing.punctuation import BRACKETS, CLOSERS, STOPS, WIDE_MARKS, to_ascii
from sampan.infer.writing.scripts import UNSPACED_LETTERS, is_wordlike

_LEAST_RECALL = 0.25  # below it, a pair is wrong more often than not
_OPENINGS = (Kind.OPENING, Kind.CUT)
_CLOSING_MARKS = re.compile(rf"[{STOPS}{CLOSERS}%\]\"']*+")
_NEEDS_NO_SPACE = re.compile(rf"[\s{STOPS}{CLOSERS}]")  # before it
_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}{WIDE_MARKS}]")


@dataclass
class _Point:
    """A run of spans that enclose nothing, and its place in the bare sentence."""

    marked: Marked
    place: int
    before: str  # the characters beside it in the source, past the ends of any pairs
    after: str = ""

    @property
    def has_space(self) -> bool:
        """Whether it has white space of its own."""
        is_entity = (html.unescape(span.text).isspace() for span in self.marked.spans)
        return " " in self.marked.text or any(is_entity)

    @property
    def is_the_space(self) -> bool:
        """Whether it is all that parts two words, as &nbsp; or \\n may be."""
        if self.has_space:
            return (
                _takes_space(self.before) and _takes_space(self.after) and self.after not in STOPS
            )
        is_glued = self.before.isascii() and bool(self.before.strip()) and is_wordlike(self.after)
        return is_glued and self.marked.spans[-1].kind not in _OPENINGS


@dataclass
class _Pair:
    """A pair, its bounds in the bare sentence, and what was lifted from within it."""

    opening: Span
    closing: Span
    start: int
    end: int = 0
    inner: list["_Pair | _Point"] = field(default_factory=list)


class _Insertion(NamedTuple):
    place: int
    marked: Marked
    replaces_space: bool = False


class Projected(NamedTuple):
    """A translation with the lifted spans."""

    marked: Marked
    is_doubtful: bool  # a pair's words had no clear translation


class Projection:
    """A sentence without some of its spans, and where each of those stood."""

    def __init__(self, source: Marked, lifts: Callable[[Span], bool]) -> None:
        spans, (text, *gaps) = source.spans, source.gaps
        self._lifted: list[_Pair | _Point] = []
        partners = {start: end for start, end in pairs_in(spans) if lifts(spans[start])}
        kept, unclosed = list[Span](), list[_Pair]()
        point = None  # one that nothing but spaces has followed
        unfollowed: list[_Point] = []  # those that no character has followed yet
        for place, (span, following) in enumerate(zip(spans, gaps, strict=True)):
            siblings = unclosed[-1].inner if unclosed else self._lifted
            end = len(text.rstrip())  # that space may go
            if not lifts(span):
                kept.append(span)
                following, point = SLOT + following, None
            elif place in partners:
                unclosed.append(_Pair(span, spans[partners[place]], len(text)))
                siblings.append(unclosed[-1])
                point = None
            elif unclosed and span == unclosed[-1].closing:
                unclosed.pop().end, point = end, None
            else:
                if point and not gaps[place - 1].strip():
                    point.marked = Marked.of(point.marked, gaps[place - 1], span)
                else:
                    point = _Point(Marked.of(span), end, SLOT if unfollowed else text[-1:])
                    siblings.append(point)
                unfollowed.append(point)
            if not following:
                continue
            for each in unfollowed:
                each.after = following[0]
            if span.kind is Kind.CUT:
                text += following
            elif any(each.has_space and each.is_the_space for each in unfollowed):
                text = f"{text.rstrip(' ')} {following}"
            else:
                text = _rejoined(text, following)
            unfollowed = []
        self.sentence = Marked(text, tuple(kept))

    def restore(self, translation: Marked, alignment: Alignment) -> Projected | None:
        """The translation with the lifted spans, or None if a pair has no place in it."""
        placer = _Placer(self.sentence.text, translation.text, alignment)
        insertions = placer.place(self._lifted, range(len(alignment.target)))
        if insertions is None:
            return None
        # Where two pairs would take the same bracket, the first keeps it.
        first, *pieces = translation.cut(accumulate((each.place for each in insertions), max))
        parts = [first]
        for insertion, following in zip(insertions, pieces, strict=True):
            if insertion.replaces_space and following.text.startswith(" "):
                following = following[1:]
            parts += [insertion.marked, following]
        return Projected(Marked.of(*parts), placer.is_doubtful)


class _Placer:
    """Finds the places of lifted spans in one translation, from the outermost inwards."""

    def __init__(self, sentence: str, translation: str, alignment: Alignment) -> None:
        self._sentence, self._translation, self._alignment = sentence, translation, alignment
        self._source, self._target = alignment.source, alignment.target
        self.is_doubtful = False

    def place(self, lifted: list[_Pair | _Point], within: range) -> list[_Insertion] | None:
        """The insertions, in order, for some siblings that must stay among these target words."""
        is_free = np.zeros(len(self._target), bool)
        is_free[within.start : within.stop] = True
        is_gap = np.zeros(len(self._target) + 1, bool)  # before each word, and after the last
        is_gap[within.start : within.stop + 1] = True
        groups: list[tuple[int, bool, list[_Insertion]]] = []  # at one gap, a pair comes last

        # A long pair's edges are the less certain, so the short ones choose first.
        pairs = [item for item in lifted if isinstance(item, _Pair)]
        for pair in sorted(pairs, key=lambda pair: pair.end - pair.start):
            if not (found := self._place_pair(pair, is_free)):
                return None
            words, insertions = found
            is_free[words.start : words.stop] = is_gap[words.start + 1 : words.stop] = False
            groups.append((words.start, True, insertions))

        for point in (item for item in lifted if isinstance(item, _Point)):
            gap = self._gap_of(point, is_gap)
            if any(span.kind is not Kind.ATTACHED for span in point.marked.spans):
                is_gap[:gap] = False  # these keep their order
            groups.append((gap, False, [self._at_gap(point, gap, within)]))
        groups.sort(key=lambda group: group[:2])
        return [insertion for _, _, insertions in groups for insertion in insertions]

    def _place_pair(self, pair: _Pair, is_free: Bools) -> tuple[range, list[_Insertion]] | None:
        """The target words of a pair, and the insertions for it and all that it holds."""
        words = range(self._source.before(pair.start), self._source.before(pair.end))
        if not words or not (match := self._alignment.match(words, is_free)):
            return None
        if (inner := self.place(pair.inner, match.words) if pair.inner else []) is None:
            return None
        self.is_doubtful |= match.recall < _LEAST_RECALL
        first, last = self._source.extent(words)
        sentence, bounds = self._sentence, self._target.extent(match.words)
        phrase = sentence[pair.start : pair.end]
        marks = sentence[pair.start : first], sentence[last : pair.end]
        start, end = _with_marks(self._translation, bounds, phrase, *marks)
        ends = _Insertion(start, Marked.of(pair.opening)), _Insertion(end, Marked.of(pair.closing))
        return match.words, [ends[0], *inner, ends[1]]

    def _gap_of(self, point: _Point, is_gap: Bools) -> int:
        """How many target words go before a point."""
        before = self._source.before(point.place)
        follows_word = point.before.isalnum() or point.before == SLOT
        if point.marked.spans[0].kind is Kind.ATTACHED and follows_word:
            word = self._alignment.match(range(before - 1, before), np.ones(len(is_gap) - 1, bool))
            if word and (later := np.flatnonzero(is_gap[word.words.stop :])).size:
                return word.words.stop + int(later[0])
        return self._alignment.cut(before, is_gap)

    def _at_gap(self, point: _Point, gap: int, within: range) -> _Insertion:
        """A point among the marks between two words, with the spaces that it had."""
        text, (left, right) = self._translation, _gap(self._target, gap, self._translation)
        start, end = _gap(self._source, self._source.before(point.place), self._sentence)
        led, trailed = self._sentence[start : point.place], self._sentence[point.place : end]
        after_own_marks = left + _length_of_marks(text[left:right], led)
        last_space = text.rfind(" ", left, right)

        opens = point.marked.spans[-1].kind in _OPENINGS
        clings_right = opens or (point.before.isspace() and not point.after.isspace())
        is_among_closing_marks = bool(point.after.strip()) and (
            point.after in STOPS + CLOSERS or " " in trailed.lstrip() or end == len(self._sentence)
        )
        if gap == within.start and last_space >= 0:
            place = last_space + 1
        elif gap == within.start:
            place = right if gap else after_own_marks
        elif point.is_the_space and last_space >= after_own_marks and gap < within.stop:
            place = text.index(" ", after_own_marks)
        elif is_among_closing_marks or (point.before.isalnum() and not opens):
            place = after_own_marks
        elif clings_right and gap < within.stop and last_space >= 0:
            place = last_space + 1
        elif gap == within.stop < len(self._target):  # the marks after that are not its pair's
            place = after_own_marks
        else:
            closing = _CLOSING_MARKS.match(text, left, right)
            place = closing.end() if closing else left

        previous, following = text[place - 1 : place], text[place : place + 1]
        leading = " " if point.before.isspace() and _takes_space(previous) else ""
        is_parted = point.after.isspace() and _takes_space(following) and following not in STOPS
        marked = Marked.of(leading, point.marked, " " if is_parted else "")
        return _Insertion(place, marked, point.is_the_space)


def _gap(words: Words, before: int, text: str) -> Bounds:
    """The bounds of the marks and spaces that follow so many words of a text."""
    start = words.bounds[before - 1][1] if before else 0
    return start, words.bounds[before][0] if before < len(words) else len(text)


def _takes_space(character: str) -> bool:
    return bool(character.strip()) and not _UNSPACED.match(character)


def _rejoined(text: str, following: str) -> str:
    """Two texts that had a span between them, with one space where they need it."""
    ends_clause = text.endswith((",", ";", ":")) and following[:1].isalpha()
    if is_wordlike(following[:1]) and (is_wordlike(text[-1:]) or ends_clause):
        return f"{text} {following}"  # only the markup parted these words
    if text[-1:].isspace() and _NEEDS_NO_SPACE.match(following):
        return text[:-1] + following
    return text + following


def _with_marks(
    translation: str, words: Bounds, phrase: str, leading: str, trailing: str
) -> Bounds:
    """Some words' bounds, with the signs and brackets that their source has at its edges."""
    start, end = words
    before = translation[max(start - len(leading) - 1, 0) : start]
    start -= _length_of_marks(before[::-1], leading)
    end += _length_of_marks(translation[end : end + len(trailing) + 1], trailing)
    for opener, closer in BRACKETS:
        surplus = translation.count(opener, start, end) - translation.count(closer, start, end)
        if surplus > 0 and closer in phrase:
            end = max(end, translation.find(closer, end) + 1)
        elif surplus < 0 and opener in phrase and opener in translation[:start]:
            start = translation.rindex(opener, 0, start)
    return start, end


def _length_of_marks(text: str, marks: str) -> int:
    """How much of a text's start is some of these marks, in any language's form, and spaces."""
    wanted = [kind_of_mark(mark) for mark in to_ascii(marks) if not mark.isspace()]
    length = 0
    for place, character in enumerate(text, 1):
        kind = kind_of_mark(to_ascii(character)[0])
        if kind in wanted:
            wanted.remove(kind)
            length = place
        elif not character.isspace():
            break
    return length
