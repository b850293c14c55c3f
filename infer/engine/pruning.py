"""Pruning: dropping the hypotheses that will hardly ever win. Every row costs a step the same."""

import numpy as np
from numpy.typing import NDArray

from sampan.infer.engine.backend import Bools, Floats, Ints
from sampan.infer.options import SearchOptions

# The runner-up may be this far below the best, in log-probability. Later ranks must be closer.
MARGIN = 1.25
# An ending costs no row. But it counts towards stopping, so it too must be near enough.
END_MARGIN = 3.0

_FREE_TOKENS = 3  # that a hypothesis is credited with, against one that has finished
_TOKEN_BITS = 21  # three tokens fit an int64
_TWO_TOKENS = (1 << 2 * _TOKEN_BITS) - 1


class Pruner:
    """The three pruning rules, for one batch."""

    def __init__(self, sentences: int, options: SearchOptions) -> None:
        self._beam_size, self._penalty = options.beam_size, options.length_penalty
        ranks = np.arange(2 * self._beam_size, dtype=np.float32) * min(1, 4 / self._beam_size)
        self._margins = MARGIN / np.maximum(ranks, 1)
        self._endings = np.zeros(sentences, np.int64)  # [rows] the last two tokens of each

    def is_close(self, sums: Floats, ends: Bools) -> Bools:
        """Which of [sentences, candidates], best first, are near the best that goes on."""
        leaders = np.where(ends, -np.inf, sums).max(axis=1, keepdims=True)
        margins = np.where(ends, END_MARGIN, self._margins[: sums.shape[1]])
        close: Bools = sums >= leaders - margins
        return close

    def can_win(self, sums: Floats, best: NDArray[np.float64], length: int, caps: Ints) -> Bools:
        """Which candidates of this length would beat the best finished score, given free tokens.

        With a penalty over 1 a score goes on rising with the length, so all up to the cap are free.
        """
        free = _FREE_TOKENS if self._penalty > 0 else 1
        reach = caps if self._penalty > 1 else length + free
        hopeful: Bools = sums >= (best * np.float64(reach) ** self._penalty)[:, None]
        return hopeful

    def merge(self, places: Ints, parents: Ints, tokens: Ints) -> Bools:
        """Which of the new rows end in other three tokens than every better one of their sentence.

        Those that end alike would go on alike.
        """
        endings = self._endings[parents] << _TOKEN_BITS | tokens
        is_new = np.ones(len(endings), bool)
        for gap in range(1, self._beam_size):
            is_new[gap:] &= (endings[gap:] != endings[:-gap]) | (places[gap:] != places[:-gap])
        self._endings = endings[is_new] & _TWO_TOKENS
        return is_new
