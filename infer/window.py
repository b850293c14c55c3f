"""Windows: the runs of input that are deduplicated, sorted and written together."""

from collections.abc import Iterable, Iterator, Sized
from typing import Generic, TypeVar

from sampan.infer.engine.batching import BATCH_TOKENS

T = TypeVar("T")
S = TypeVar("S", bound=Sized)

WINDOW_LINES = 4096
WINDOW_CHARACTERS = 1 << 16


class Window(Generic[T]):
    """The unit of sorting, deduplication and resuming. It grows with a large batch."""

    def __init__(self, batch_tokens: int) -> None:
        self.items: list[T] = []
        self._scale = 1 + max(0, batch_tokens - BATCH_TOKENS) // 1024
        self._characters = 0

    def add(self, item: T, characters: int) -> None:
        """Add an item that holds this much text."""
        self.items.append(item)
        self._characters += characters

    @property
    def is_full(self) -> bool:
        """Whether it has reached either bound."""
        return (
            len(self.items) >= WINDOW_LINES * self._scale
            or self._characters >= WINDOW_CHARACTERS * self._scale
        )


def windows(lines: Iterable[S], batch_tokens: int) -> Iterator[list[S]]:
    """Cut lines into windows."""
    window = Window[S](batch_tokens)
    for line in lines:
        window.add(line, len(line))
        if window.is_full:
            yield window.items
            window = Window(batch_tokens)
    if window.items:
        yield window.items
