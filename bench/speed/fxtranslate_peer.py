"""fxtranslate, Mozilla's engine for Firefox's models."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from pathlib import Path
from queue import SimpleQueue

import fxtranslate

from sampan.bench.speed.engines import Engine, OpenEngine
from sampan.bench.speed.processes import OwnProcess, peak_memory


class FxtranslatePeer(OpenEngine):
    """fxtranslate's `Translator` takes one sentence on one thread, so each core has a process."""

    batch_tokens = 0

    def __init__(self, engine: Engine) -> None:
        self.codec, self._files = engine.codec(), engine.files
        self._threads = ThreadPoolExecutor(engine.workers)
        self._processes = [OwnProcess() for _ in range(engine.workers)]
        backends = self._threads.map(lambda p: p.call(_backend, self._files), self._processes)
        (self.provider,) = set(backends)
        self._idle = SimpleQueue[OwnProcess]()
        for process in self._processes:
            self._idle.put(process)

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        """Translate the lines. Long ones are cut as for the other engines, or it would truncate."""
        by_line = [[segment.text for segment in self.codec.segments(line)] for line in lines]
        texts = self._threads.map(self._translate, chain.from_iterable(by_line))
        return (" ".join(islice(texts, len(segments))) for segments in by_line)

    def processor_seconds(self) -> float:
        """The processor time of this process and its workers."""
        return time.process_time() + sum(each.call(time.process_time) for each in self._processes)

    def peak_bytes(self) -> int | None:
        """The sum of the workers' peaks."""
        return sum(each.call(peak_memory) or 0 for each in self._processes) or None

    def _translate(self, text: str) -> str:
        process = self._idle.get()
        try:
            return process.call(_translate, self._files, text)
        finally:
            self._idle.put(process)


@cache
def _translator(files: tuple[str, ...]) -> fxtranslate.Translator:
    """It is given bytes, since its `load` would download a model of its own."""
    model, source_vocabulary, target_vocabulary = (Path(file).read_bytes() for file in files)
    return fxtranslate.Translator(model, source_vocabulary, target_vocabulary)


def _backend(files: tuple[str, ...]) -> str:
    return _translator(files).backend()


def _translate(files: tuple[str, ...], text: str) -> str:
    return _translator(files).translate(text)
