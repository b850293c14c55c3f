"""One measurement of one engine, in a fresh process."""

import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from sampan.bench.speed.engines import Engine, OpenEngine
from sampan.infer import SampanError, Translator
from sampan.infer.text.tokenizers import Tokenizer
from sampan.infer.translator import BaseTranslator

T = TypeVar("T")

WARM_UP_LINES = 16


class Measurement(Struct):
    """One timed pass of one engine over the input."""

    seconds: float
    target_tokens: int
    cold_start: float  # seconds from before the process began to its first line
    peak_bytes: int | None
    provider: str
    texts: list[str]


def in_own_process(task: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a fresh process. Whatever stops it becomes a `SampanError`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        try:
            return process.submit(task, *arguments).result()
        except BrokenProcessPool as error:
            raise SampanError("An engine's process died, perhaps for lack of memory.") from error
        except SampanError:
            raise
        except Exception as error:  # each library has its own kinds
            raise SampanError(f"{type(error).__name__}: {error}") from error


def throughput(engine: Engine, lines: Sequence[str], copies: int = 1) -> Measurement:
    """Translate the lines, `copies` times over."""
    return in_own_process(_throughput, engine, lines, copies, time.time())


def latencies(engine: Engine, lines: Sequence[str], callers: Sequence[int]) -> list[list[float]]:
    """For each number of callers, the seconds of each line, when every call takes one."""
    return in_own_process(_latencies, engine, lines, callers)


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
    elif engine.library == "transformers":
        from sampan.bench.speed.transformers_peer import TransformersPeer as opener
    else:
        opener = _OpenSampan
    return opener(engine)


def _throughput(engine: Engine, lines: Sequence[str], copies: int, began: float) -> Measurement:
    opened = _open_on_its_cores(engine)
    next(opened.texts([next(line for line in lines if line.strip())]))
    cold_start = time.time() - began
    opened.codec.target_tokenizer = counting = _CountingTokenizer(opened.codec.target_tokenizer)

    def translate(given: Sequence[str]) -> list[str]:
        counting.decoded = 0
        texts = opened.texts(given)
        kept = list(islice(texts, len(lines)))
        deque(texts, maxlen=0)
        return kept

    # A GPU's memory pools and kernels settle only on full batches.
    warm_up = WARM_UP_LINES if engine.options.device == "cpu" else len(lines)
    texts, seconds = timed(translate, list(lines) * copies, warm_up)
    return Measurement(
        seconds, counting.decoded, cold_start, _peak_memory(), opened.provider, texts
    )


def _latencies(engine: Engine, lines: Sequence[str], callers: Sequence[int]) -> list[list[float]]:
    opened = _open_on_its_cores(engine)

    def one(line: str) -> float:
        started = time.perf_counter()
        list(opened.texts([line]))
        return time.perf_counter() - started

    seconds = []
    for count in callers:
        first_wave = list(islice(cycle(lines), count))  # it warms up, and meets an empty queue
        with ThreadPoolExecutor(count) as pool:
            seconds.append(list(pool.map(one, [*first_wave, *lines]))[count:])
    return seconds


def _open_on_its_cores(engine: Engine) -> OpenEngine:
    if sys.platform == "linux" and engine.options.device == "cpu":
        # Or an engine's helper threads would use cores that it was not given.
        cores = sorted(os.sched_getaffinity(0))[: engine.options.threads]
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


def _peak_memory() -> int | None:
    """This process's peak resident bytes, on Linux. `getrusage` would count its parent's too."""
    if sys.platform != "linux":
        return None
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


class _OpenSampan:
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

            from sampan.train.eager import load_eager

            torch.set_num_threads(engine.threads_each)
            weights = Path(engine.weights)
            self._pipeline = load_eager(weights, **options | {"threads": engine.workers})
            self.provider = engine.options.device
        self.codec = self._pipeline.codec

    def texts(self, lines: Iterable[str]) -> Iterator[str]:
        return (result.text for result in self._pipeline.stream(lines))
