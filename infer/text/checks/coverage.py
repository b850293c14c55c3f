"""The check that every part of a source got some of its translation's attention."""

import numpy as np

from sampan.infer.engine.backend import FULL_ATTENTION, Attention

# Weights are squared and scaled to sum to 1 again, since a long translation's many faint looks
# would add up to cover anything. A row whose weights are all faint stays so.
_FAINT = np.float32(0.02 * FULL_ATTENTION**2)
_DUE = 0.45  # of one target token's attention, to each source token
_MOST_CREDIT = 1.5  # so that a token that got much cannot cover for a whole clause
# Six tokens with no attention at all. With less, many free translations of idioms are taken for
# omissions. docs/reference/flags.md has the rates of errors.
_LEAST_DEFICIT = 2.5
_LEAST_AT_END = 1.9  # where models stop early, and where such false alarms are rare
_END_TOKENS = 3  # the last marks get attention even so


def find_omission(attention: Attention) -> range | None:
    """The source tokens that a translation left out, given its attention: [target, source].

    They are the run that falls furthest short of the attention that is its due.
    """
    if (length := attention.shape[1]) * _DUE < _LEAST_AT_END:
        return None
    squares = attention.astype(np.float32)
    squares *= squares
    coverage = np.reciprocal(squares.sum(axis=1) + _FAINT) @ squares
    omission, worst, start, deficit = None, _LEAST_AT_END, 0, 0.0
    # Kadane's maximum subarray.
    for end, received in enumerate(np.minimum(coverage, _MOST_CREDIT).tolist(), 1):
        deficit += _DUE - received
        if deficit <= 0:
            start, deficit = end, 0.0
        elif deficit >= worst and (deficit >= _LEAST_DEFICIT or length - end < _END_TOKENS):
            omission, worst = range(start, end), deficit
    return omission
