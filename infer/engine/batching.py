"""Batches: sentences of like length, as many as the bounds allow."""

from collections.abc import Iterator, Sequence

BATCH_TOKENS = 4096  # on the CPU
_BATCH_SENTENCES = 256  # more would only push a step's tensors out of the cache
_PARTS = 8  # that an input is cut into at most, unless there are more workers


def batches(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, max_tokens // lengths[order[start]])
        yield order[start : start + size]
        start += size


def worker_share(waiting: int, whole: int, max_tokens: int, workers: int) -> int:
    """The padded tokens that a worker should take of a `whole` input, while so many are `waiting`.

    The last batches are smaller, so that the workers finish together. But a step has a cost
    however few its rows, so none is a crumb.
    """
    if workers == 1:
        return max_tokens
    least = max(whole, min(max_tokens, BATCH_TOKENS)) // max(_PARTS, workers)
    return min(max_tokens, max(least, 4 * waiting // (3 * workers)))


def sentence_limit(batch_tokens: int) -> int:
    """The most sentences in a batch on the CPU."""
    return scaled(_BATCH_SENTENCES, batch_tokens)


def scaled(bound: int, batch_tokens: int) -> int:
    """A bound on the default batch, raised in proportion for a larger one."""
    return bound * max(batch_tokens, BATCH_TOKENS) // BATCH_TOKENS
