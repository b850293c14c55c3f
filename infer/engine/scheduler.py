"""The scheduler: search requests in, futures out."""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from queue import SimpleQueue
from threading import Lock
from typing import NamedTuple

import numpy as np

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import batches, sentence_limit
from sampan.infer.engine.memory import MemoryBudget
from sampan.infer.engine.search import Framing, Hypothesis, Search
from sampan.infer.errors import SampanError
from sampan.infer.options import SearchOptions

log = logging.getLogger(__name__)

CLOSED = "This translator is closed. Open a new one."

_MOST_PATIENCE = 256
_ASSUMED_WORKERS = 4  # whatever their number, which therefore changes no result


class Request(NamedTuple):
    """One sentence to search. Requests of different directions may share a batch."""

    source: tuple[int, ...]  # with its language and end tokens
    cap: int  # the most freely chosen tokens
    framing: Framing
    avoid_repeats: bool = False


@dataclass
class _Submission:
    """The requests of one `submit`, and their results so far."""

    requests: Sequence[Request]
    options: SearchOptions
    future: Future[list[Hypothesis]] = field(default_factory=Future)
    found: dict[int, Hypothesis] = field(default_factory=dict)  # by the request's index

    def end(self, error: BaseException | None = None) -> None:
        with suppress(InvalidStateError):  # cancelled, or ended by another of its batches
            if error:
                self.future.set_exception(error)
            else:
                self.future.set_result([self.found[index] for index in range(len(self.found))])


@dataclass
class _Backoff:
    """A bound on batches, which falls when memory runs out and rises while it does not."""

    most_tokens: float = math.inf
    patience: int = 4  # successes before the bound doubles; each failure doubles this
    successes: int = 0

    def fail(self, tokens: int) -> None:
        self.most_tokens = min(self.most_tokens, tokens * 3 // 4)
        self.patience, self.successes = min(2 * self.patience, _MOST_PATIENCE), 0

    def succeed(self) -> None:
        self.successes += 1
        if self.successes % self.patience == 0:
            self.most_tokens *= 2.0


class Scheduler:
    """Sorts requests into batches, and searches them on worker threads.

    The workers are dealt among the back ends, one for each device, and each takes whole batches.
    """

    def __init__(
        self,
        backends: Sequence[Backend],
        workers: int,
        batch_tokens: int,
        memory: MemoryBudget | None = None,
    ) -> None:
        self.backends, self._batch_tokens, self._memory = list(backends), batch_tokens, memory
        self._idle: SimpleQueue[int] = SimpleQueue()  # for each idle worker, its back end's index
        for index in islice(cycle(range(len(backends))), workers):
            self._idle.put(index)
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="sampan")
        self._queue: deque[tuple[_Submission, list[int]]] = deque()
        self._lock, self._closed = Lock(), False
        self._backoff = _Backoff()

    def submit(
        self, requests: Sequence[Request], options: SearchOptions, urgent: bool = False
    ) -> Future[list[Hypothesis]]:
        """Queue the requests, first if `urgent`. Cancelling the future stops their searches."""
        submission = _Submission(requests, options)
        planned = [(submission, batch) for batch in self._batches(requests, options.beam_size)]
        with self._lock:
            if self._closed:
                raise SampanError(CLOSED)
            (self._queue.extendleft if urgent else self._queue.extend)(planned)
            for _ in planned:
                self._pool.submit(self._run_next)
        if not planned:
            submission.end()
        return submission.future

    def close(self) -> None:
        """Wait for the running batches, fail the queued ones, and let go of the back ends."""
        with self._lock:
            self._closed = True
        self._pool.shutdown(cancel_futures=True)
        with self._lock:
            while self._queue:
                self._queue.pop()[0].end(SampanError(CLOSED))
            while self.backends:
                self.backends.pop().release_memory()

    def _batches(self, requests: Sequence[Request], beam_size: int) -> Iterator[list[int]]:
        alike = defaultdict(list)  # the rows of a batch are forced, or not, at the same steps
        for index, (_, _, (start, end, forced), avoid_repeats) in enumerate(requests):
            alike[start, end, len(forced), avoid_repeats].append(index)
        for indices in alike.values():
            lengths = [len(requests[index].source) for index in indices]
            limit = partial(self._max_sentences, [requests[index] for index in indices], beam_size)
            for batch in batches(lengths, self._batch_tokens, limit, _ASSUMED_WORKERS):
                yield [indices[place] for place in batch]

    def _max_sentences(self, requests: Sequence[Request], beam_size: int, longest: int) -> int:
        """The most sentences in a batch whose longest is the request at this index."""
        if not self._memory:
            return sentence_limit(self._batch_tokens)
        source, cap, framing, _ = requests[longest]
        steps = len(framing.forced) + cap
        return self._memory.max_sentences(len(source), steps, beam_size, self._batch_tokens)

    def _run_next(self) -> None:
        submission, batch = self._queue.popleft()
        if submission.future.done():
            return
        device = self._idle.get()
        try:
            requests = [submission.requests[index] for index in batch]
            found = self._search(self.backends[device], requests, submission)
            submission.found.update(zip(batch, found, strict=True))
            if len(submission.found) == len(submission.requests):
                submission.end()
        except BaseException as error:
            submission.end(error)
        finally:
            self._idle.put(device)

    def _search(
        self, backend: Backend, requests: Sequence[Request], submission: _Submission
    ) -> list[Hypothesis]:
        """Search one batch, in halves if it does not fit in memory."""
        sources, caps, framings, avoid_repeats = zip(*requests, strict=True)
        tokens, half = len(sources) * len(sources[0]), len(sources) // 2
        if tokens <= self._backoff.most_tokens or not half:
            framing = framings[0]._replace(forced=np.array([own.forced for own in framings]).T)
            try:
                search = Search(
                    backend, sources, caps, framing, submission.options, avoid_repeats[0]
                )
                while len(search.active):
                    if submission.future.done():
                        raise CancelledError
                    search.step()
                self._backoff.succeed()
                return search.best(range(len(sources)))
            except MemoryError as error:
                if not half:
                    raise SampanError(
                        "Memory ran out on a single sentence. Lower --threads or --beam-size, "
                        "or use a smaller model."
                    ) from error
            # Outside the handler, whose traceback holds the failed batch's state.
            search = None
            self._backoff.fail(tokens)
            backend.release_memory()
            log.warning(f"Memory ran out on a batch of {tokens:,} tokens. Going on with halves.")
        halves = requests[:half], requests[half:]
        return [best for part in halves for best in self._search(backend, part, submission)]
