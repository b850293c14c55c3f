"""What is measured: a library with its settings, and the interface that it is opened behind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from sampan.infer.bundle import read_manifest
from sampan.infer.engine.batching import batches
from sampan.infer.options import SettledOptions
from sampan.infer.text.codec import Codec, Segment

Library = Literal["Sampan", "CTranslate2", "transformers", "Eager PyTorch"]


class Engine(Struct, frozen=True, kw_only=True):
    """A library with a model and its settings: one row of a benchmark."""

    library: Library
    weights: str  # a folder in the library's own format, or a hub id
    revision: str | None = None
    bundle: str  # every engine uses this bundle's tokenizers, special tokens and output caps
    options: SettledOptions  # with the device, precision, threads and batch settled
    workers: int  # they share the threads equally

    @property
    def threads_each(self) -> int:
        """The threads of one worker."""
        return max(1, (self.options.threads or 1) // self.workers)

    @property
    def is_eager(self) -> bool:
        """Whether this is PyTorch, one operator at a time."""
        return self.library in ("transformers", "Eager PyTorch")

    @property
    def name(self) -> str:
        """The library and the precision, as a report shows them."""
        unpruned = self.library == "Sampan" and not self.options.prune
        return f"{self.library} {self.options.precision}{', --no-prune' * unpruned}"

    @property
    def split(self) -> str:
        """Workers x threads, as a report shows them."""
        return f"{self.workers} x {self.threads_each}"

    def codec(self) -> Codec:
        """Open the tokenizers."""
        return Codec(read_manifest(Path(self.bundle)).text, Path(self.bundle), self.options)


class OpenEngine(Protocol):
    """An engine with its model loaded."""

    codec: Codec
    provider: str  # what the library says that it runs on

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """Translate the lines."""


def source_lengths(codec: Codec, lines: Sequence[str]) -> list[int]:
    """Each line's length in tokens."""
    return [sum(map(len, codec.encode(line))) for line in lines]


class Peer(ABC):
    """Another library, with what it leaves to its caller: tokenising, batching and workers."""

    provider: str

    def __init__(self, engine: Engine) -> None:
        self.codec, self.options = engine.codec(), engine.options
        self._workers = ThreadPoolExecutor(engine.workers)

    @abstractmethod
    def search(self, sources: Sequence[Segment], cap: int) -> list[list[int]]:
        """Return each source's best tokens: the forced ones, then `cap` more at most."""

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """Translate the lines, all sorted at once, which is the best that a peer's user can do."""
        by_line = [self.codec.encode(line) for line in lines]
        segments = list(chain.from_iterable(by_line))
        tokens = self.options.batch_tokens
        groups = list(batches(list(map(len, segments)), tokens))
        found = self._workers.map(self._batch, ([segments[i] for i in group] for group in groups))
        targets = dict(zip(chain.from_iterable(groups), chain.from_iterable(found), strict=True))
        texts = (self.codec.decode(targets[index]) for index in range(len(segments)))
        return (" ".join(islice(texts, len(own))) for own in by_line)

    def _batch(self, sources: Sequence[Segment]) -> list[list[int]]:
        """These libraries take one cap for a batch, so each sentence is cut to its own after."""
        caps = [self.codec.spec.output_cap(len(source)) for source in sources]
        forced, found = len(self.codec.framing.forced), self.search(sources, max(caps))
        return [tokens[forced : forced + cap] for tokens, cap in zip(found, caps, strict=True)]
