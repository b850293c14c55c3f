"""Lanes: the queues in which submissions of like size wait, and the batches made from them.

Within a lane callers take turns, and a worker takes whatever is waiting into one batch.
"""

import math
import time
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from sampan.infer.engine.batching import sentence_limit, worker_share
from sampan.infer.engine.memory import MemoryBudget
from sampan.infer.engine.requests import Caller, Part, Request, Submission

_ASSUMED_WORKERS = 4  # where batches must be fixed, so that the real number changes no result


class LaneSize(NamedTuple):
    """What a lane takes, and what it may use."""

    most_tokens: float  # of a submission's sources
    portion: float  # of a GPU's memory, since all lanes may hold batches at once


LANE_SIZES = LaneSize(256, 0.1), LaneSize(2048, 0.15), LaneSize(math.inf, 0.75)


def parts_of(submission: Submission) -> Iterator[Part]:
    """A submission's requests of each kind."""
    options, requests = submission.options, submission.requests
    search = options.beam_size, options.length_penalty, options.n_best, options.prune
    lengths = [len(request.source) for request in requests]
    kinds = defaultdict(list)  # the rows of a batch are forced, or not, at the same steps
    for index, request in enumerate(requests):
        start, end, forced = request.framing
        is_search = request.target is None
        kinds[start, end, len(forced), request.avoid_repeats, is_search].append(index)
    for kind, indices in kinds.items():
        indices.sort(key=lengths.__getitem__, reverse=True)
        tokens = sum(map(lengths.__getitem__, indices))
        yield Part(submission, indices, (kind, search), tokens, tokens)


class Lane:
    """The waiting parts of submissions, and the workers for them. Its scheduler locks it."""

    def __init__(
        self,
        size: LaneSize,
        devices: list[int],
        batch_tokens: int,
        memory: MemoryBudget | None,
        is_batch_invariant: bool,
    ) -> None:
        """`devices` has the index of each worker's back end."""
        self._is_batch_invariant = is_batch_invariant
        self.size, self._batch_tokens, self._memory = size, batch_tokens, memory
        self._workers = len(devices)
        self.idle = devices[::-1]  # those of the workers without a thread
        self.running = 0  # batches, without those that have given way
        self._waiting: dict[Caller, deque[Part]] = {}  # in the order of their turns
        self._taken: list[tuple[Part, float]] = []  # the parts that have begun, and when
        self._pace = 0.0  # tokens a second, of the part that ended last
        self._limits: dict[tuple[int, int, int], int] = {}  # of `max_sentences`

    @property
    def has_threads(self) -> bool:
        """Whether any of its workers has a thread."""
        return len(self.idle) < self._workers

    def add(self, parts: Sequence[Part], caller: Caller, urgent: bool) -> None:
        """Queue the parts, before the caller's others if `urgent`."""
        queue = self._waiting.setdefault(caller, deque())
        if urgent:
            queue.extendleft(reversed(parts))
        else:
            queue.extend(parts)

    def take(self) -> list[Part]:
        """The next batch of the caller whose turn it is, with those of others that fit in it."""
        now = time.perf_counter()
        under_way = self._tokens_under_way(now)
        # With more than its share, one worker's batch would grow as the others' shrank.
        share = math.ceil((len(self._taken) + len(self._waiting)) / self._workers)
        batch: list[Part] = []
        for caller, queue in list(self._waiting.items()):
            while queue and not queue[0].is_wanted:
                queue.popleft()
            if not queue:
                del self._waiting[caller]
                continue
            if batch and caller.is_repeatable:
                continue
            part, rest = queue[0].split(self._batch_size(queue, caller, under_way))
            if batch and not self._fits([*batch, part]):
                continue
            batch.append(part)
            queue.popleft()
            if rest.indices:
                queue.appendleft(rest)
            del self._waiting[caller]
            if queue:
                self._waiting[caller] = queue
            if caller.is_repeatable or len(batch) == share:
                break
        self._taken += [(part, now) for part in batch]
        return batch

    def drain(self) -> Iterator[Part]:
        """Remove and yield every waiting part."""
        while self._waiting:
            yield from self._waiting.popitem()[1]

    def max_sentences(self, longest: Request, beam_size: int) -> int:
        """The most sentences in a batch with this longest one."""
        length, steps = len(longest.source), len(longest.framing.forced) + longest.cap
        if (key := (length, steps, beam_size)) not in self._limits:
            tokens = self._batch_tokens
            if self._memory:
                limit = self._memory.max_sentences(*key, tokens, self.size.portion)
            else:
                limit = sentence_limit(tokens)
            self._limits[key] = min(limit, tokens // length)
        return self._limits[key]

    def _tokens_under_way(self, now: float) -> float:
        """Forget the parts that have ended, and tell from their pace what the rest have left."""
        taken, self._taken = self._taken, []
        for part, begun in taken:
            if part.is_wanted:
                self._taken.append((part, begun))
            elif now > begun:
                self._pace = part.tokens / (now - begun)
        return sum(max(0, part.tokens - self._pace * (now - begun)) for part, begun in self._taken)

    def _batch_size(self, queue: deque[Part], caller: Caller, under_way: float) -> int:
        """How many requests of a caller's first part to take now."""
        first = queue[0]
        if caller.is_repeatable and not self._is_batch_invariant:
            share = worker_share(first.tokens, 0, first.whole_tokens, _ASSUMED_WORKERS)
        else:  # while more windows wait, every batch is full
            waiting = sum(part.tokens for part in queue)
            share = worker_share(waiting, under_way, first.whole_tokens, self._workers)
        limit = self.max_sentences(first.longest, first.submission.options.beam_size)
        requests = map(first.submission.requests.__getitem__, first.indices[:limit])
        totals = list(accumulate(len(request.source) for request in requests))
        return max(1, bisect(totals, share))

    def _fits(self, batch: Sequence[Part]) -> bool:
        longest = max((part.longest for part in batch), key=lambda request: len(request.source))
        limit = self.max_sentences(longest, batch[0].submission.options.beam_size)
        sentences = sum(len(part.indices) for part in batch)
        return batch[0].kind == batch[-1].kind and sentences <= limit
