"""The public translator: texts in, translations out."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import fields, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Self
from weakref import WeakSet

from sampan.infer import bundle
from sampan.infer.engine.backend import Backend
from sampan.infer.engine.devices import CPU, choose_device, settle
from sampan.infer.engine.memory import MemoryBudget, gpu_share
from sampan.infer.engine.probe import self_check
from sampan.infer.engine.scheduler import CLOSED, Caller, Request, Scheduler
from sampan.infer.engine.search import Hypothesis
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.options import Options, SearchOptions, SettledOptions
from sampan.infer.text.codec import Codec, Codecs
from sampan.infer.text.glossary import Glossary
from sampan.infer.text.pipeline import Pipeline, Rounds
from sampan.infer.text.results import Translation
from sampan.infer.window import windows

_Search = Future[list[Hypothesis]]
# A call's progress: each search before it is waited for, and each window's results.
_Steps = Generator[_Search | list[Translation], None, None]

_SEARCH_OPTIONS = {field.name for field in fields(SearchOptions)}


class BaseTranslator:
    """A translator on any back end. It joins the text pipeline to the scheduler."""

    def __init__(self, scheduler: Scheduler, codecs: Codecs, options: SettledOptions) -> None:
        self.scheduler, self.codecs, self._is_closed = scheduler, codecs, False
        glossary = Glossary.of(options.glossary)  # indexed once
        self.options, self._has_terms = replace(options, glossary=glossary), glossary.translates

    @property
    def backend(self) -> Backend:
        """The network, on the first device."""
        if not self.scheduler.backends:
            raise SampanError(CLOSED)
        return self.scheduler.backends[0]

    @property
    def codec(self) -> Codec:
        """The codec of the direction that the translator was opened with."""
        return self.codecs.get()

    def translate(self, lines: Iterable[str | None], **options: Any) -> list[Translation]:
        """Return one result for each line. Keywords are `source`, `target` and `SearchOptions`."""
        return list(self.stream(lines, **options))

    def stream(
        self, lines: Iterable[str | None], **options: Any
    ) -> Generator[Translation, None, None]:
        """Like `translate`, but yield results as they come, in bounded memory."""
        steps = self._call(lines, **options)

        def flattened() -> Generator[Translation, None, None]:
            with closing(steps):
                for step in steps:
                    yield from step if isinstance(step, list) else ()

        return flattened()

    async def translate_async(
        self, lines: Iterable[str | None], **options: Any
    ) -> list[Translation]:
        """Like `translate`, without blocking the event loop. Cancelling it drops its work."""
        import asyncio

        results: list[Translation] = []

        def searches() -> Generator[_Search, None, None]:
            with closing(self._call(lines, **options)) as steps:
                for step in steps:
                    if isinstance(step, list):
                        results.extend(step)
                    else:
                        yield step

        pending, is_over = searches(), False

        def close_if_over() -> None:
            if is_over:
                with suppress(ValueError):  # it is running, and that thread will close it
                    pending.close()

        def advance() -> _Search | None:
            search = next(pending, None)
            close_if_over()
            return search

        try:
            # The text's steps borrow a thread. No thread waits for a search.
            while search := await asyncio.to_thread(advance):
                await asyncio.wrap_future(search)
            return results
        finally:
            is_over = True
            close_if_over()

    def by_window(
        self, windows: Iterable[Sequence[str] | None]
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results, from batches that no timing and no other caller changes.

        At None, a pause in the input, yield all that is owed.
        """
        pipeline = Pipeline(self.codec, self.options)
        caller = Caller(is_repeatable=True)
        with closing(self._steps(windows, pipeline, self.options, caller)) as steps:
            yield from (step for step in steps if isinstance(step, list))

    def close(self) -> None:
        """Wait for the batches that are running, then free the threads and the model."""
        self.scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(
        self,
        lines: Iterable[object],
        source: str | None = None,
        target: str | None = None,
        **search: Any,
    ) -> _Steps:
        """Check a call's arguments, and return its steps."""
        if isinstance(lines, str):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - _SEARCH_OPTIONS:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        options = replace(self.options, **search) if search else self.options
        with delaying_forks():
            codec = self.codecs.get(source, target)
            pipeline = Pipeline(codec, options)
        if self._has_terms and "glossary" not in search:
            self._require_default_target(codec)

        def steps() -> _Steps:
            missing, start = dict[int, Any](), 0
            texts = windows(_texts(lines, missing), self.options.batch_tokens)
            with closing(self._steps(texts, pipeline, options, Caller())) as own:
                for step in own:
                    if isinstance(step, list):
                        for index in [index for index in missing if index < start + len(step)]:
                            step[index - start] = Translation(missing.pop(index))
                        start += len(step)
                    yield step

        return steps()

    def _require_default_target(self, codec: Codec) -> None:
        if any(own.code != codec.target.code for own in self.codecs.defaults.target_languages):
            raise SampanError(
                "A glossary's translations are in one language, and this one was not opened "
                f"with --to {codec.target.code}."
            )

    def _steps(
        self,
        windows: Iterable[Sequence[str] | None],
        pipeline: Pipeline,
        options: SearchOptions,
        caller: Caller,
    ) -> _Steps:
        """Lead each window through its rounds of searches."""
        started, process = deque[tuple[Rounds[list[Translation]], _Search]](), os.getpid()

        def submit(requests: list[Request], urgent: bool = False) -> _Search:
            if self._is_closed:
                raise SampanError(CLOSED)
            return self.scheduler.submit(requests, options, caller, urgent)

        def finish_first() -> _Steps:
            while True:
                if os.getpid() != process:  # its searches are in the parent
                    raise SampanError("A stream cannot go on in a forked child. Begin one there.")
                rounds, search = started[0]
                yield search
                found = search.result()
                try:
                    with delaying_forks():
                        retries = rounds.send(found)
                except StopIteration as finished:
                    translations: list[Translation] = finished.value
                    break
                # Urgent, or they would wait for all of the next window.
                started[0] = rounds, submit(retries, urgent=True)
            started.popleft()
            yield translations

        try:
            for window in windows:
                if window is not None:
                    with delaying_forks():
                        requests = next(rounds := pipeline.translate(window))
                    started.append((rounds, submit(requests)))
                # One window stays queued while another is awaited, so no worker idles between.
                while len(started) > (window is not None):
                    yield from finish_first()
            while started:
                yield from finish_first()
        finally:
            for _, search in started:
                search.cancel()


