"""The scheduler: search requests in, futures out.

Submissions go into lanes by their size, and each lane has workers of its own. So a short one waits
neither for a long one's queue nor for its running batch, which instead gives way between steps.
Within a lane callers take turns, and a worker takes whatever is waiting into one batch.
"""

import atexit
import logging
import math
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, cycle, islice, pairwise, starmap
from threading import Condition, Thread
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import batches, sentence_limit
from sampan.infer.engine.memory import Backoff, MemoryBudget
from sampan.infer.engine.search import Framing, Hypothesis, Search
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks, in_each_child
from sampan.infer.options import SearchOptions

log = logging.getLogger(__name__)

CLOSED = "This translator is closed. Open a new one."
_NO_MEMORY = (
    "Memory ran out on a single sentence. Lower --threads or --beam-size, or use a smaller model."
)

_LANE_TOKENS = (256, 2048, math.inf)  # the most source tokens of a submission in each lane
_LANE_PORTIONS = (0.1, 0.15, 0.75)  # of a GPU's memory, since all lanes may hold batches at once
_LONGEST_PAUSE = 3  # of a batch that gives way, against the time that it has just run
_ASSUMED_WORKERS = 4  # for a repeatable caller, so that their number changes no result


class Request(NamedTuple):
    """One sentence to search. Requests of different directions may share a batch."""

    source: tuple[int, ...]  # with its language and end tokens
    cap: int  # the most freely chosen tokens
    framing: Framing
    avoid_repeats: bool = False


@dataclass(eq=False)
class Caller:
    """A source of submissions, which are searched in order."""

    is_repeatable: bool = False  # its batches depend on its requests alone, and are never shared


@dataclass
class _Submission:
    """The requests of one `submit`, and their results so far."""

    requests: Sequence[Request]
    options: SearchOptions
    future: Future[list[Hypothesis]] = field(default_factory=Future)
    found: dict[int, Hypothesis] = field(default_factory=dict)  # by the request's index

    def add(self, indices: Sequence[int], found: Sequence[Hypothesis]) -> None:
        self.found.update(zip(indices, found, strict=True))
        if len(self.found) == len(self.requests):
            with suppress(InvalidStateError):  # it was cancelled, or another batch has failed
                self.future.set_result([self.found[index] for index in range(len(self.found))])

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class _Part(NamedTuple):
    """One submission's part of a batch, longest first."""

    submission: _Submission
    indices: Sequence[int]
    kind: Hashable  # only parts of one kind can be searched together

    @property
    def requests(self) -> list[Request]:
        return [self.submission.requests[index] for index in self.indices]

    @property
    def longest(self) -> Request:
        return self.submission.requests[self.indices[0]]

    @property
    def is_wanted(self) -> bool:
        submission = self.submission
        return not submission.future.done() and self.indices[0] not in submission.found


@dataclass(eq=False)
class _Lane:
    """The waiting parts of submissions of like size, and the workers for them."""

    portion: float  # of a GPU's memory
    idle: list[int]  # for each worker without a thread, the index of its back end
    waiting: dict[Caller, deque[_Part]] = field(default_factory=dict)  # in the order of their turns
    taken: list[_Part] = field(default_factory=list)  # the parts of batches that have begun
    running: int = 0  # batches, without those that have given way


