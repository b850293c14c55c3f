"""A call's steps: its windows on their way through the text pipeline and the scheduler.

The steps are one generator, so that a plain call, a stream and a coroutine can all drive them.
"""

import atexit
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from numbers import Real
from threading import Event, current_thread
from typing import Any, NamedTuple

from sampan.infer import text_threads
from sampan.infer.engine.requests import Request
from sampan.infer.engine.scheduler import CLOSED
from sampan.infer.engine.search import Hypothesis
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks, wait_for_other_threads
from sampan.infer.options import SettledOptions
from sampan.infer.results import Pair, Translation
from sampan.infer.text.marked import Text
from sampan.infer.text.pipeline import Pipeline
from sampan.infer.text.rounds import LegRequest
from sampan.infer.window import windows


class TextWork(NamedTuple):
    """A notice that the next step is work on a long text, and waits for nothing."""

    characters: int


PendingSearch = Future[list[Hypothesis]]
Submit = Callable[[list[Request], bool], PendingSearch]  # the requests, and whether they are urgent
# Each future before it is waited for, each window's results, and None after long work.
Step = Future[Any] | TextWork | list[Translation] | None
CallSteps = Generator[Step, None, None]
StepsOf = Callable[[Iterable[Sequence[Text | Pair] | None]], CallSteps]  # some windows

_exiting = Event()


class _WindowUnderWay:
    """A window's rounds, and the searches of the one that it is in: at most one for each leg."""

    def __init__(
        self, texts: Sequence[Text | Pair], pipeline: Pipeline, submits: Sequence[Submit]
    ) -> None:
        self._rounds, self._submits = pipeline.run(texts), submits
        self._characters = sum(map(len, texts))
        self._requests: list[LegRequest] | None = None  # before the first round
        self._begun_legs: set[int] = set()
        self.searches: dict[int, PendingSearch] = {}  # by leg
        self.translations: list[Translation] | None = None

    def can_advance(self, is_first: bool) -> bool:
        """Whether the round is over. A failure waits until the earlier windows are given out."""
        return self.translations is None and all(
            search.done() and (is_first or not search.exception())
            for search in self.searches.values()
        )

    def advance(self) -> CallSteps:
        """Begin the next round, or make the translations. If that is long, it is a step alone."""
        if self._characters <= text_threads.SHORT_CHARACTERS:
            self._advance()
        else:
            yield TextWork(self._characters)
            self._advance()
            yield None

    def _advance(self) -> None:
        found = {leg: iter(search.result()) for leg, search in self.searches.items()}
        self.searches = {}
        try:
            with _text_work():
                if self._requests is None:
                    self._requests = next(self._rounds)
                else:
                    hypotheses = [next(found[leg]) for leg, _ in self._requests]
                    self._requests = self._rounds.send(hypotheses)
        except StopIteration as finished:
            self.translations, self._requests = finished.value, []
        for leg, submit in enumerate(self._submits):
            if requests := [request for its_leg, request in self._requests if its_leg == leg]:
                is_retry = leg in self._begun_legs  # and must not wait for the next window
                self.searches[leg] = submit(requests, is_retry)
                self._begun_legs.add(leg)


