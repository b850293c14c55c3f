"""The threads that work on long texts for coroutines, so that short texts need not wait.

Such work is Python, and holds the interpreter's lock. More threads would not speed it up: they
would only fill the event loop's pool, and make every other thread wait longer for that lock.
"""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from sampan.infer.forks import delaying_forks, in_each_child

T = TypeVar("T")

SHORT_CHARACTERS = 1000  # about two milliseconds of work
_MOST_CHARACTERS = 30_000, math.inf  # of the texts that each thread takes

# A search lets go of the lock hundreds of times, and would wait Python's usual 5 ms for each.
_SWITCH_SECONDS = 50e-6


def submit(characters: int, work: Callable[[], T]) -> Future[T]:
    """Queue work on so much text, behind only that of like size."""

    def run() -> T:
        with sharing_the_interpreter():
            return work()

    return _thread(next(most for most in _MOST_CHARACTERS if characters <= most)).submit(run)


@contextmanager
def sharing_the_interpreter() -> Iterator[None]:
    """Around long work in Python, which then lets other threads run as soon as they ask."""
    with delaying_forks(), _lock:
        _earlier_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        with delaying_forks(), _lock:
            sys.setswitchinterval(_earlier_intervals.pop())


_lock = Lock()
_earlier_intervals: list[float] = []  # whichever work ends last restores the program's own


@cache
def _thread(most_characters: float) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "sampan-text")


@in_each_child
def _forget_threads() -> None:
    _thread.cache_clear()
    while _earlier_intervals:
        sys.setswitchinterval(_earlier_intervals.pop())
