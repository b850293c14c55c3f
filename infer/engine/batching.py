"""Cut a stream into windows, and a window into batches. Neither depends on timing."""

from collections.abc import Iterator, Sequence

BATCH_TOKENS = 1024  # on the CPU; the three bounds below grow with each whole multiple of it
# Linux kills a process rather than fail an allocation, so the largest tensor is bounded first.
MAX_LOGITS_BYTES = 64 << 20
_LEAST_BATCHES = 4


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