def window_steps(
    texts: Iterable[Sequence[Text | Pair] | None],
    pipeline: Pipeline,
    submits: Sequence[Submit],
    workers: int,
) -> CallSteps:
    """Lead each window through its rounds of searches. At None, finish all that have begun.

    Any window goes on as soon as its round is over, so the legs of a route work side by side.
    """
    started, process = deque[_WindowUnderWay](), os.getpid()
    # Windows stay queued while the first is awaited. Each has batches for about four workers.
    # Neighbours often end their retries together, so one more is searched while those are checked.
    ahead = len(submits) * (1 + workers // 4) + 1

    def finish_first() -> CallSteps:
        if os.getpid() != process:  # its searches are in the parent
            raise SampanError("A stream cannot go on in a forked child. Begin one there.")
        first = started[0]
        while first.translations is None:
            searches = [search for window in started for search in window.searches.values()]
            running = [search for search in searches if not search.done()]
            if ready := [window for window in started if window.can_advance(window is first)]:
                yield from ready[0].advance()
            else:
                yield from waiting_for(_first_to_end(running))
        started.popleft()
        yield first.translations

    try:
        for window in texts:
            if window is not None:
                started.append(_WindowUnderWay(window, pipeline, submits))
                yield from started[-1].advance()
            while len(started) > (0 if window is None else ahead):
                yield from finish_first()
        while started:
            yield from finish_first()
    finally:
        for unfinished in started:
            for search in unfinished.searches.values():
                search.cancel()


def line_steps(lines: Iterable[object], options: SettledOptions, steps_of: StepsOf) -> CallSteps:
    """The steps for a caller's lines. A missing one comes back as it is."""
    missing, start = dict[int, Any](), 0
    texts = windows(_texts(lines, missing), options.batch_tokens)
    with closing(steps_of(texts)) as steps:
        for step in steps:
            if isinstance(step, list):
                for index in [index for index in missing if index < start + len(step)]:
                    step[index - start] = Translation(missing.pop(index))
                start += len(step)
            yield step


def pair_steps(
    sources: Iterable[object],
    translations: Iterable[object],
    options: SettledOptions,
    steps_of: StepsOf,
) -> CallSteps:
    """The steps for scoring a caller's translations. A missing line counts as a blank one."""
    left, right = (list(_texts(lines, {})) for lines in (sources, translations))
    if len(left) != len(right):
        raise SampanError(f"There are {len(left):,} sources, but {len(right):,} translations.")
    pairs = windows(map(Pair, map(str, left), map(str, right)), options.batch_tokens)
    return steps_of(pairs)


def waiting_for(future: Future[Any]) -> CallSteps:
    """The steps until a future is done. Its error is raised."""
    if not future.done():
        yield future
    future.result()


def results(steps: CallSteps) -> Generator[Translation, None, None]:
    """Take the steps on this thread, and yield each line's result."""
    with closing(steps):
        for step in steps:
            if isinstance(step, list):
                yield from step


async def results_async(steps: CallSteps) -> list[Translation]:
    """Take the steps on borrowed threads, none of which waits for a search or a model."""
    import asyncio  # slow to import

    found: list[Translation] = []
    is_over = False

    def close_if_over() -> None:
        if is_over:
            with suppress(ValueError):  # they are running, and that thread will close them
                steps.close()

    def next_step() -> Step:
        """The next that is not a window's results. After the last, it is all of those."""
        while isinstance(step := next(steps, found), list) and step is not found:
            found.extend(step)
        close_if_over()
        return step

    try:
        step: Step = None
        while step is not found:
            if isinstance(step, TextWork):
                step = await asyncio.wrap_future(text_threads.submit(step.characters, next_step))
                continue
            if isinstance(step, Future):
                await asyncio.wrap_future(step)
            step = await asyncio.to_thread(next_step)
        return found
    finally:
        is_over = True
        close_if_over()


def _first_to_end(searches: Iterable[PendingSearch]) -> Future[None]:
    """A future that is done when any of the searches is."""
    change: Future[None] = Future()

    def notify(_: PendingSearch) -> None:
        with suppress(InvalidStateError):  # another was first, or the caller has left
            change.set_result(None)

    for search in searches:
        search.add_done_callback(notify)
    return change


@contextmanager
def _text_work() -> Iterator[None]:
    """Around the pipeline. A panic in Rust is no Exception, and would hang a process pool."""
    try:
        with delaying_forks():
            if _exiting.is_set() and current_thread().daemon:
                raise SampanError(CLOSED)
            yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # each library has a class of its own
            raise
        failure = SampanError("The sentence splitter or the tokenizer crashed on one of the texts.")
        raise failure.with_traceback(error.__traceback__) from None  # its message may quote that


@atexit.register
def _end_text_work() -> None:
    """Python would stop a caller's daemon thread inside a tokenizer, which aborts the process."""
    _exiting.set()
    wait_for_other_threads()


def _texts(items: Iterable[object], missing: dict[int, Any]) -> Iterator[Text]:
    """The items, with a blank line in place of each that is missing. Those are noted by index."""
    for index, item in enumerate(items):
        if isinstance(item, Text):
            yield item
        elif _is_missing(item):
            missing[index] = item
            yield ""
        else:
            raise SampanError(
                f"The item at index {index} is of type {type(item).__name__}. "
                "Pass strings, with None for any that is missing."
            )


def _is_missing(item: object) -> bool:
    """Whether it is None, NaN or pandas' NA."""
    is_nan = isinstance(item, Real) and item != item
    return item is None or is_nan or type(item).__name__ == "NAType"
