"""The scheduler: search requests in, futures out.

Submissions go into lanes by their size, and each lane has workers of its own. So a short one waits
neither for a long one's queue nor for its running batch, which instead gives way between steps.
"""

import atexit
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import accumulate, cycle, islice, pairwise, starmap
from threading import Condition, Thread
from weakref import WeakSet

import numpy as np

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.lanes import LANE_SIZES, Lane, parts_of
from sampan.infer.engine.memory import Backoff, MemoryBudget
from sampan.infer.engine.requests import Caller, Part, Request, Submission
from sampan.infer.engine.search import Hypothesis, Search
from sampan.infer.errors import Message, SampanError
from sampan.infer.forks import delaying_forks, in_each_child
from sampan.infer.options import SearchOptions

log = logging.getLogger(__name__)

CLOSED = "This translator is closed. Open a new one."
_NO_MEMORY = Message(
    "Memory ran out on a single sentence. Lower {threads} or {beam_size}, or use a smaller model."
)

_LONGEST_PAUSE = 3  # of a batch that gives way, against the time that it has just run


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
        is_batch_invariant: bool = False,
    ) -> None:
        """If `is_batch_invariant`, no bit of a result depends on the rest of its batch."""
        self._is_batch_invariant = is_batch_invariant
        self.backends, self._batch_tokens, self._memory = list(backends), batch_tokens, memory
        self._workers, self._backoff = workers, Backoff()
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
        submission, caller = Submission(requests, options), caller or Caller()
        tokens = caller.backlog + sum(len(request.source) for request in requests)
        lane = next(lane for lane in self._lanes if tokens <= lane.size.most_tokens)
        parts = list(parts_of(submission))
        with self._changed:
            if self._is_closed:
                raise SampanError(CLOSED)
            if parts:
                lane.add(parts, caller, urgent)
                for _ in requests[: len(lane.idle)]:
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
        settings = devices, self._batch_tokens, self._memory, self._is_batch_invariant
        self._lanes = [Lane(size, *settings) for size in LANE_SIZES]
        self._changed = Condition()

    def _stop(self, abandon: bool = False) -> None:
        with self._changed:
            self._is_closed, self._is_abandoned = True, abandon
            for lane in self._lanes:
                for part in lane.drain():
                    part.submission.fail(SampanError(CLOSED))
            self._changed.wait_for(
                lambda: not self.backends or not any(lane.has_threads for lane in self._lanes)
            )

    def _work(self, lane: Lane) -> None:
        with self._changed:  # claimed here, since Ctrl-C may interrupt the thread that starts this
            if not lane.idle:
                return
            device = lane.idle.pop()
        while True:
            with delaying_forks(), self._changed:
                if not (batch := lane.take()):
                    lane.idle.append(device)
                    self._changed.notify_all()
                    return
                lane.running += 1
            self._run(batch, lane, self.backends[device])
            with self._changed:
                lane.running -= 1
                self._changed.notify_all()

    def _run(self, batch: Sequence[Part], lane: Lane, backend: Backend) -> None:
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

    def _search(self, batch: Sequence[Part], lane: Lane, backend: Backend) -> None:
        """Give each part its results as soon as its own sentences have finished."""
        requests = [request for part in batch for request in part.requests]
        sources, caps, framings, avoid_repeats, targets = zip(*requests, strict=True)
        given = () if targets[0] is None else targets
        framing = framings[0]._replace(forced=np.array([each.forced for each in framings]).T)
        bounds = accumulate((len(part.indices) for part in batch), initial=0)
        owed = dict(zip(starmap(range, pairwise(bounds)), batch, strict=True))
        options, resumed = batch[0].submission.options, time.monotonic()
        with delaying_forks():
            search = Search(backend, sources, caps, framing, options, avoid_repeats[0], given)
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

    def _give_way(self, lane: Lane, seconds: float) -> float:
        """Pause while this lane and shorter ones fill the workers. Return the time at the end."""
        lanes = self._lanes[: self._lanes.index(lane) + 1]
        with self._changed:
            lane.running -= 1
            self._changed.wait_for(
                lambda: sum(other.running for other in lanes) < self._workers, seconds
            )
            lane.running += 1
        return time.monotonic()


def _halves(batch: Sequence[Part]) -> list[Sequence[Part]]:
    if len(batch) > 1:
        return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    (part,) = batch
    return [[half] for half in part.split(len(part.indices) // 2)]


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
