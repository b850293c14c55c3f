"""Shares: the tasks that a job's last windows are cut into, so that no worker stands idle."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
S = TypeVar("S", bound=Sized)

_SHARES_PER_WORKER = 2  # of the last windows together, which evens out their sizes


def in_shares(
    windows: Iterable[Sequence[S] | None], workers: Callable[[], int]
) -> Iterator[list[Sequence[S]] | None]:
    """Each window as its shares, and each None, which is a pause in the input.

    A window is one share if there are enough after it to keep all the workers busy.
    """
    held = deque[Sequence[S]]()
    for window in chain(windows, [None]):
        if window is None:
            yield from _cut(held, workers()) if held else ()
            held.clear()
            yield None
        else:
            held.append(window)
            if len(held) > workers():
                yield [held.popleft()]


def joined(shares: Sequence[Sequence[T]]) -> list[T]:
    """The results of a window's shares, in the window's order."""
    count = len(shares)
    return [shares[place % count][place // count] for place in range(sum(map(len, shares)))]


def _cut(windows: Sequence[Sequence[S]], workers: int) -> Iterator[list[Sequence[S]]]:
    """The texts are dealt in turn, so that each share of a window has long and short ones."""
    sizes = [1 + sum(map(len, window)) for window in windows]
    for window, size in zip(windows, sizes, strict=True):
        due = math.ceil(_SHARES_PER_WORKER * workers * size / sum(sizes))
        count = min(due, workers, len(window) or 1)
        yield [window[first::count] for first in range(count)]
