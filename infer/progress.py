"""A progress bar on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    label: str, unit: str, total: int | None = None, done: int = 0, *, hide: bool = False
) -> Iterator[Callable[[], object]]:
    """Yield a function that counts one more unit as done."""
    if hide or not sys.stderr.isatty():
        yield lambda: None
        return

    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", total=total, initial=done, leave=False) as bar:
        yield bar.update
