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
_MOST_LAG = 3  # in steps, of a hypothesis behind one that it follows
_TOKEN_BITS = 21  # three tokens fit an int64
_TWO_TOKENS = (1 << 2 * _TOKEN_BITS) - 1


class Pruner:
    """The three pruning rules, for one batch."""

    def __init__(self, sentences: int, options: SearchOptions) -> None:
        self._beam_size, self._penalty = options.beam_size, options.length_penalty
        ranks = np.arange(2 * self._beam_size, dtype=np.float32) * min(1, 4 / self._beam_size)
        self._margins = MARGIN / np.maximum(ranks, 1)
        # [rows, steps ago] each hypothesis's last three tokens, and its score
        self._endings = np.full((sentences, _MOST_LAG + 1), -1)
        self._scores = np.zeros((sentences, _MOST_LAG + 1), np.float32)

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

    def merge(self, places: Ints, parents: Ints, tokens: Ints, sums: Floats, length: int) -> Bools:
        """Which of the new rows to keep, of those of one sentence that would go on alike.

        Two do if one ends in the three tokens that the other ends in, or did a few steps ago. The
        one with the worse score at that point is dropped, unless it is its sentence's first.
        """
        endings, scores = self._endings[parents], self._scores[parents]
        endings[:, 1:], scores[:, 1:] = endings[:, :-1], scores[:, :-1]
        endings[:, 0] = (endings[:, 0] & _TWO_TOKENS) << _TOKEN_BITS | tokens
        scores[:, 0] = sums / length**self._penalty

        gaps = range(1, self._beam_size)
        firsts = [(places[gap:] == places[:-gap]).nonzero()[0] for gap in gaps]
        seconds = [rows + gap for rows, gap in zip(firsts, gaps, strict=True)]
        behind, ahead = np.concatenate(firsts + seconds), np.concatenate(seconds + firsts)
        pairs, lags = (endings[behind, :1] == endings[ahead]).nonzero()
        behind, ahead = behind[pairs], ahead[pairs]
        worse = np.where(scores[behind, 0] < scores[ahead, lags], behind, ahead)

        is_kept = np.ones(len(places), bool)
        is_kept[worse] = places.searchsorted(places[worse]) == worse
        self._endings, self._scores = endings[is_kept], scores[is_kept]
        return is_kept
