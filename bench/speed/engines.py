"""What is measured: a library with its settings, opened behind one small interface."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from sampan.infer import Options, Translator
from sampan.infer.bundle import read_manifest
from sampan.infer.pipeline import Pipeline
from sampan.infer.text.codec import Codec

Library = Literal["Sampan", "CTranslate2", "transformers", "Eager PyTorch"]


class Engine(Struct, frozen=True, kw_only=True):
    library: Library
    weights: str  # a folder in the library's own format, or a hub id
    revision: str | None = None
    bundle: str  # every engine uses this bundle's tokenizers, special tokens and output caps
    options: Options  # with the device, precision, threads and batch settled
    workers: int  # they share the threads equally

    @property
    def threads_each(self) -> int:
        return max(1, (self.options.threads or 1) // self.workers)

    @property
    def is_eager(self) -> bool:
        return self.library in ("transformers", "Eager PyTorch")

    @property
    def name(self) -> str:
        unpruned = self.library == "Sampan" and not self.options.prune
        return f"{self.library} {self.options.precision}{', --no-prune' * unpruned}"

    @property
    def split(self) -> str:
        return f"{self.workers} x {self.threads_each}"

    def codec(self) -> Codec:
        return Codec(read_manifest(Path(self.bundle)).text, Path(self.bundle), self.options)


class Opened(Protocol):
    @property
    def codec(self) -> Codec: ...

    @property
    def provider(self) -> str:
        """What the library says that it runs on."""

    def texts(self, lines: Iterable[str]) -> Iterator[str]: ...


def open_engine(engine: Engine) -> Opened:
    """Each library is imported only here, so that it counts in its own memory and start."""
    opener: Callable[[Engine], Opened]
    if engine.library == "CTranslate2":
        from sampan.bench.speed.ctranslate2_peer import CTranslate2Peer as opener
    elif engine.library == "transformers":
        from sampan.bench.speed.transformers_peer import TransformersPeer as opener
    else:
        opener = _Ours
    return opener(engine)


class _Ours:
    """Sampan's pipeline, on onnxruntime or on its own PyTorch network."""

    def __init__(self, engine: Engine) -> None:
        self._pipeline: Pipeline
        options = vars(engine.options)
        if engine.library == "Sampan":
            latency = engine.threads_each > 1
            self._pipeline = Translator(engine.weights, **options | {"latency": latency})
            self.provider = self._pipeline.provider
        else:
            import torch

            from sampan.train.eager import load_eager

            torch.set_num_threads(engine.threads_each)
            weights = Path(engine.weights)
            self._pipeline = load_eager(weights, **options | {"threads": engine.workers})
            self.provider = engine.options.device
        self.codec = self._pipeline.codec

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        return (result.text for result in self._pipeline.stream(lines))


def source_lengths(codec: Codec, lines: Sequence[str]) -> list[int]:
    return [sum(map(len, codec.encode(line))) for line in lines]