class Translator(BaseTranslator):
    """A translator for the bundle in a folder. Keywords are the fields of `Options`.

    It pickles as that folder's path and those options.
    """

    def __init__(self, folder: str | PathLike[str], **options: Any) -> None:
        # Here, so that training need not load onnxruntime.
        from sampan.infer.engine.runtime import OnnxBackend
        from sampan.infer.engine.session import SessionSettings

        asked, folder = Options(**options), Path(folder)
        self.manifest = manifest = bundle.verify(folder, asked.precision)
        self.device = device = choose_device(asked.device, manifest.precision)
        settled, codecs = settle(asked, device), Codecs(manifest.text, folder, asked)

        workers, threads_each = settled.threads, 1
        if settled.latency and device == CPU:
            workers, threads_each = 1, settled.threads
        backends = []
        for gpu in device.gpus or [None]:
            backends.append(
                OnnxBackend(folder, manifest.graphs, SessionSettings(gpu, threads_each))
            )
            if gpu is not None and settled.self_check and bundle.PROBE in manifest.checksums:
                self_check(backends[-1], folder / bundle.PROBE, manifest.precision, gpu)
        self.provider = backends[0].decoder.provider

        states = list(backends[0].encoder.outputs.values())
        memory = MemoryBudget(manifest.graphs, states, gpu_share(device.gpus, workers))
        scheduler = Scheduler(backends, workers, settled.batch_tokens, memory)
        super().__init__(scheduler, codecs, settled)

        # As asked, not as settled: another process may have other cores and devices.
        plain = vars(asked) | {"glossary": dict(sorted((self.options.glossary or {}).items()))}
        self._pickled = str(folder.resolve()), bundle.checksum(folder / bundle.MANIFEST), plain
        with delaying_forks(), _sharing:
            _open.add(self)

    def close(self) -> None:
        """Take no more calls. The threads and the model go with the last copy that shares them."""
        with delaying_forks(), _sharing:
            self._is_closed = True
            _open.discard(self)
            if any(other.scheduler is self.scheduler for other in _open):
                return
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), *self._pickled)


_sharing = RLock()
_open: WeakSet[Translator] = WeakSet()
# Dask and Spark unpickle a translator for each task, and drop it before the next.
_last_unpickled: deque[Translator] = deque(maxlen=2)


def _unpickle(
    kind: type[Translator], folder: str, checksum: int, options: dict[str, Any]
) -> Translator:
    """A translator that shares the weights and the threads of an open one like it, if any is."""
    with delaying_forks(), _sharing:
        like = next((own for own in _open if own._pickled == (folder, checksum, options)), None)
        if like is None:
            bundle.read_manifest(Path(folder))
            if bundle.checksum(Path(folder, bundle.MANIFEST)) != checksum:
                raise SampanError(
                    f"{folder} is not the bundle that this translator was pickled with. "
                    "Copy that one there, or open this one anew."
                )
            _last_unpickled.append(like := Translator(folder, **options))
        translator = kind.__new__(kind)
        vars(translator).update(vars(like))
        _open.add(translator)
        return translator


def _texts(items: Iterable[object], missing: dict[int, Any]) -> Iterator[str]:
    """The items, with a blank line in place of each that is missing. Those are noted by index."""
    for index, item in enumerate(items):
        if isinstance(item, str):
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
