"""The one way that a translation is timed."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

WARM_UP_LINES = 16


def timed(
    translate: Callable[[Sequence[str]], T], lines: Sequence[str], warm_up: int = WARM_UP_LINES
) -> tuple[T, float]:
    """Warm up, then return the result and its seconds."""
    translate(lines[:warm_up])
    started = time.perf_counter()
    return translate(lines), time.perf_counter() - started
