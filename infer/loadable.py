"""The models of a translator: those that it may open, and those that are open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

from sampan.infer import bundle
from sampan.infer.engine.devices import CPU, choose_device
from sampan.infer.engine.memory import MemoryBudget, gpu_share
from sampan.infer.engine.probe import self_check
from sampan.infer.engine.requests import Caller, Request
from sampan.infer.engine.scheduler import Scheduler
from sampan.infer.engine.search import Hypothesis
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, Precision, SearchOptions, SettledOptions
from sampan.infer.text.tokens.codec import Codecs
from sampan.infer.writing.languages import Directions, Language

T = TypeVar("T")


class Loadable(ABC):
    """A model that tells its languages at little cost, and is opened only if a route needs it."""

    name: str

    @property
    @abstractmethod
    def directions(self) -> Directions:
        """The languages that it reads and writes."""

    @abstractmethod
    def with_bundle(self, options: Options, use: Callable[[Path], T]) -> T:
        """Call `use` with the folder of its bundle, which `use` must verify."""

    def open(self, options: SettledOptions, models_at_once: int) -> "OpenModel":
        """Load it, with its share of a GPU's memory."""
        return self.with_bundle(options, lambda folder: OpenBundle(folder, options, models_at_once))


class ModelGroup(ABC):
    """Models that go by one name, each with one direction."""

    name: str

    @property
    @abstractmethod
    def directions(self) -> Directions:
        """The languages of all its members."""

    @abstractmethod
    def member(self, source: Language, target: Language) -> Loadable:
        """The model of one of its directions: the same object each time."""


class Bundle(Loadable):
    """The bundle in a folder. It pickles as its path and its manifest's checksum."""

    def __init__(self, folder: str | PathLike[str], checksum: int | None = None) -> None:
        folder = Path(folder)
        manifest = bundle.read_manifest(folder)
        self.name, self.precision = manifest.origin.name, manifest.precision
        self._directions, self._folder = manifest.text.directions, folder.absolute()
        self._checksum = bundle.checksum(folder / bundle.MANIFEST) if checksum is None else checksum

    @property
    def directions(self) -> Directions:
        return self._directions

    def with_bundle(self, options: Options, use: Callable[[Path], T]) -> T:
        if bundle.checksum(self._folder / bundle.MANIFEST) != self._checksum:
            raise SampanError(
                f"{self._folder} is not the bundle that this translator was pickled with, or has "
                "changed since it was made. Copy that one there, or open this one anew."
            )
        return use(self._folder)

    def __reduce__(self) -> tuple[type[Self], tuple[str, int]]:
        return type(self), (str(self._folder.resolve()), self._checksum)


class OpenModel(Loadable):
    """A model that is ready to search, on any back end."""

    def __init__(self, scheduler: Scheduler, codecs: Codecs, name: str = "the model") -> None:
        self.scheduler, self.codecs, self.name = scheduler, codecs, name
        self.version = bundle.Version(digest="", precision="fp32")
        self.size = 0  # the bytes of its files, which is about what it takes in memory

    @property
    def directions(self) -> Directions:
        return self.codecs.spec.directions

    def with_bundle(self, options: Options, use: Callable[[Path], T]) -> T:
        raise TypeError("A model that is open stays in its own process.")

    def open(self, options: SettledOptions, models_at_once: int) -> Self:
        return self

    def submit(
        self, requests: Sequence[Request], options: SearchOptions, caller: Caller, urgent: bool
    ) -> Future[list[Hypothesis]]:
        """Queue requests in its scheduler, and tell the caller of their tokens if it asks."""

        def count(search: Future[list[Hypothesis]]) -> None:
            if caller.on_search and not search.cancelled() and not search.exception():
                read = sum(len(request.source) for request in requests)
                written = sum(len(found.tokens) for found in search.result())
                caller.on_search(self.name, read, written)

        search = self.scheduler.submit(requests, options, caller, urgent)
        search.add_done_callback(count)
        return search


class OpenBundle(OpenModel):
    """A bundle that is open in onnxruntime."""

    def __init__(self, folder: Path, options: SettledOptions, models_at_once: int) -> None:
        # Here, so that training need not load onnxruntime.
        from sampan.infer.engine.runtime import OnnxBackend
        from sampan.infer.engine.session import SessionSettings

        self.folder = folder
        self.manifest = manifest = bundle.verify(folder, options.precision)
        device = choose_device(options.device, manifest.precision)
        codecs = Codecs(manifest.text, folder, options)

        workers, threads_each = options.threads, 1
        if options.latency and device == CPU:
            workers, threads_each = 1, options.threads
        backends = []
        for gpu in device.gpus or [None]:
            backends.append(
                OnnxBackend(folder, manifest.graphs, SessionSettings(gpu, threads_each))
            )
            if gpu is not None and options.self_check and bundle.PROBE in manifest.checksums:
                self_check(backends[-1], folder / bundle.PROBE, manifest.precision, gpu)
        self.provider = backends[0].decoder.provider

        states = list(backends[0].encoder.outputs.values())
        share = gpu_share(device.gpus, workers * models_at_once)
        memory = MemoryBudget(manifest.graphs, states, share)
        is_batch_invariant = manifest.precision == "int8"  # each row has scales of its own
        scheduler = Scheduler(backends, workers, options.batch_tokens, memory, is_batch_invariant)
        super().__init__(scheduler, codecs, manifest.origin.name)
        self.version = manifest.version
        self.size = sum((folder / name).stat().st_size for name in manifest.checksums)


def exported_precision(models: Iterable[Loadable | ModelGroup]) -> Precision | None:
    """The precision of the first of the models that is a bundle already, if any is."""
    return next((model.precision for model in models if isinstance(model, Bundle)), None)
