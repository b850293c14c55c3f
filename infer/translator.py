"""The public translator: texts in, translations out."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sampan.infer import bundle
from sampan.infer.engine.backend import Backend
from sampan.infer.engine.devices import CPU, choose_device, settle
from sampan.infer.engine.memory import MemoryBudget, gpu_share
from sampan.infer.engine.probe import self_check
from sampan.infer.engine.scheduler import CLOSED, Scheduler
from sampan.infer.engine.search import Hypothesis
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions, SettledOptions
from sampan.infer.text.codec import Codec
from sampan.infer.text.glossary import Glossary
from sampan.infer.text.pipeline import Pipeline, Rounds
from sampan.infer.text.results import Translation
from sampan.infer.window import windows

# A window's translation, and the search that it waits for.
_Started = tuple[Rounds[list[Translation]], Future[list[Hypothesis]]]


class BaseTranslator:
    """A translator on any back end. It joins the text pipeline to the scheduler."""

    def __init__(self, scheduler: Scheduler, codec: Codec, options: SettledOptions) -> None:
        self.scheduler, self.codec = scheduler, codec
        self.options = replace(options, glossary=Glossary.of(options.glossary))  # indexed once

    @property
    def backend(self) -> Backend:
        """The network, on the first device."""
        if not self.scheduler.backends:
            raise SampanError(CLOSED)
        return self.scheduler.backends[0]

    def translate(self, lines: Iterable[str], **search: Any) -> list[Translation]:
        """Return one result for each line. Keywords override the `SearchOptions`."""
        return list(self.stream(lines, **search))

    def stream(self, lines: Iterable[str], **search: Any) -> Generator[Translation, None, None]:
        """Like `translate`, but yield results as they come, in bounded memory."""
        if isinstance(lines, str):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - {field.name for field in fields(SearchOptions)}:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        options = replace(self.options, **search)

        def flattened() -> Generator[Translation, None, None]:
            with closing(self.by_window(windows(lines, options.batch_tokens), options)) as results:
                for window in results:
                    yield from window

        return flattened()

    def by_window(
        self, windows: Iterable[Sequence[str] | None], options: SearchOptions | None = None
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""
        options = options or self.options
        pipeline, started = Pipeline(self.codec, options), deque[_Started]()

        def finish_first() -> list[Translation]:
            while True:
                rounds, search = started[0]
                try:
                    retries = rounds.send(search.result())
                except StopIteration as finished:
                    started.popleft()
                    translations: list[Translation] = finished.value
                    return translations
                # Urgent, or they would wait for all of the next window.
                started[0] = rounds, self.scheduler.submit(retries, options, urgent=True)

        try:
            for window in windows:
                if window is not None:
                    rounds = pipeline.translate(window)
                    started.append((rounds, self.scheduler.submit(next(rounds), options)))
                # One window stays queued while another is awaited, so no worker idles between.
                while len(started) > (window is not None):
                    yield finish_first()
            while started:
                yield finish_first()
        finally:
            for _, search in started:
                search.cancel()

    def close(self) -> None:
        """Wait for the batches that are running, then free the threads and the model."""
        self.scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Translator(BaseTranslator):
    """A translator for the bundle in a folder. Keywords are the fields of `Options`."""

    def __init__(self, folder: str | PathLike[str], **options: Any) -> None:
        # Here, so that training need not load onnxruntime.
        from sampan.infer.engine.runtime import OnnxBackend
        from sampan.infer.engine.session import SessionSettings

        asked, folder = Options(**options), Path(folder)
        self.manifest = manifest = bundle.verify(folder, asked.precision)
        self.device = device = choose_device(asked.device, manifest.precision)
        settled, codec = settle(asked, device), Codec(manifest.text, folder, asked)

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
        super().__init__(Scheduler(backends, workers, settled.batch_tokens, memory), codec, settled)
