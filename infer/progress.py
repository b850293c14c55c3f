"""Progress on standard error: a bar on a terminal, and for a job's log an occasional line."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import StringIO

log = logging.getLogger(__name__)

LOG_EVERY_SECONDS = 30.0


@contextmanager
def progress_bar(
    label: str, unit: str, total: int | None = None, done: int = 0
) -> Iterator[Callable[[], object]]:
    """Show a bar on a terminal, and yield a function that counts one more unit as done."""
    if not sys.stderr.isatty():
        yield lambda: None
        return

    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", total=total, initial=done, leave=False) as bar:
        yield bar.update


class JobProgress:
    """A job's progress in lines. Their total is estimated from the share of the bytes read."""

    def __init__(self, total_bytes: int | None, hidden: bool) -> None:
        from tqdm import tqdm

        self._total_bytes, self._bytes = total_bytes, 0
        figures = "{n:,} lines, {rate_noinv_fmt}" + (", {remaining} left" if total_bytes else "")
        if sys.stderr.isatty():
            layout = "{percentage:3.0f}%|{bar}| " + figures if total_bytes else figures
            file, interval, delay = sys.stderr, 0.1, 0.0
        else:
            layout = f"So far {figures}."
            file, interval, delay = _LogLines(), LOG_EVERY_SECONDS, LOG_EVERY_SECONDS
        self._bar = tqdm(
            file=file,
            bar_format=layout,
            unit=" lines",
            mininterval=interval,
            delay=delay,
            miniters=1,
            smoothing=0,
            leave=False,
            disable=hidden,
        )

    def advance(self, size: int, lines: int, earlier_lines: int = 0) -> None:
        """Count `size` more bytes. Lines of an earlier run do not count towards the rate."""
        bar = self._bar
        if bar.disable:
            return
        self._bytes += size
        bar.initial += earlier_lines
        if self._total_bytes and self._bytes:
            done = bar.n + earlier_lines + lines
            bar.total = max(done, done * self._total_bytes // self._bytes)
        bar.update(earlier_lines + lines)

    def close(self) -> None:
        """Remove the bar."""
        self._bar.close()


class _LogLines(StringIO):
    """A stream that logs each thing that tqdm draws."""

    def write(self, text: str) -> int:
        if text.strip():
            log.info(text.strip())
        return len(text)
