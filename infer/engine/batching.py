"""Batches: sentences of like length, as many as the bounds allow. None depends on timing."""

from collections.abc import Callable, Iterator, Sequence

BATCH_TOKENS = 1024  # on the CPU

# Linux kills a process rather than fail an allocation, so the largest tensor is bounded first.
MAX_LOGITS_BYTES = 64 << 20
_LEAST_BATCHES = 4


def batches(
    lengths: Sequence[int], max_tokens: int, max_sentences: Callable[[int], int] | None = None
) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all.

    `max_sentences` gives a further bound, from the index of a batch's longest.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max_tokens // lengths[order[start]]
        size = max(1, min(size, max_sentences(order[start])) if max_sentences else size)
        yield order[start : start + size]
        start += size


def batch_scale(batch_tokens: int) -> int:
    """The factor by which windows and the bound on logits grow with a large batch."""
    return max(1, batch_tokens // BATCH_TOKENS)


def sentence_limit(vocabulary_size: int, beam_size: int, batch_tokens: int) -> int:
    """The most sentences whose fp32 logits fit the bound."""
    return MAX_LOGITS_BYTES * batch_scale(batch_tokens) // (4 * vocabulary_size * beam_size)


def tokens_per_batch(batch_tokens: int, lengths: Sequence[int]) -> int:
    """`batch_tokens`, or fewer for a short input, so that more than one worker gets a part of it.

    It ignores the number of workers, which therefore changes no result.
    """
    return max(1, min(batch_tokens, max(batch_tokens, sum(lengths)) // _LEAST_BATCHES))
