"""What is measured: a library with its settings, and the interface that it is opened behind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, Self

from msgspec import Struct, structs

from sampan.bench.speed.processes import peak_memory
from sampan.infer.bundle import read_manifest
from sampan.infer.engine.batching import batches
from sampan.infer.options import Options
from sampan.infer.text.tokens.codec import Codec, SourceIds

Library = Literal["Sampan", "CTranslate2", "fxtranslate", "transformers", "Eager PyTorch"]


class Engine(Struct, frozen=True, kw_only=True):
    """A library with a model and its settings: one row of a benchmark."""

    model: str
    library: Library
    options: Options  # with the device, precision and threads settled, and a peer's batch
    workers: int  # they share the threads equally
    # `selection.prepared` fills in the rest.
    weights: str = ""  # a folder in the library's own format, or a hub id
    revision: str | None = None
    files: tuple[str, ...] = ()  # in place of `weights`: Marian's model and its two vocabularies
    bundle: str = ""  # every engine uses this bundle's tokenizers, special tokens and output caps

    @property
    def threads(self) -> int:
        """The threads of all workers."""
        return self.options.threads or 1

    @property
    def threads_each(self) -> int:
        """The threads of one worker."""
        return max(1, self.threads // self.workers)

    @property
    def is_eager(self) -> bool:
        """Whether this is PyTorch, one operator at a time."""
        return self.library in ("transformers", "Eager PyTorch")

    @property
    def is_tunable(self) -> bool:
        """Whether this is a peer that leaves its batch and its split of threads to its user."""
        return self.library not in ("Sampan", "fxtranslate")

    @property
    def is_unpruned(self) -> bool:
        """Whether this is Sampan with a beam that it could prune, and does not."""
        return self.library == "Sampan" and self.options.beam_size > 1 and not self.options.prune

    @property
    def name(self) -> str:
        """The library and the precision, as a report shows them."""
        name = f"{self.library} {self.options.precision}"
        return f"{name} unpruned" if self.is_unpruned else name

    @property
    def search(self) -> str:
        """The beam, as a report shows it."""
        return "greedy" if self.options.beam_size == 1 else f"beam {self.options.beam_size}"

    @property
    def setting(self) -> str:
        """The library, the precision and the beam, as a report shows them."""
        return f"{self.name}, {self.search}"

    @property
    def split(self) -> str:
        """The workers and their threads, as a report shows them."""
        workers = f"{self.workers} workers" if self.workers > 1 else "1 worker"
        return f"{workers} of {self.threads_each} threads" if self.threads_each > 1 else workers

    def with_options(self, workers: int | None = None, **changes: Any) -> Self:
        """The same engine with other options, or another number of workers."""
        options = replace(self.options, **changes)
        workers = min(workers or self.workers, options.threads or 1)
        return structs.replace(self, options=options, workers=workers)

    def codec(self) -> Codec:
        """Open the tokenizers."""
        return Codec(read_manifest(Path(self.bundle)).text, Path(self.bundle), self.options)


class OpenEngine(ABC):
    """An engine with its model loaded."""

    codec: Codec
    provider: str  # what the library says that it runs on
    batch_tokens: int  # or 0, if it takes one sentence at a time

    @abstractmethod
    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """Translate the lines."""

    def processor_seconds(self) -> float:
        """The processor time that it has used so far."""
        return time.process_time()

    def peak_bytes(self) -> int | None:
        """The most memory that it has held on the host."""
        return peak_memory()


def source_lengths(codec: Codec, lines: Sequence[str]) -> list[int]:
    """Each line's length in tokens."""
    return [sum(map(len, codec.encode(line))) for line in lines]


class Peer(OpenEngine):
    """Another library, with what it leaves to its caller: tokenising, batching and workers."""

    def __init__(self, engine: Engine) -> None:
        self.codec, self.options = engine.codec(), engine.options
        self.batch_tokens = engine.options.batch_tokens or 1
        self._workers = ThreadPoolExecutor(engine.workers)

    @abstractmethod
    def search(self, sources: Sequence[SourceIds], cap: int) -> list[list[int]]:
        """Return each source's best tokens: the forced ones, then `cap` more at most."""

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """Translate the lines, all sorted at once, which is the best that a peer's user can do."""
        by_line = [self.codec.encode(line) for line in lines]
        segments = list(chain.from_iterable(by_line))
        groups = list(batches(list(map(len, segments)), self.batch_tokens))
        found = self._workers.map(self._batch, ([segments[i] for i in group] for group in groups))
        targets = dict(zip(chain.from_iterable(groups), chain.from_iterable(found), strict=True))
        texts = (self.codec.decode(targets[index]) for index in range(len(segments)))
        return (" ".join(islice(texts, len(parts))) for parts in by_line)

    def _batch(self, sources: Sequence[SourceIds]) -> list[list[int]]:
        """These libraries take one cap for a batch, so each sentence is cut to its own after."""
        caps = [self.codec.spec.output_cap(len(source)) for source in sources]
        forced, found = len(self.codec.framing.forced), self.search(sources, max(caps))
        return [tokens[forced : forced + cap] for tokens, cap in zip(found, caps, strict=True)]
