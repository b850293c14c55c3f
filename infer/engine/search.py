"""Batched beam search, by the rule of transformers' `generate(early_stopping=True)`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import Attention, Backend, Floats, Ints, Prediction, Rows
from sampan.infer.engine.pruning import Pruner
from sampan.infer.errors import SampanError
from sampan.infer.options import SearchOptions

# The logit of a token that may never be written. It is finite, and fits fp16.
BANNED = -30000.0
# When a loop is retried, a token loses this for each time that it already followed the last one.
_REPEAT_PENALTY = 2.0
MOST_SPARE_CANDIDATES = 8  # of a row, beyond the beam, for that retry
UNWRITABLE_LOG_PROB = -30.0  # of a token in a given translation that the model can never write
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
    attention: Attention | None = None  # [tokens, source], if the network gives it


def beam_search(
    backend: Backend,
    sources: Sequence[Sequence[int]],
    caps: Sequence[int],
    framing: Framing,
    options: SearchOptions,
    avoid_repeats: bool = False,
) -> list[Hypothesis]:
    """Find the best translation of each source, in at most its cap of freely chosen tokens."""
    search = Search(backend, sources, caps, framing, options, avoid_repeats)
    while len(search.active):
        search.step()
    return search.best(range(len(sources)))


def require_finite(log_probs: Floats) -> None:
    """Stop at a step whose scores are infinite or NaN."""
    if not np.isfinite(log_probs).all():
        raise SampanError.format(
            "The model's scores are not finite. In fp16 that is an overflow: use "
            "{precision:fp32}. In other precisions, its weights are damaged."
        )


class _Finished(NamedTuple):
    """Finished hypotheses."""

    sentences: Ints
    parents: Ints  # their rows in their last step
    tokens: Ints  # their last
    scores: Floats
    lengths: Ints  # in free tokens, with the last


class Search:
    """The search of one batch, a step at a time: its live hypotheses, and the finished ones.

    Given `targets`, it finds those and no others, which scores them.
    """

    def __init__(
        self,
        backend: Backend,
        sources: Sequence[Sequence[int]],
        caps: Sequence[int],
        framing: Framing,
        options: SearchOptions,
        avoid_repeats: bool = False,
        targets: Sequence[Sequence[int]] = (),
    ) -> None:
        self._targets = _padded(targets, framing.end) if targets else None  # [sentences, longest]
        if targets:
            options = replace(options, beam_size=1, n_best=None)
        count, beam_size = len(caps), options.beam_size
        self._decoder = backend.encode(sources, beam_size)
        self._source_lengths = list(map(len, sources))
        self._caps, self._framing, self._options = np.array(caps), framing, options
        prunes = options.prune and not options.n_best and beam_size > 1
        self._pruner = Pruner(count, options) if prunes else None
        self._avoid_repeats = avoid_repeats
        # A row has one end token at most, so one spare candidate keeps the beam full.
        spare = MOST_SPARE_CANDIDATES if avoid_repeats else 1
        self._k = min(beam_size + spare, backend.vocabulary_size)

        self.active = everyone = np.arange(count)  # the sentences that still have rows
        self._places = everyone  # [rows] the index of each one's sentence in `active`
        self._rows = Rows.single(np.full(count, framing.start), 0)
        self._sums = np.zeros(count, np.float32)  # [rows]
        self._past: list[Rows] = []  # after each free token; their parents spell out a hypothesis
        self._attention: list[Attention] = []  # of the rows that chose each free token

        self._finished: list[_Finished] = []
        self._finished_counts = np.zeros(count, np.int64)  # [sentences]
        self._best_scores = np.full(count, -np.inf)  # of those that have finished

    def step(self) -> None:
        """Extend every hypothesis by a token."""
        rows, forced = self._rows, self._framing.forced
        if rows.position < len(forced):
            self._decoder.step(rows, 1)
            tokens = np.full_like(rows.tokens, forced[rows.position])
            self._rows = rows._replace(tokens=tokens, position=rows.position + 1)
            return
        log_probs, ids, attention = self._predict()
        if attention is not None:
            self._attention.append(attention)
        if self._avoid_repeats:
            log_probs = log_probs - np.float32(_REPEAT_PENALTY) * self._repeats(ids)
        (self._advance if self._options.beam_size > 1 else self._advance_greedily)(log_probs, ids)
        self._past.append(self._rows)

    def abandon(self, sentences: range) -> None:
        """End these sentences at the next step."""
        self._caps[sentences] = 1

    def best(self, sentences: range) -> list[Hypothesis]:
        """The best hypothesis of each of these finished sentences, with any runners-up."""
        found = _Finished(*map(np.concatenate, zip(*self._finished, strict=True)))
        self._finished = [found]
        order = np.lexsort((-found.scores, found.sentences))  # of equals, the earlier
        owners = found.sentences[order]
        wanted = (owners >= sentences.start) & (owners < sentences.stop)
        ranks = np.arange(len(order)) - owners.searchsorted(owners)
        chosen = order[wanted & (ranks < (self._options.n_best or 1))]
        kept = _Finished._make(part[chosen] for part in found)

        ranked: list[list[Hypothesis]] = [[] for _ in sentences]
        lineages = self._lineages(kept.parents, kept.lengths - 1)
        histories, attention = self._histories(lineages).tolist(), self._attention_along(lineages)
        parts = (part.tolist() for part in (kept.sentences, kept.tokens, kept.scores, kept.lengths))
        for history, weights, sentence, last, score, length in zip(
            histories, attention, *parts, strict=True
        ):
            capped = last != self._framing.end
            history[length - 1 :] = [last] if capped else []
            if weights is not None:
                weights = weights[: len(history), : self._source_lengths[sentence]].copy()
            ranked[sentence - sentences.start].append(
                Hypothesis(history, score, capped, attention=weights)
            )
        return [best._replace(runners_up=tuple(rest)) if rest else best for best, *rest in ranked]

    def _predict(self) -> Prediction:
        """The candidates for each row's next free token."""
        rows = self._rows
        if self._targets is None:
            log_probs, ids, attention = self._decoder.step(rows, self._k)
            require_finite(log_probs)
            if not self._past:  # text never translates to nothing
                log_probs = np.where(ids == self._framing.end, np.float32(-np.inf), log_probs)
        else:
            tokens = self._targets[rows.sentences, len(self._past)]
            log_probs, ids, attention = self._decoder.force(rows, tokens)
            require_finite(log_probs)
            log_probs = np.where(log_probs < BANNED / 2, UNWRITABLE_LOG_PROB, log_probs)
        return Prediction(log_probs, ids, attention)

    def _advance(self, log_probs: Floats, ids: Ints) -> None:
        """Extend the rows by their candidates, and keep the best of each sentence."""
        beam_size, active, pruner = self._options.beam_size, self.active, self._pruner
        sums, parents, tokens = self._best_candidates(log_probs, ids)  # [active, candidates]
        caps, position = self._caps[active], self._rows.position + 1

        ends = tokens == self._framing.end
        ends[caps <= len(self._past) + 1] = True
        viable = sums > BANNED / 2
        if pruner:
            viable &= pruner.is_close(sums, ends)
        ending = (viable & ends)[:, :beam_size].nonzero()
        self._finish(active[ending[0]], sums[ending], parents[ending], tokens[ending])

        goes_on = viable & ~ends
        if self._finished:
            goes_on[self._finished_counts[active] >= beam_size] = False
            if pruner:
                longest = caps + len(self._framing.forced)
                goes_on &= pruner.can_win(sums, self._best_scores[active], position, longest)
        chosen = goes_on.ravel().nonzero()[0]
        places = chosen // goes_on.shape[1]
        in_beam = np.ones(len(chosen), bool)
        in_beam[beam_size:] = places[beam_size:] != places[:-beam_size]
        chosen, places = chosen[in_beam], places[in_beam]
        if pruner:
            new = parents.take(chosen), tokens.take(chosen), sums.take(chosen)
            is_kept = pruner.merge(places, *new, position)
            chosen, places = chosen[is_kept], places[is_kept]

        counts = np.bincount(places)
        ranks = np.arange(len(places)) - (counts.cumsum() - counts)[places]
        self._rows = Rows(
            tokens.take(chosen), parents.take(chosen), active[places], ranks, position
        )
        self._sums = sums.take(chosen)
        self.active, self._places = active[counts.nonzero()], (counts > 0).cumsum()[places] - 1

    def _advance_greedily(self, log_probs: Floats, ids: Ints) -> None:
        """Extend each sentence's one row by its best candidate."""
        rows, best = np.arange(len(ids)), log_probs.argmax(axis=1)
        sums, tokens = self._sums + log_probs[rows, best], ids[rows, best]
        ends = (tokens == self._framing.end) | (self._caps[self.active] <= len(self._past) + 1)
        self._finish(self.active[ends], sums[ends], rows[ends], tokens[ends])

        rows = rows[~ends]
        self._sums, self.active = sums[rows], self.active[rows]
        self._rows = Rows(tokens[rows], rows, self.active, 0 * rows, self._rows.position + 1)

    def _best_candidates(self, log_probs: Floats, ids: Ints) -> tuple[Floats, Ints, Ints]:
        """Merge each sentence's rows: the sums, parents and tokens of its best 2 x beam."""
        (rows, k), count, width = ids.shape, len(self.active), self._rows.ranks.max() + 1
        # Sorting integers is several times as fast as a stable argsort. Floats of one sign order
        # as their bits do, so a key is the bits of -sum, and then the candidate's index.
        costs = np.float32(0) - (self._sums.repeat(k) + log_probs.ravel())
        keys = costs.view(np.int32).astype(np.int64) << 32 | np.arange(rows * k)
        if rows < count * width:
            grid = np.full((count * width, k), _EMPTY_KEY)
            grid[self._places * width + self._rows.ranks] = keys.reshape(rows, k)
            keys = grid
        keys = keys.reshape(count, -1)
        keys.sort()
        best = keys[:, : 2 * self._options.beam_size].copy()
        indices, costs = best & 0xFFFFFFFF, (best >> 32).astype(np.int32).view(np.float32)
        return np.float32(0) - costs, indices // k, ids.take(indices)

    def _finish(self, sentences: Ints, sums: Floats, parents: Ints, tokens: Ints) -> None:
        """Record the hypotheses that end with these tokens."""
        if not len(sentences):
            return
        scores = sums / (self._rows.position + 1) ** self._options.length_penalty
        lengths = np.full(len(sentences), len(self._past) + 1)
        self._finished.append(_Finished(sentences, parents, tokens, scores, lengths))
        np.add.at(self._finished_counts, sentences, 1)
        np.maximum.at(self._best_scores, sentences, scores)

    def _repeats(self, ids: Ints) -> Floats:
        """How often each candidate has followed its row's last token before: [rows, k]."""
        rows = np.arange(len(ids))
        history = self._histories(self._lineages(rows, np.full_like(rows, len(self._past))))
        after_last = (history[:, :-1] == history[:, -1:])[:, :, None]
        counts: Floats = (after_last & (history[:, 1:, None] == ids[:, None])).sum(1, np.float32)
        return counts

    def _lineages(self, rows: Ints, lengths: Ints) -> Ints:
        """The rows that these descend from, after 0, 1, ... free tokens: [longest + 1, rows].

        Each row has its length in free tokens, past which its lineage is padding.
        """
        lineages = np.tile(rows, (lengths.max() + 1, 1))
        for index in reversed(range(len(lineages) - 1)):
            parents = self._past[index].parents.take(lineages[index + 1], mode="clip")
            np.copyto(lineages[index], parents, where=lengths > index)
        return lineages

    def _histories(self, lineages: Ints) -> Ints:
        """The free tokens along some lineages: [rows, longest]."""
        tokens = np.empty_like(lineages[1:])
        for index, rows in enumerate(lineages[1:]):
            tokens[index] = self._past[index].tokens.take(rows, mode="clip")
        return tokens.T

    def _attention_along(self, lineages: Ints) -> Sequence[Attention | None]:
        """For each lineage, the attention of each of its rows: [longest + 1, source]."""
        if not self._attention:
            return [None] * lineages.shape[1]
        steps = zip(self._attention, lineages, strict=False)
        return list(np.stack([step.take(rows, axis=0, mode="clip") for step, rows in steps], 1))


def _padded(targets: Sequence[Sequence[int]], end: int) -> Ints:
    """The targets as a table, each with at least one end token."""
    table = np.full((len(targets), max(map(len, targets)) + 1), end)
    for row, target in zip(table, targets, strict=True):
        row[: len(target)] = target
    return table
