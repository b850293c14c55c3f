"""Progress on standard error: a bar on a terminal, and for a job's log an occasional line."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic
from typing import Self

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 30.0


@contextmanager
def progress_bar(
    label: str, unit: str, total: int | None = None, done: int = 0
) -> Iterator[Callable[[], object]]:
    """Yield a function that counts one more unit as done."""
    if not sys.stderr.isatty():
        yield lambda: None
        return

    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", total=total, initial=done, leave=False) as bar:
        yield bar.update


class JobProgress:
    """Goes by the input's bytes, since its lines are not known ahead. A pipe has no `total`."""

    def __init__(self, total: int | None, hidden: bool) -> None:
        self._total, self._hidden = total, hidden
        self._started = self._last_logged = monotonic()
        self._earlier_files = self._in_file = 0  # bytes
        self._worked = self._lines = 0  # by this run, which alone gives the rate
        self._bar = None
        if sys.stderr.isatty() and not hidden:
            from tqdm import tqdm

            layout = "{percentage:3.0f}%|{bar}| {desc}" if total else "{desc}"
            self._bar = tqdm(desc="Translating", total=total, bar_format=layout, leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def skip_to(self, position: int) -> None:
        self._in_file = position

    def end_file(self, size: int) -> None:
        self._earlier_files, self._in_file = self._earlier_files + size, 0

    def advance_to(self, position: int, lines: int) -> None:
        self._worked += position - self._in_file
        self._in_file, self._lines = position, self._lines + lines
        now, done = monotonic(), self._earlier_files + position
        seconds = max(now - self._started, 1e-3)
        text = f"{self._lines:,} lines, {self._lines / seconds:,.1f} lines/s"
        if self._total and self._worked:
            left = max(0, self._total - done) * seconds / self._worked
            text += f", {timedelta(seconds=round(left))} left"
        if self._bar is not None:
            self._bar.n = min(done, self._total or done)
            self._bar.set_description_str(text)
        elif now - self._last_logged >= LOG_EVERY_SECONDS and not self._hidden:
            self._last_logged = now
            log.info(f"So far {text}.")
