"""Alignment: which words of a translation stand for which words of its source."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import regex

from sampan.infer.engine.backend import Bools, Floats
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.text.traces import Traces, shares, token_weights
from sampan.infer.writing.scripts import HAN_OR_KANA, UNPARTED_LETTERS, letters

Bounds = tuple[int, int]

_WORD = regex.compile(
    rf"""{SLOT} | [{UNPARTED_LETTERS}&&\w] \p{{M}}*+
      | (?: [\p{{L}}\p{{M}}\p{{N}}--{UNPARTED_LETTERS}]++
          | (?<=\w)['’](?=\w) | (?<=\d)[.,](?=\d) )++""",
    regex.VERBOSE | regex.V1,
)
MOST_CHARACTERS, _MOST_WORDS = 5000, 500  # of either side, since the work is quadratic in them

# These were chosen on news and on Tatoeba. docs/reference/flags.md has the rates of errors.
_BALANCING_ROUNDS = 2
_COLUMN_SLACK, _ROW_SLACK = 0.2, 0.05  # so that a word with little attention is not given much
_LETTERS_OF_FULL_WEIGHT = 8  # a model looks at a noun to choose its article, which is shorter
_SIZE_COST = 0.2  # of a run that has e times as many words as expected, or as few
_BREVITY_BONUS = 0.2  # of a run, divided by its words
_TOKEN_CUT_COST = 0.3  # of an edge within a token, which in Chinese is mostly a word
_LEAST_LINK = 0.3  # of a target word's weight, for a second source word to count


def is_read(span: Span) -> bool:
    """Whether a span counts as a word of its sentence, so that the model reads a stand-in."""
    is_statement = span.kind is Kind.ASIDE and span.is_ordered  # as a template's `if` is
    return is_statement or span.kind in (Kind.LITERAL, Kind.TERM, Kind.LABEL)


class Words:
    """The words of a text, with the spans that are read as words. A Chinese character is one."""

    def __init__(self, marked: Marked) -> None:
        self.bounds: list[Bounds] = []
        self.texts: list[str] = []
        self.spans: dict[Span, int] = {}  # the index of each that is a word
        spans = iter(marked.spans)
        for word in _WORD.finditer(marked.text):
            if word[0] == SLOT:
                if not is_read(span := next(spans)):
                    continue
                self.spans[span] = len(self.bounds)
            self.bounds.append(word.span())
            self.texts.append(word[0])

    def __len__(self) -> int:
        return len(self.bounds)

    def before(self, place: int) -> int:
        """How many begin before a place in the text."""
        return bisect_left(self.bounds, (place,))

    def extent(self, words: range) -> Bounds:
        """The bounds of a run of them in the text."""
        return self.bounds[words.start][0], self.bounds[words.stop - 1][1]


class Match(NamedTuple):
    """A run of a translation's words, and how well it stands for some of the source's."""

    words: range
    precision: float  # the share of its weight that is theirs
    recall: float  # the share of their weight that it has


class Alignment:
    """A weight for each pair of a word of a translation and a word of its source."""

    def __init__(self, source: Words, target: Words, weights: Floats, joined: Bools) -> None:
        """`weights` is [target, source]. `joined` says which neighbours in it share a token."""
        self.source, self.target, self._joined = source, target, joined
        for _ in range(_BALANCING_ROUNDS):  # Sinkhorn's: words compete for each other
            weights = weights / (weights.sum(axis=0) + np.float32(_COLUMN_SLACK))
            weights /= weights.sum(axis=1, keepdims=True) + np.float32(_ROW_SLACK)
        sizes = np.array(list(map(letters, target.texts)), np.float32) / _LETTERS_OF_FULL_WEIGHT
        self._weights = weights * np.minimum(sizes, 1)[:, None]
        # A span that is on both sides is its own translation.
        self._spans = {
            source.spans[span]: row for span, row in target.spans.items() if span in source.spans
        }
        for column, row in self._spans.items():
            self._weights[row], self._weights[:, column] = 0, 0
            self._weights[row, column] = 1

    @classmethod
    def by_attention(cls, source: Marked, translation: Marked, traces: Traces) -> Self | None:
        """The model's own alignment. None if it gave no attention, or a text is too long."""
        if not (both := _words_of(source, translation)) or not (tokens := token_weights(traces)):
            return None
        targets, sources = (
            shares(tokens.target, both[1].texts),
            shares(tokens.source, both[0].texts),
        )
        joined = (targets[:-1] * targets[1:]).sum(axis=1) > 0
        return cls(*both, targets @ tokens.weights @ sources.T, joined)

    @classmethod
    def by_position(cls, source: Marked, translation: Marked) -> Self | None:
        """A guess, that each word is as far through the translation as through the source."""
        if not (both := _words_of(source, translation)):
            return None
        columns, rows = (np.linspace(0, 1, len(words) + 1, dtype=np.float32) for words in both)
        starts = np.maximum.outer(rows[:-1], columns[:-1])
        overlaps = np.maximum(np.minimum.outer(rows[1:], columns[1:]) - starts, 0)
        return cls(*both, overlaps * len(both[1]), np.zeros(len(both[1]) - 1, bool))

    def match(self, words: range, is_free: Bools) -> Match | None:
        """The run of free target words that best stands for these source words, if any can.

        That has their spans and no others, the best Dice coefficient, and about their size.
        """
        is_free = is_free.copy()
        for column, row in self._spans.items():
            is_free[row] &= column in words
        own_rows = [row for column, row in self._spans.items() if column in words]
        # Each array is [start, end] of a run.
        sizes, masses, priors = self._runs
        inside = _run_sums(theirs := self._weights[:, words.start : words.stop].sum(axis=1))
        total = float(theirs.sum()) + 1e-6
        scores = 2 * inside / (masses + total) + priors
        scores -= _SIZE_COST * np.abs(sizes - np.log(self._expected_size(words)))
        if not is_free.all():
            scores[_run_sums(~is_free) > 0] = -np.inf
        if own_rows:
            scores[min(own_rows) + 1 :] = scores[:, : max(own_rows) + 1] = -np.inf
        best = divmod(int(scores.argmax()), len(scores))
        if scores[best] == -np.inf:
            return None
        return Match(range(*best), inside[best] / (masses[best] + 1e-6), inside[best] / total)

    def cut(self, before: int, is_allowed: Bools) -> int:
        """The allowed number of target words that best goes with the first source words."""
        leanings = self._weights[:, :before].sum(axis=1) - self._weights[:, before:].sum(axis=1)
        scores = _running(leanings) - _TOKEN_CUT_COST * np.pad(self._joined, 1)
        return int(np.where(is_allowed, scores, -np.inf).argmax())

    def links(self) -> Iterator[tuple[Bounds, Bounds]]:
        """The bounds of each target word's source words, each with its own."""
        for row, bounds in zip(self._weights, self.target.bounds, strict=True):
            least = min(row.max(), _LEAST_LINK * row.sum())
            for column in np.flatnonzero((row >= least) & (row > 0)):
                yield self.source.bounds[column], bounds

    @cached_property
    def _runs(self) -> tuple[Floats, Floats, Floats]:
        """Of each run of target words: the log of its size, its weight, and its prior."""
        counts = _run_sums(np.ones(len(self.target), np.float32))
        sizes = np.maximum(counts, 1)
        priors = np.where(counts > 0, _BREVITY_BONUS / sizes, -np.inf)
        if self._joined.any():
            edges = _TOKEN_CUT_COST * np.pad(self._joined, 1)
            priors -= edges + edges[:, None]
        return np.log(sizes), np.abs(_run_sums(self._weights.sum(axis=1))), priors

    def _expected_size(self, words: range) -> float:
        """In target words. Out of Chinese or Japanese, many of those have no source."""
        size = len(words) * len(self.target) / len(self.source)
        if HAN_OR_KANA.match(self.source.texts[words.start]):
            size *= 1 if HAN_OR_KANA.search("".join(self.target.texts)) else 0.7
        return max(size, 1)


def _words_of(source: Marked, translation: Marked) -> tuple[Words, Words] | None:
    if max(len(source), len(translation)) > MOST_CHARACTERS:
        return None
    both = Words(source), Words(translation)
    return both if all(0 < len(words) <= _MOST_WORDS for words in both) else None


def _running(values: Floats | Bools) -> Floats:
    """The sums of the first 0, 1, ... values."""
    sums = np.zeros(len(values) + 1, np.float32)
    np.cumsum(values, dtype=np.float32, out=sums[1:])
    return sums


def _run_sums(values: Floats | Bools) -> Floats:
    """The sum of each run of the values: [start, end]."""
    sums = _running(values)
    return sums - sums[:, None]
