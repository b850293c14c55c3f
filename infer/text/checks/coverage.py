"""The check that every part of a source got some of its translation's attention."""

from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import FULL_ATTENTION, Attention

# Weights are squared and scaled to sum to 1 again, since a long translation's many faint looks
# would add up to cover anything. A row whose weights are all faint stays so.
_FAINT = np.float32(0.02 * FULL_ATTENTION**2)
_DUE = 0.45  # of one target token's attention, to each source token
_MOST_CREDIT = 1.5  # so that a token that got much cannot cover for a whole clause
# Six tokens with no attention at all. With less, many free translations of idioms are taken for
# omissions. docs/benchmarks.md has the rates of errors.
_LEAST_DEFICIT = 2.4


class Omission(NamedTuple):
    """The run of a source's tokens that falls furthest short of the attention that is its due."""

    start: int
    end: int
    deficit: float


def find_omission(attention: Attention) -> Omission | None:
    """What a translation left out, given its attention to the source's text: [target, source]."""
    if attention.shape[1] * _DUE < _LEAST_DEFICIT:
        return None
    squares = np.square(attention, dtype=np.float32)
    coverage = np.reciprocal(squares.sum(axis=1) + _FAINT) @ squares
    worst, start, deficit = Omission(0, 0, 0.0), 0, 0.0
    for end, received in enumerate(coverage.tolist(), 1):  # Kadane's maximum subarray
        deficit += _DUE - min(received, _MOST_CREDIT)
        if deficit <= 0:
            start, deficit = end, 0.0
        elif deficit > worst.deficit:
            worst = Omission(start, end, deficit)
    return worst if worst.deficit >= _LEAST_DEFICIT else None
