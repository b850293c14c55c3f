"""Drop the hypotheses that will hardly ever win, since every row costs a step the same."""

import numpy as np
from numpy.typing import NDArray

from sampan.infer.engine.backend import Floats, Ints

Bools = NDArray[np.bool_]

# The runner-up may be this far below the best, in log-probability. Later ranks must be closer.
MARGIN = 2.5

_TOKEN_BITS = 21  # three tokens fit an int64
_TWO_TOKENS = (1 << 2 * _TOKEN_BITS) - 1


class Pruner:
    """Its arguments are [sentences, candidates], best first."""

    def __init__(self, sentences: int, beam_size: int) -> None:
        ranks = np.arange(2 * beam_size, dtype=np.float32) * min(1, 4 / beam_size)
        self._margins = MARGIN / np.maximum(ranks, 1)
        self._is_better = np.tri(2 * beam_size, k=-1, dtype=bool)
        self._endings = np.zeros(sentences, np.int64)  # [rows] the last two tokens of each

    def is_close(self, sums: Floats, best_finished: Floats) -> Bools:
        leaders = np.maximum(sums[:, 0], best_finished)
        close: Bools = sums >= leaders[:, None] - self._margins[: sums.shape[1]]
        return close

    def merge(self, goes_on: Bools, parents: Ints, tokens: Ints) -> Bools:
        """Hypotheses that end in the same three tokens go on alike, so keep only the best."""
        count = tokens.shape[1]
        endings = self._endings[parents] << _TOKEN_BITS | tokens
        is_twin = (endings[:, :, None] == endings[:, None]) & goes_on[:, None]
        kept: Bools = goes_on & ~(is_twin & self._is_better[:count, :count]).any(axis=2)
        self._endings = endings[kept] & _TWO_TOKENS
        return kept
