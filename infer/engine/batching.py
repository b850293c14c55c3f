"""Batches: sentences of like length, as many as the bounds allow."""

from collections.abc import Iterator, Sequence

BATCH_TOKENS = 4096  # on the CPU
_BATCH_SENTENCES = 256  # more would only push a step's tensors out of the cache
_PARTS = 16  # that an input is cut into at most, unless there are many workers


def batches(lengths: Sequence[int], max_tokens: int) -> Iterator[list[int]]:
    """Group indices, longest first, within `max_tokens` of padded size where one fits at all."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, max_tokens // lengths[order[start]])
        yield order[start : start + size]
        start += size


def worker_share(waiting: int, under_way: float, whole: int, workers: int) -> float:
    """The tokens that a free worker should take, so that all the workers finish together.

    Of a `whole` input so many are `waiting`, and the others have so many left `under_way`. A step
    has a cost however few its rows, so no crumb is taken or left.
    """
    least = max(whole, BATCH_TOKENS) / max(_PARTS, 2 * workers)
    share = max(least, (waiting + under_way) / workers)
    return waiting if waiting - share < least / 2 else share


def sentence_limit(batch_tokens: int) -> int:
    """The most sentences in a batch on the CPU."""
    return scaled(_BATCH_SENTENCES, batch_tokens)


def scaled(bound: int, batch_tokens: int) -> int:
    """A bound on the default batch, raised in proportion for a larger one."""
    return bound * max(batch_tokens, BATCH_TOKENS) // BATCH_TOKENS
