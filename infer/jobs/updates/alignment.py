"""Aligning the blocks that an output has now with those that it had, given only their traces.

Blocks that are unchanged and occur once are the anchors. Between them, blocks are linked by the
words that they share, as sentences of a parallel text are. Where that says nothing and the numbers
differ, the blocks stay together as one link, so that none is given to the wrong source.
Where a person has changed the order of blocks, a place says nothing either.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from sampan.infer.jobs.journal import Trace
from sampan.infer.jobs.updates.blocks import SKETCH_BITS

UNKNOWN = Trace("", "", "0")  # of a block that only its place can tell

_ALIKE = 0.5  # the share of their words that two versions of a block have in common, at least
_GAP_COST = 0.2  # so that two gaps cost less than an alike pair gains
_SHAPES = [(1, 1), (1, 0), (0, 1), (1, 2), (2, 1), (1, 3), (3, 1)]
_BAND = 4  # how far a link may stray from the diagonal, beyond the difference in length
_MOST_CELLS = 200_000  # which take a few seconds

# The number of distinct words that set so many bits of a sketch, on average.
_WORDS = [-SKETCH_BITS * math.log(1 - bits / (SKETCH_BITS + 1)) for bits in range(SKETCH_BITS + 1)]


class Link(NamedTuple):
    """Old blocks, and the new ones that they became. Those of one side may be none."""

    old: range
    new: range


def moved_blocks(old: Sequence[Trace], new: Sequence[Trace]) -> dict[int, int]:
    """The new place of each block that is unchanged and occurs once, but is out of order."""
    pairs = _unique_pairs(old, new)
    return dict(set(pairs) - set(_in_order(pairs)))


def align(old: Sequence[Trace], new: Sequence[Trace], moves: Mapping[int, int]) -> Iterator[Link]:
    """Links that cover both sequences, in order. Blocks that have moved are linked to none."""
    if len(old) == len(new) == 1:  # as for each key of a catalogue
        yield Link(range(1), range(1))
        return
    links, arrivals = list(_sure_links(old, new)), set(moves.values())
    if moves:  # then a block that has another's very words is that one, however alike they are
        known = {trace.words for trace in old}
        links = [
            link
            for link in links
            if moves.keys().isdisjoint(link.old)
            and known & _words_at(new, link.new) <= _words_at(old, link.old)
        ]
    old_start = new_start = 0
    for sure in [*links, Link(_span(len(old), 0), _span(len(new), 0))]:
        before, after = range(old_start, sure.old.start), range(new_start, sure.new.start)
        if moves.keys().isdisjoint(before) and arrivals.isdisjoint(after):
            yield from _by_place(before, after)
        else:
            yield from (Link(before, range(0)), Link(range(0), after))
        if sure.old:
            yield sure
        old_start, new_start = sure.old.stop, sure.new.stop


def _by_place(old: range, new: range) -> Iterator[Link]:
    """The links between two sure ones."""
    if len(old) == len(new):
        yield from (Link(_span(a, 1), _span(b, 1)) for a, b in zip(old, new, strict=True))
    else:
        yield Link(old, new)


def _sure_links(old: Sequence[Trace], new: Sequence[Trace]) -> Iterator[Link]:
    old_start = new_start = 0
    for old_end, new_end in [*_in_order(_unique_pairs(old, new)), (len(old), len(new))]:
        before, after = old[old_start:old_end], new[new_start:new_end]
        if [trace.words for trace in before] != [trace.words for trace in after]:
            for link in _alike_links(before, after):
                yield Link(
                    _span(old_start + link.old.start, len(link.old)),
                    _span(new_start + link.new.start, len(link.new)),
                )
        if old_end < len(old):
            yield Link(_span(old_end, 1), _span(new_end, 1))
        old_start, new_start = old_end + 1, new_end + 1


def _unique_pairs(old: Sequence[Trace], new: Sequence[Trace]) -> list[tuple[int, int]]:
    """The old and the new place of each block that both sides have once."""
    old_counts, new_counts = (Counter(trace.words for trace in side) for side in (old, new))
    new_places = {trace.words: place for place, trace in enumerate(new)}
    return [
        (place, new_places[trace.words])
        for place, trace in enumerate(old)
        if old_counts[trace.words] == new_counts[trace.words] == 1
    ]


def _in_order(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that have the same order on both sides, as in a patience diff."""
    ends: list[int] = []  # for each length, the least new place that ends so long a chain
    candidates = []  # each with the length of the chain before it
    for place, new_place in pairs:
        length = bisect(ends, new_place)
        ends[length : length + 1] = [new_place]
        candidates.append((length, place, new_place))
    chain: list[tuple[int, int]] = []
    for length, place, new_place in reversed(candidates):
        if length == len(ends) - len(chain) - 1:
            chain.append((place, new_place))
    return chain[::-1]


def _alike_links(old: Sequence[Trace], new: Sequence[Trace]) -> list[Link]:
    """The links between alike blocks, on the path through both sides that has the best score."""
    if not (old and new):
        return []
    reach = min(abs(len(old) - len(new)) + _BAND, _MOST_CELLS // (2 * len(old)))
    if reach <= len(new) // len(old):  # no path would get through
        return []
    old_sketches, new_sketches = ([int(trace.sketch, 16) for trace in side] for side in (old, new))
    best = {(0, 0): (0.0, 0, 0, False)}  # a path's score, its last shape, and if that is alike
    for i in range(len(old) + 1):
        diagonal = i * len(new) // len(old)
        for j in range(max(0, diagonal - reach), min(len(new), diagonal + reach) + 1):
            paths = []
            for a, b in _SHAPES:
                if before := best.get((i - a, j - b)):
                    likeness = _likeness(old_sketches[i - a : i], new_sketches[j - b : j])
                    if likeness or a + b <= 2:
                        gain = likeness if a and b else -_GAP_COST
                        paths.append((before[0] + gain, a, b, likeness > 0))
            if paths:
                best[i, j] = max(paths)
    links, i, j = [], len(old), len(new)
    while i or j:
        _, a, b, is_alike = best[i, j]
        i, j = i - a, j - b
        if is_alike:
            links.append(Link(_span(i, a), _span(j, b)))
    return links[::-1]


def _likeness(old: Sequence[int], new: Sequence[int]) -> float:
    """Dice's coefficient of two runs of blocks; or 0, unless each block resembles the other run."""
    old_whole, new_whole = reduce(or_, old, 0), reduce(or_, new, 0)
    if not (old_whole and new_whole):
        return 0.0
    likeness = 2 * _common(old_whole, new_whole) / (_size(old_whole) + _size(new_whole))
    parts, whole = (old, new_whole) if len(old) > 1 else (new, old_whole)
    is_part = len(parts) == 1 or all(_common(part, whole) > _ALIKE * _size(part) for part in parts)
    # A repeated block adds no words to a run, and is no part of it.
    adds_words = len(set(parts)) == len(parts) and (len(parts) == 1 or whole not in parts)
    return likeness if likeness >= _ALIKE and is_part and adds_words else 0.0


def _words_at(traces: Sequence[Trace], places: range) -> set[str]:
    return {traces[place].words for place in places}


def _size(sketch: int) -> float:
    return _WORDS[sketch.bit_count()]


def _common(first: int, second: int) -> float:
    return _size(first) + _size(second) - _size(first | second)


def _span(start: int, length: int) -> range:
    return range(start, start + length)
