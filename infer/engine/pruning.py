"""Pruning: dropping the hypotheses that will hardly ever win. Every row costs a step the same."""

import numpy as np

from sampan.infer.engine.backend import Bools, Floats, Ints

# The runner-up may be this far below the best, in log-probability. Later ranks must be closer.
MARGIN = 2.5

_TOKEN_BITS = 21  # three tokens fit an int64
_TWO_TOKENS = (1 << 2 * _TOKEN_BITS) - 1


class Pruner:
    """The two pruning rules, for one batch."""

    def __init__(self, sentences: int, beam_size: int) -> None:
        ranks = np.arange(2 * beam_size, dtype=np.float32) * min(1, 4 / beam_size)
        self._margins = MARGIN / np.maximum(ranks, 1)
        self._beam_size = beam_size
        self._endings = np.zeros(sentences, np.int64)  # [rows] the last two tokens of each

    def is_close(self, sums: Floats, best_finished: Floats) -> Bools:
        """Which of [sentences, candidates], best first, are within the margin of their rank."""
        leaders = np.maximum(sums[:, 0], best_finished)
        close: Bools = sums >= leaders[:, None] - self._margins[: sums.shape[1]]
        return close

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
