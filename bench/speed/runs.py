"""One measurement of one engine, in a process of its own."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from sampan.bench.speed.engines import Engine, OpenEngine
from sampan.bench.speed.processes import in_own_process
from sampan.infer import Translator
from sampan.infer.text.tokens.tokenizers import Tokenizer
from sampan.infer.translator import BaseTranslator

T = TypeVar("T")

WARM_UP_LINES = 16
_PILOT_SECONDS = 0.7


class Measurement(Struct):
    """One timed pass of one engine over the input."""

    seconds: float
    processor_seconds: float
    target_tokens: int
    cold_start: float  # seconds from before the process began to its first line
    peak_bytes: int | None
    provider: str
    batch_tokens: int
    texts: list[str]


def throughput(engine: Engine, lines: Sequence[str], copies: int = 1) -> Measurement:
    """Translate the lines, `copies` times over."""
    return in_own_process(_throughput, engine, lines, copies, time.time())


def rate(engine: Engine, lines: Sequence[str]) -> float:
    """Lines a second, in this process."""
    return len(lines) / _throughput(engine, lines, 1, 0).seconds


def pilot(engine: Engine, lines: Sequence[str]) -> tuple[int, float]:
    """Time ever more lines in this process, until they take a while."""
    opened, count = open_on_its_cores(engine), WARM_UP_LINES
    while True:
        texts, seconds = timed(lambda given: list(opened.texts(given)), lines[:count], 1)
        if seconds > _PILOT_SECONDS or count >= len(lines):
            return len(texts), seconds
        count *= 3


def timed(
    translate: Callable[[Sequence[str]], T], lines: Sequence[str], warm_up: int = WARM_UP_LINES
) -> tuple[T, float]:
    """Warm up, then return the result and its seconds."""
    translate(lines[:warm_up])
    started = time.perf_counter()
    return translate(lines), time.perf_counter() - started


def open_engine(engine: Engine) -> OpenEngine:
    """Load an engine. Its library is imported only here, to count in its memory and start."""
    opener: Callable[[Engine], OpenEngine]
    if engine.library == "CTranslate2":
        from sampan.bench.speed.ctranslate2_peer import CTranslate2Peer as opener
    elif engine.library == "fxtranslate":
        from sampan.bench.speed.fxtranslate_peer import FxtranslatePeer as opener
    elif engine.library == "transformers":
        from sampan.bench.speed.transformers_peer import TransformersPeer as opener
    else:
        opener = _OpenSampan
    return opener(engine)


def _throughput(engine: Engine, lines: Sequence[str], copies: int, began: float) -> Measurement:
    opened = open_on_its_cores(engine)
    next(opened.texts([min(lines, key=len)]))
    cold_start = time.time() - began
    opened.codec.target_tokenizer = counting = _CountingTokenizer(opened.codec.target_tokenizer)

    def translate(given: Sequence[str]) -> tuple[list[str], float]:
        counting.decoded, started = 0, opened.processor_seconds()
        texts = opened.texts(given)
        kept = list(islice(texts, len(lines)))
        deque(texts, maxlen=0)
        return kept, opened.processor_seconds() - started

    # A GPU's memory pools and kernels settle only on full batches.
    warm_up = WARM_UP_LINES if engine.options.device == "cpu" else len(lines)
    (texts, processor_seconds), seconds = timed(translate, list(lines) * copies, warm_up)
    # An engine with a tokenizer of its own decodes nothing here, so its texts are encoded again.
    tokens = counting.decoded or copies * sum(len(counting.encode(text)) for text in texts)
    return Measurement(
        seconds=seconds,
        processor_seconds=processor_seconds,
        target_tokens=tokens,
        cold_start=cold_start,
        peak_bytes=opened.peak_bytes(),
        provider=opened.provider,
        batch_tokens=opened.batch_tokens,
        texts=texts,
    )


def open_on_its_cores(engine: Engine) -> OpenEngine:
    """Load an engine, and hold this process to as many cores as it has threads."""
    if sys.platform == "linux" and engine.options.device == "cpu":
        # Or an engine's helper threads would use cores that it was not given.
        cores = sorted(os.sched_getaffinity(0))[: engine.threads]
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)
    return open_engine(engine)


class _CountingTokenizer:
    """A tokenizer that counts the tokens that it decodes."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self.unknown_id, self.decoded = tokenizer, tokenizer.unknown_id, 0

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def decode(self, ids: Sequence[int]) -> str:
        self.decoded += len(ids)
        return self._tokenizer.decode(ids)


class _OpenSampan(OpenEngine):
    """Sampan's pipeline, on onnxruntime or on its own PyTorch network."""

    def __init__(self, engine: Engine) -> None:
        self._pipeline: BaseTranslator
        options = vars(engine.options)
        if engine.library == "Sampan":
            latency = engine.threads_each > 1
            self._pipeline = Translator(engine.weights, **options | {"latency": latency})
            self.provider = self._pipeline.provider
        else:
            import torch

            from sampan.models.names import find
            from sampan.train.eager import open_eager

            torch.set_num_threads(engine.threads_each)
            found = find(engine.model, engine.options.source, engine.options.target)
            assert not isinstance(found, Path)
            options = options | {"threads": engine.workers}
            self._pipeline = open_eager(found.read(), Path(engine.bundle), **options)
            self.provider = engine.options.device
        self.codec, self.batch_tokens = self._pipeline.codec, self._pipeline.options.batch_tokens

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        return (result.text for result in self._pipeline.stream(lines))
