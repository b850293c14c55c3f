"""Cut a stream into windows, and a window into batches. Neither depends on timing."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

BATCH_TOKENS = 1024  # on the CPU; the three bounds below grow with each whole multiple of it
WINDOW_LINES = 4096
WINDOW_CHARACTERS = 1 << 16
# Linux kills a process rather than fail an allocation, so the largest tensor is bounded first.
MAX_LOGITS_BYTES = 64 << 20
_LEAST_BATCHES = 4


class Window(Generic[T]):
    """The unit of sorting, deduplication and resuming. It grows with a large batch."""

    def __init__(self, batch_tokens: int) -> None:
        self.items: list[T] = []
        self._scale = _scale(batch_tokens)
        self._characters = 0

    def add(self, item: T, characters: int) -> None:
        self.items.append(item)
        self._characters += characters

    @property
    def is_full(self) -> bool:
        return (
            len(self.items) >= WINDOW_LINES * self._scale
            or self._characters >= WINDOW_CHARACTERS * self._scale
        )


def windows(lines: Iterable[str], batch_tokens: int) -> Iterator[list[str]]:
    window = Window[str](batch_tokens)
    for line in lines:
        window.add(line, len(line))
        if window.is_full:
            yield window.items
            window = Window(batch_tokens)
    if window.items:
        yield window.items


def sentence_limit(vocabulary_size: int, beam_size: int, batch_tokens: int) -> int:
    """The most sentences whose fp32 logits fit the bound."""
    return max(1, MAX_LOGITS_BYTES * _scale(batch_tokens) // (4 * vocabulary_size * beam_size))


def shared_out(batch_tokens: int, lengths: Sequence[int]) -> int:
    """Smaller batches for a short input, so that more than one worker gets a part of it.

    It ignores the number of workers, which therefore changes no result.
    """
    return max(1, min(batch_tokens, max(batch_tokens, sum(lengths)) // _LEAST_BATCHES))


def batches(lengths: Sequence[int], max_tokens: int, max_sentences: int) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, min(max_tokens // lengths[order[start]], max_sentences))
        yield order[start : start + size]
        start += size


def _scale(batch_tokens: int) -> int:
    return max(1, batch_tokens // BATCH_TOKENS)
