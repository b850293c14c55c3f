"""Batches: sentences of like length, as many as the bounds allow. None depends on timing."""

from collections.abc import Callable, Iterator, Sequence

BATCH_TOKENS = 4096  # on the CPU
_BATCH_SENTENCES = 256  # more would only push a step's tensors out of the cache
_PARTS = 8  # that an input is cut into at most, unless there are more workers


def batches(
    lengths: Sequence[int],
    max_tokens: int,
    max_sentences: Callable[[int], int] | None = None,
    workers: int = 1,
) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all.

    `max_sentences` gives a further bound, from the index of a batch's longest. The last batches
    are smaller, so that the workers finish together.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start, left = 0, sum(lengths)
    least = max(left, min(max_tokens, BATCH_TOKENS)) // max(_PARTS, workers)
    while start < len(order):
        longest = order[start]
        share = max_tokens if workers == 1 else max(least, 4 * left // (3 * workers))
        size = min(max_tokens, share) // lengths[longest]
        size = max(1, min(size, max_sentences(longest)) if max_sentences else size)
        yield (batch := order[start : start + size])
        start, left = start + size, left - sum(map(lengths.__getitem__, batch))


def sentence_limit(batch_tokens: int) -> int:
    """The most sentences in a batch on the CPU."""
    return scaled(_BATCH_SENTENCES, batch_tokens)


def scaled(bound: int, batch_tokens: int) -> int:
    """A bound on the default batch, raised in proportion for a larger one."""
    return bound * max(batch_tokens, BATCH_TOKENS) // BATCH_TOKENS
