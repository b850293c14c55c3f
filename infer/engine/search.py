"""Batched beam search, by the rule of transformers' `generate(early_stopping=True)`."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import Backend, Bools, Floats, Ints, Rows
from sampan.infer.engine.pruning import Pruner
from sampan.infer.errors import SampanError
from sampan.infer.options import SearchOptions

# The logit of a token that may never be written. It is finite, and fits fp16.
BANNED = -30000.0
# When a loop is retried, a token loses this for each time that it already followed the last one.
_REPEAT_PENALTY = 2.0
MOST_SPARE_CANDIDATES = 8  # of a row, beyond the beam, for that retry
_EMPTY_KEY = 0x7F800000 << 32  # the bits of an infinite cost, and the first candidate


class Framing(NamedTuple):
    """The tokens around every translation."""

    start: int
    end: int
    # These follow `start`, count in the length and add 0 to the score. Each may differ by sentence.
    forced: Sequence[int] | Ints = ()  # [forced] or [forced, sentences]


class Hypothesis(NamedTuple):
    """A finished translation, as token ids."""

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


class _Finished(NamedTuple):
    """The hypotheses that finished at one step, ordered by sentence and then best first."""

    sentences: Ints
    parents: Ints  # their rows in that step
    tokens: Ints  # their last
    scores: Floats
    lengths: Ints  # in free tokens, with the last


class _Beams:
    """The live hypotheses of a batch, and those that have finished."""

    def __init__(self, caps: Ints, framing: Framing, options: SearchOptions) -> None:
        count = len(caps)
        self._caps, self._end, self._options = caps, framing.end, options
        prunes = options.prune and not options.n_best and options.beam_size > 1
        self._pruner = Pruner(count, options.beam_size) if prunes else None

        self._active = everyone = np.arange(count)  # the sentences that still have rows
        self._places = everyone  # [rows] the index of each one's sentence in `_active`
        self.rows = Rows(np.full(count, framing.start), everyone, everyone, 0 * everyone, 0)
        self._sums = np.zeros(count, np.float32)  # [rows]
        self._past: list[Rows] = []  # after each free token; their parents spell out a hypothesis

        self._finished: list[_Finished] = []
        self._finished_counts = np.zeros(count, np.int64)  # [sentences]
        self._best_sums = np.full(count, -np.inf, np.float32)  # of the best that has finished
        self._best_scores = np.full(count, -np.inf)

    def force(self, token: int | Ints) -> None:
        tokens = np.full_like(self.rows.tokens, token)
        self.rows = self.rows._replace(tokens=tokens, position=self.rows.position + 1)

    def repeats(self, ids: Ints) -> Floats:
        """How often each candidate has followed its row's last token before: [rows, k]."""
        history = self._histories(np.arange(len(ids)), np.full(len(ids), len(self._past)))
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
        ends = tokens == self._end
        ends[self._caps[active] <= len(self._past) + 1] = True
        self._finish(viable & ends, sums, parents, tokens)

        goes_on = viable & ~ends
        goes_on[self._finished_counts[active] >= beam_size] = False
        chosen = goes_on.ravel().nonzero()[0]
        places = chosen // goes_on.shape[1]
        in_beam = np.ones(len(chosen), bool)
        in_beam[beam_size:] = places[beam_size:] != places[:-beam_size]
        chosen, places = chosen[in_beam], places[in_beam]
        if self._pruner:
            is_new = self._pruner.merge(places, parents.take(chosen), tokens.take(chosen))
            chosen, places = chosen[is_new], places[is_new]

        counts = np.bincount(places)
        ranks = np.arange(len(places)) - (counts.cumsum() - counts)[places]
        position = self.rows.position + 1
        self.rows = Rows(tokens.take(chosen), parents.take(chosen), active[places], ranks, position)
        self._past.append(self.rows)
        self._sums = sums.take(chosen)
        self._active, self._places = active[counts.nonzero()], (counts > 0).cumsum()[places] - 1

    def best(self) -> list[Hypothesis]:
        """Each sentence's best finished hypothesis, with any runners-up."""
        found = _Finished(*map(np.concatenate, zip(*self._finished, strict=True)))
        order = np.lexsort((-found.scores, found.sentences))  # of equals, the earlier
        sentences = found.sentences[order]
        ranks = np.arange(len(order)) - sentences.searchsorted(sentences)
        chosen = order[ranks < (self._options.n_best or 1)]
        kept = _Finished._make(part[chosen] for part in found)

        ranked: list[list[Hypothesis]] = [[] for _ in self._caps]
        histories = self._histories(kept.parents, kept.lengths - 1).tolist()
        parts = (part.tolist() for part in (kept.sentences, kept.tokens, kept.scores, kept.lengths))
        for history, sentence, last, score, length in zip(histories, *parts, strict=True):
            capped = last != self._end
            history[length - 1 :] = [last] if capped else []
            ranked[sentence].append(Hypothesis(history, score, capped))
        return [own[0]._replace(runners_up=tuple(own[1:])) if own[1:] else own[0] for own in ranked]

    def _histories(self, rows: Ints, lengths: Ints) -> Ints:
        """The free tokens of rows that have these lengths, padded: [rows, longest]."""
        rows, tokens = rows.copy(), np.zeros((lengths.max(), len(rows)), np.int64)
        for index in reversed(range(len(tokens))):
            past, begun = self._past[index], lengths > index
            tokens[index] = past.tokens.take(rows, mode="clip")
            np.copyto(rows, past.parents.take(rows, mode="clip"), where=begun)
        return tokens.T

    def _best_candidates(self, log_probs: Floats, ids: Ints) -> tuple[Floats, Ints, Ints]:
        """Merge each sentence's rows: the sums, parents and tokens of its best 2 x beam."""
        if not np.isfinite(log_probs).all():
            raise SampanError(
                "The model's scores are not finite. In fp16 that is an overflow: use "
                "--precision fp32. In other precisions, its weights are damaged."
            )
        if not self._past:  # text never translates to nothing
            log_probs = np.where(ids == self._end, np.float32(-np.inf), log_probs)
        (rows, k), count, width = ids.shape, len(self._active), self.rows.ranks.max() + 1
        # Sorting integers is several times as fast as a stable argsort. Floats of one sign order
        # as their bits do, so a key is the bits of -sum, and then the candidate's index.
        costs = np.float32(0) - (self._sums.repeat(k) + log_probs.ravel())
        keys = costs.view(np.int32).astype(np.int64) << 32 | np.arange(rows * k)
        if rows < count * width:
            grid = np.full((count * width, k), _EMPTY_KEY)
            grid[self._places * width + self.rows.ranks] = keys.reshape(rows, k)
            keys = grid
        keys = keys.reshape(count, -1)
        keys.sort()
        best = keys[:, : 2 * self._options.beam_size].copy()
        indices, costs = best & 0xFFFFFFFF, (best >> 32).astype(np.int32).view(np.float32)
        return np.float32(0) - costs, indices // k, ids.take(indices)

    def _finish(self, ending: Bools, sums: Floats, parents: Ints, tokens: Ints) -> None:
        """Record the candidates that end here, if they are among their sentence's first beam."""
        if not ending.any():
            return
        chosen = places, _ = ending[:, : self._options.beam_size].nonzero()
        sentences, own = self._active[places], sums[chosen]
        scores = own / (self.rows.position + 1) ** self._options.length_penalty
        lengths = np.full(len(places), len(self._past) + 1)
        self._finished.append(
            _Finished(sentences, parents[chosen], tokens[chosen], scores, lengths)
        )
        np.add.at(self._finished_counts, sentences, 1)

        better = scores > self._best_scores[sentences]
        better[1:] &= (
            places[1:] != places[:-1]
        )  # all have one length, so a sentence's first is best
        self._best_scores[sentences[better]] = scores[better]
        self._best_sums[sentences[better]] = own[better]
