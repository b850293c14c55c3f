"""What the other libraries leave to their caller: tokenising, sorted batches and workers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

from sampan.bench.speed.engines import Engine
from sampan.infer.engine.batching import BATCH_TOKENS, batches
from sampan.infer.text.codec import Segment


class Peer(ABC):
    provider: str

    def __init__(self, engine: Engine) -> None:
        self.codec, self.options = engine.codec(), engine.options
        self._workers = ThreadPoolExecutor(engine.workers)

    @abstractmethod
    def search(self, sources: Sequence[Segment], cap: int) -> list[list[int]]:
        """Return each source's best tokens: the forced ones, then `cap` more at most."""

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """The whole input is sorted, which is the best that a peer's user can do."""
        by_line = [self.codec.encode(line) for line in lines]
        segments = list(chain.from_iterable(by_line))
        tokens = self.options.batch_tokens or BATCH_TOKENS
        groups = list(batches(list(map(len, segments)), tokens, len(segments)))
        found = self._workers.map(self._batch, ([segments[i] for i in group] for group in groups))
        targets = dict(zip(chain.from_iterable(groups), chain.from_iterable(found), strict=True))
        texts = (self.codec.decode(targets[index]) for index in range(len(segments)))
        return (" ".join(islice(texts, len(own))) for own in by_line)

    def _batch(self, sources: Sequence[Segment]) -> list[list[int]]:
        """These libraries take one cap for a batch, so each sentence is cut to its own after."""
        caps = [self.codec.spec.output_cap(len(source)) for source in sources]
        forced, found = len(self.codec.framing.forced), self.search(sources, max(caps))
        return [tokens[forced : forced + cap] for tokens, cap in zip(found, caps, strict=True)]
