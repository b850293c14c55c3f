"""Cut a stream into windows, and a window into batches. Neither depends on timing."""

from collections.abc import Iterable, Iterator, Sequence

WINDOW_LINES = 4096
WINDOW_CHARACTERS = 1 << 20
# Linux kills a process rather than fail an allocation, so the largest tensor is bounded first.
MAX_LOGITS_BYTES = 64 << 20


def windows(lines: Iterable[str]) -> Iterator[list[str]]:
    window: list[str] = []
    characters = 0
    for line in lines:
        window.append(line)
        characters += len(line)
        if len(window) == WINDOW_LINES or characters >= WINDOW_CHARACTERS:
            yield window
            window, characters = [], 0
    if window:
        yield window


def sentence_limit(vocabulary_size: int, beam_size: int) -> int:
    """The most sentences whose fp32 logits fit the bound."""
    return max(1, MAX_LOGITS_BYTES // (4 * vocabulary_size * beam_size))


def batches(lengths: Sequence[int], max_tokens: int, max_sentences: int) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, min(max_tokens // lengths[order[start]], max_sentences))
        yield order[start : start + size]
        start += size
