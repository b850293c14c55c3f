"""The public translator: texts in, translations out."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from threading import RLock
from typing import Any, Self
from weakref import WeakSet

from sampan.infer import bundle, calls
from sampan.infer.engine.backend import Backend
from sampan.infer.engine.devices import CPU, choose_device, settle
from sampan.infer.engine.memory import MemoryBudget, gpu_share
from sampan.infer.engine.probe import self_check
from sampan.infer.engine.scheduler import CLOSED, Caller, Request, Scheduler
from sampan.infer.errors import SampanError
from sampan.infer.forks import delaying_forks
from sampan.infer.options import Options, SearchOptions, SettledOptions
from sampan.infer.text.codec import Codec, Codecs
from sampan.infer.text.glossary import Glossary
from sampan.infer.text.pipeline import Pipeline
from sampan.infer.text.results import Translation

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
        return calls.results(self._call(lines, **options))

    async def translate_async(
        self, lines: Iterable[str | None], **options: Any
    ) -> list[Translation]:
        """Like `translate`, without blocking the event loop. Cancelling it drops its work."""

        def steps() -> calls.Steps:  # a call's glossary is indexed off the loop too
            yield from self._call(lines, **options)

        return await calls.results_async(steps())

    def by_window(
        self, windows: Iterable[Sequence[str] | None]
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results, from batches that no timing and no other caller changes.

        At None, a pause in the input, yield all that is owed.
        """
        pipeline = Pipeline(self.codec, self.options)
        submit = self._submitter(self.options, Caller(is_repeatable=True))
        with closing(calls.window_steps(windows, pipeline, submit, self.options.threads)) as steps:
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
    ) -> calls.Steps:
        """Check a call's arguments, and return its steps."""
        if isinstance(lines, str):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - _SEARCH_OPTIONS:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        options = replace(self.options, **search) if search else self.options
        with delaying_forks():
            codec = self.codecs.get(source, target)
            if self._has_terms and "glossary" not in search:
                self._require_glossarys_target(codec.target.code)
            pipeline = Pipeline(codec, options)
        submit = self._submitter(options, Caller())
        return calls.line_steps(lines, self.options, pipeline, submit)

    def _require_glossarys_target(self, target: str) -> None:
        """A glossary's translations are in the target that the translator was opened with."""
        opened, *others = {language.code for language in self.codecs.defaults.target_languages}
        if others:
            raise SampanError(
                "The glossary's translations are in one language, and this model has several "
                "targets. Name that one with --to, or in Python with target= beside glossary=."
            )
        if opened != target:
            raise SampanError(
                f"The translator's glossary is for {opened}, and this call is to {target}. "
                "Give the call a glossary= of its own, or glossary=None."
            )

    def _submitter(self, options: SearchOptions, caller: Caller) -> calls.Submit:
        def submit(requests: list[Request], urgent: bool) -> calls.Search:
            if self._is_closed:
                raise SampanError(CLOSED)
            return self.scheduler.submit(requests, options, caller, urgent)

        return submit


class Translator(BaseTranslator):
    """A translator for the bundle in a folder. Keywords are the fields of `Options`.

    It pickles as that folder's path and those options.
    """

    @delaying_forks()  # loading takes locks in onnxruntime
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
        with _sharing:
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
