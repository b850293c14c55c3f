"""Batched beam search, by the rule of transformers' `generate(early_stopping=True)`."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import Backend, Floats, Ints, Rows
from sampan.infer.engine.pruning import Pruner
from sampan.infer.errors import SampanError
from sampan.infer.options import SearchOptions

# The logit of a token that may never be written. It is finite, and fits fp16.
BANNED = -30000.0
# When a loop is retried, a token loses this for each time that it already followed the last one.
_REPEAT_PENALTY = 2.0
MOST_SPARE_CANDIDATES = 8  # of a row, beyond the beam, for that retry


class Framing(NamedTuple):
    """The tokens around every translation."""

    start: int
    end: int
    # These follow `start`, count in the length and add 0 to the score. Each may differ by sentence.
    forced: Sequence[int] | Ints = ()  # [forced] or [forced, sentences]


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the framing
    score: float  # log-probability / length ** length_penalty
    capped: bool  # stopped by its cap, not by the end token
    runners_up: tuple["Hypothesis", ...] = ()  # with `n_best`


def beam_search(
    backend: Backend,
    sources: Sequence[Sequence[int]],
    caps: Sequence[int],
    framing: Framing,
    options: SearchOptions,
    is_cancelled: Callable[[], bool] = lambda: False,
    avoid_repeats: bool = False,
) -> list[Hypothesis]:
    """Find the best translation of each source, in at most its cap of freely chosen tokens."""
    decoder = backend.encode(sources, options.beam_size)
    beams = _Beams(np.asarray(caps), framing, options)
    # A row has one end token at most, so one spare candidate keeps the beam full.
    k = min(
        options.beam_size + (MOST_SPARE_CANDIDATES if avoid_repeats else 1), backend.vocabulary_size
    )
    for token in framing.forced:
        decoder.step(beams.rows, k)
        beams.force(token)
    while len(beams.rows.tokens):
        if is_cancelled():
            raise CancelledError
        log_probs, ids = decoder.step(beams.rows, k)
        if avoid_repeats:
            log_probs = log_probs - np.float32(_REPEAT_PENALTY) * beams.repeats(ids)
        beams.advance(log_probs, ids)
    return beams.best()


class _Beams:
    """The live hypotheses of a batch, and the best finished one of each sentence."""

    def __init__(self, caps: Ints, framing: Framing, options: SearchOptions) -> None:
        count = len(caps)
        self._caps = caps
        self._end = framing.end
        self._options = options
        prunes = options.prune and not options.n_best and options.beam_size > 1
        self._pruner = Pruner(count, options.beam_size) if prunes else None

        self._active = everyone = np.arange(count)  # the sentences that still have rows
        self._row_counts = np.ones(count, np.int64)  # [active]
        self.rows = Rows(np.full(count, framing.start), everyone, everyone, 0 * everyone, 0)
        self._sums = np.zeros(count, np.float32)  # [rows]
        self._history = np.empty((count, 0), np.int64)  # [rows, free tokens so far]

        self._finished = np.zeros(count, np.int64)
        self._best_sums = np.full(count, -np.inf, np.float32)
        self._best_scores = np.full(count, -np.inf)
        self._best_lengths = np.zeros(count, np.int64)
        self._best_tokens = np.zeros((count, caps.max()), np.int64)
        self._all_finished: list[list[Hypothesis]] = [[] for _ in caps] if options.n_best else []

    def force(self, token: int | Ints) -> None:
        tokens = np.full_like(self.rows.tokens, token)
        self.rows = self.rows._replace(tokens=tokens, position=self.rows.position + 1)

    def repeats(self, ids: Ints) -> Floats:
        """How often each candidate has followed its row's last token before: [rows, k]."""
        history = self._history
        after_last = (history[:, :-1] == history[:, -1:])[:, :, None]
        counts: Floats = (after_last & (history[:, 1:, None] == ids[:, None])).sum(1, np.float32)
        return counts

    def advance(self, log_probs: Floats, ids: Ints) -> None:
        """Extend the rows by their candidates, and keep the best of each sentence."""
        beam_size, active = self._options.beam_size, self._active
        sums, parents, tokens = self._best_candidates(log_probs, ids)  # [active, candidates]

        viable = sums > BANNED / 2
        if self._pruner:
            viable &= self._pruner.is_close(sums, self._best_sums[active])
        at_cap = self._caps[active] <= self._history.shape[1] + 1
        ends = (tokens == self._end) | at_cap[:, None]
        self._finish((viable & ends)[:, :beam_size], sums, parents, tokens)

        goes_on = viable & ~ends & (self._finished[active] < beam_size)[:, None]
        goes_on &= goes_on.cumsum(axis=1) <= beam_size
        if self._pruner:
            goes_on = self._pruner.merge(goes_on, parents, tokens)
        row_counts = goes_on.sum(axis=1)
        self.rows = Rows(
            tokens[goes_on],
            parents[goes_on],
            active.repeat(row_counts),
            goes_on.cumsum(axis=1)[goes_on] - 1,
            self.rows.position + 1,
        )
        self._sums = sums[goes_on]
        self._history = np.column_stack((self._history[self.rows.parents], self.rows.tokens))
        self._active, self._row_counts = active[row_counts > 0], row_counts[row_counts > 0]

    def best(self) -> list[Hypothesis]:
        if count := self._options.n_best:
            ranked = [sorted(own, key=lambda found: -found.score) for own in self._all_finished]
            return [own[0]._replace(runners_up=tuple(own[1:count])) for own in ranked]
        kept = zip(self._best_tokens, self._best_lengths, self._best_scores.tolist(), strict=True)
        return [self._hypothesis(row[:length].tolist(), score) for row, length, score in kept]

    def _hypothesis(self, tokens: list[int], score: float) -> Hypothesis:
        capped = tokens[-1] != self._end
        return Hypothesis(tokens if capped else tokens[:-1], score, capped)

    def _best_candidates(self, log_probs: Floats, ids: Ints) -> tuple[Floats, Ints, Ints]:
        """Merge each sentence's rows: the sums, parents and tokens of its best 2 x beam."""
        if not np.isfinite(log_probs).all():
            raise SampanError(
                "The model's scores are not finite. In fp16 that is an overflow: use "
                "--precision fp32. In other precisions, its weights are damaged."
            )
        if self._history.shape[1] == 0:  # text never translates to nothing
            log_probs = np.where(ids == self._end, np.float32(-np.inf), log_probs)
        count, k = len(self._active), ids.shape[1]
        grid = np.full((count, self._row_counts.max(), k), -np.inf, np.float32)
        places = np.arange(count)
        grid[places.repeat(self._row_counts), self.rows.ranks] = self._sums[:, None] + log_probs
        grid = grid.reshape(count, -1)

        order = np.argsort(-grid, axis=1, kind="stable")[:, : 2 * self._options.beam_size]
        first_rows = self._row_counts.cumsum() - self._row_counts
        # An empty cell is never viable, so any row will do for its parent.
        parents = np.minimum(first_rows[:, None] + order // k, len(ids) - 1)
        return grid[places[:, None], order], parents, ids[parents, order % k]

    def _finish(
        self, finishing: np.typing.NDArray[np.bool_], sums: Floats, parents: Ints, tokens: Ints
    ) -> None:
        """Count the candidates that end here, and keep any that beats its sentence's best."""
        places = np.flatnonzero(finishing.any(axis=1))
        if not len(places):
            return
        sentences = self._active[places]
        self._finished[sentences] += finishing[places].sum(axis=1)

        divisor = (self.rows.position + 1) ** self._options.length_penalty
        for place, column in np.argwhere(finishing) if self._options.n_best else ():
            written = [*self._history[parents[place, column]].tolist(), int(tokens[place, column])]
            found = self._hypothesis(written, float(sums[place, column] / divisor))
            self._all_finished[self._active[place]].append(found)

        columns = finishing[places].argmax(axis=1)  # all have one length, so the first is best
        scores = sums[places, columns] / divisor
        better = scores > self._best_scores[sentences]
        sentences, chosen = sentences[better], (places[better], columns[better])
        length = self._history.shape[1]
        self._best_scores[sentences] = scores[better]
        self._best_sums[sentences] = sums[chosen]
        self._best_lengths[sentences] = length + 1
        self._best_tokens[sentences, :length] = self._history[parents[chosen]]
        self._best_tokens[sentences, length] = tokens[chosen]