class Scheduler:
    """Sorts requests into batches, and searches them on worker threads.

    The workers are dealt among the back ends, one for each device, and each takes whole batches.
    A worker's thread lasts only while there is work.
    """

    def __init__(
        self,
        backends: Sequence[Backend],
        workers: int,
        batch_tokens: int,
        memory: MemoryBudget | None = None,
    ) -> None:
        self.backends, self._batch_tokens, self._memory = list(backends), batch_tokens, memory
        self._workers, self._backoff = workers, Backoff()
        self._limits: dict[tuple[int, int, int, float], int] = {}  # of `_max_sentences`
        self._is_closed = self._is_abandoned = False
        self._reset()
        _schedulers.add(self)

    def submit(
        self,
        requests: Sequence[Request],
        options: SearchOptions,
        caller: Caller | None = None,
        urgent: bool = False,
    ) -> Future[list[Hypothesis]]:
        """Queue the requests, before the caller's others if `urgent`. The future can cancel."""
        submission, caller = _Submission(requests, options), caller or Caller()
        workers = _ASSUMED_WORKERS if caller.is_repeatable else self._workers
        tokens = sum(len(request.source) for request in requests)
        lane = self._lanes[bisect_left(_LANE_TOKENS, tokens)]
        parts = list(self._parts(submission, workers, lane))
        with self._changed:
            if self._is_closed:
                raise SampanError(CLOSED)
            if parts:
                queue = lane.waiting.setdefault(caller, deque())
                queue.extendleft(reversed(parts)) if urgent else queue.extend(parts)
                for _ in parts[: len(lane.idle)]:
                    Thread(target=self._work, args=[lane], name="sampan", daemon=True).start()
        if not parts:
            submission.add([], [])
        return submission.future

    def close(self) -> None:
        """Fail the queued batches, wait for the running ones, and let go of the back ends."""
        self._stop()
        with delaying_forks(), self._changed:
            while self.backends:
                self.backends.pop().release_memory()

    def _reset(self) -> None:
        """Begin with no work and no threads, as a forked child must too."""
        devices = list(islice(cycle(range(len(self.backends))), self._workers))
        self._lanes = [_Lane(portion, devices[::-1]) for portion in _LANE_PORTIONS]
        self._changed = Condition()

    def _stop(self, abandon: bool = False) -> None:
        with self._changed:
            self._is_closed, self._is_abandoned = True, abandon
            for lane in self._lanes:
                while lane.waiting:
                    for part in lane.waiting.popitem()[1]:
                        part.submission.fail(SampanError(CLOSED))
            self._changed.wait_for(
                lambda: (
                    not self.backends
                    or all(len(lane.idle) == self._workers for lane in self._lanes)
                )
            )

    def _parts(self, submission: _Submission, workers: int, lane: _Lane) -> Iterator[_Part]:
        """Cut a submission into parts that each fit a batch."""
        requests, options = submission.requests, submission.options
        search = options.beam_size, options.length_penalty, options.n_best, options.prune
        kinds = defaultdict(list)  # the rows of a batch are forced, or not, at the same steps
        for index, (_, _, (start, end, forced), avoid_repeats) in enumerate(requests):
            kinds[start, end, len(forced), avoid_repeats].append(index)
        for kind, indices in kinds.items():
            own = [requests[index] for index in indices]
            lengths = [len(request.source) for request in own]

            def limit(longest: int, own: list[Request] = own) -> int:
                return self._max_sentences(own[longest], options.beam_size, lane)

            for batch in batches(lengths, self._batch_tokens, limit, workers):
                yield _Part(submission, [indices[place] for place in batch], (kind, search))

    def _max_sentences(self, longest: Request, beam_size: int, lane: _Lane) -> int:
        """The most sentences in a batch with this longest one."""
        length, steps = len(longest.source), len(longest.framing.forced) + longest.cap
        if (key := (length, steps, beam_size, lane.portion)) not in self._limits:
            tokens = self._batch_tokens
            if self._memory:
                limit = self._memory.max_sentences(length, steps, beam_size, tokens, lane.portion)
            else:
                limit = sentence_limit(tokens)
            self._limits[key] = min(limit, tokens // length)
        return self._limits[key]

    def _work(self, lane: _Lane) -> None:
        with self._changed:  # claimed here, since Ctrl-C may interrupt the thread that starts this
            if not lane.idle:
                return
            device = lane.idle.pop()
        while True:
            with delaying_forks(), self._changed:
                if not (batch := self._take(lane)):
                    lane.idle.append(device)
                    self._changed.notify_all()
                    return
                lane.running += 1
            self._run(batch, lane, self.backends[device])
            with self._changed:
                lane.running -= 1
                self._changed.notify_all()

    def _take(self, lane: _Lane) -> list[_Part]:
        """The next part of the caller whose turn it is, and those of others that fit beside it."""
        lane.taken = [part for part in lane.taken if part.is_wanted]
        # With more than its share, one worker's batch would grow as the others' shrank.
        share = math.ceil((len(lane.taken) + len(lane.waiting)) / self._workers)
        batch: list[_Part] = []
        for caller, queue in list(lane.waiting.items()):
            while queue and not queue[0].is_wanted:
                queue.popleft()
            if queue and batch and (caller.is_repeatable or not self._fits(batch, queue[0], lane)):
                continue
            del lane.waiting[caller]
            if queue:
                batch.append(queue.popleft())
                if queue:
                    lane.waiting[caller] = queue
                if caller.is_repeatable or len(batch) == share:
                    break
        lane.taken += batch
        return batch

    def _fits(self, begun: Sequence[_Part], added: _Part, lane: _Lane) -> bool:
        batch = [*begun, added]
        longest = max((part.longest for part in batch), key=lambda request: len(request.source))
        limit = self._max_sentences(longest, added.submission.options.beam_size, lane)
        return batch[0].kind == added.kind and sum(len(p.indices) for p in batch) <= limit

    def _run(self, batch: Sequence[_Part], lane: _Lane, backend: Backend) -> None:
        """Search a batch, in halves if it does not fit in memory or fails for several callers."""
        count = sum(len(part.indices) for part in batch)
        tokens = count * max(len(part.longest.source) for part in batch)
        if count == 1 or tokens <= self._backoff.most_tokens:
            try:
                self._search(batch, lane, backend)
                self._backoff.succeed()
                return
            except MemoryError:
                failure: BaseException = MemoryError()  # with no traceback to hold the batch
            except BaseException as error:
                failure = error
            if isinstance(failure, MemoryError) and count > 1:
                self._backoff.fail(tokens)
                with delaying_forks():
                    backend.release_memory()
                log.warning(
                    f"Memory ran out on a batch of {tokens:,} tokens. Going on with halves."
                )
            elif len(batch) == 1:
                is_memory = isinstance(failure, MemoryError)
                batch[0].submission.fail(SampanError(_NO_MEMORY) if is_memory else failure)
                return
        for half in _halves(batch):
            if wanted := [part for part in half if part.is_wanted]:
                self._run(wanted, lane, backend)

    def _search(self, batch: Sequence[_Part], lane: _Lane, backend: Backend) -> None:
        """Give each part its results as soon as its own sentences have finished."""
        requests = [request for part in batch for request in part.requests]
        sources, caps, framings, avoid_repeats = zip(*requests, strict=True)
        framing = framings[0]._replace(forced=np.array([own.forced for own in framings]).T)
        bounds = accumulate((len(part.indices) for part in batch), initial=0)
        owed = dict(zip(starmap(range, pairwise(bounds)), batch, strict=True))
        options, resumed = batch[0].submission.options, time.monotonic()
        with delaying_forks():
            search = Search(backend, sources, caps, framing, options, avoid_repeats[0])
        while owed:
            resumed = self._give_way(lane, _LONGEST_PAUSE * (time.monotonic() - resumed))
            if self._is_abandoned:
                for part in batch:
                    part.submission.fail(SampanError(CLOSED))
                return
            with delaying_forks():
                search.step()
                active = set(search.active.tolist())
                for sentences, part in list(owed.items()):
                    if part.submission.future.done():
                        search.abandon(sentences)
                    elif active.isdisjoint(sentences):
                        part.submission.add(part.indices, search.best(sentences))
                    else:
                        continue
                    del owed[sentences]

    def _give_way(self, lane: _Lane, seconds: float) -> float:
        """Pause while this lane and shorter ones fill the workers. Return the time at the end."""
        lanes = self._lanes[: self._lanes.index(lane) + 1]
        with self._changed:
            lane.running -= 1
            self._changed.wait_for(
                lambda: sum(own.running for own in lanes) < self._workers, seconds
            )
            lane.running += 1
        return time.monotonic()


def _halves(batch: Sequence[_Part]) -> list[Sequence[_Part]]:
    if len(batch) > 1:
        return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    (part,), half = batch, len(batch[0].indices) // 2
    return [[part._replace(indices=own)] for own in (part.indices[:half], part.indices[half:])]


_schedulers: WeakSet[Scheduler] = WeakSet()


@atexit.register
def _abandon_all() -> None:
    """Python would stop a daemon thread inside onnxruntime, which aborts the process."""
    for scheduler in list(_schedulers):
        scheduler._stop(abandon=True)


@in_each_child
def _reset_all() -> None:
    for scheduler in _schedulers:
        scheduler._reset()
