"""One measurement of one engine, in a process of its own."""

import multiprocessing
import os
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from sampan.bench.speed.engines import Engine, OpenEngine
from sampan.infer import SampanError, Translator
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


class OwnProcess:
    """A process that runs functions, and can be stopped in the middle of one.

    It begins at the first call, and again after it has died.
    """

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, task: Callable[..., T], *arguments: Any) -> T:
        """Call a function there. Whatever stops it becomes a `SampanError`."""
        _, pipe = self._running or self._start()
        try:
            pipe.send((task, arguments))
            result: T | SampanError = pipe.recv()
        except (EOFError, ConnectionError) as error:
            self.close()
            raise SampanError("An engine's process died, perhaps for lack of memory.") from error
        if isinstance(result, SampanError):
            raise result
        return result

    def close(self) -> None:
        """End the process."""
        if self._running:
            (process, pipe), self._running = self._running, None
            process.terminate()
            process.join()
            pipe.close()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        with closing(theirs), _holding_ctrl_c():
            process.start()
            self._running = process, ours
        return process, ours


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Put off Ctrl-C in this thread. A child inherits that, and so leaves it to its parent."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose first start would undo the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection) -> None:
    with suppress(EOFError, ConnectionError):  # the parent is gone
        while True:
            task, arguments = pipe.recv()
            try:
                result = task(*arguments)
            except SampanError as error:
                result = error
            except Exception as error:  # each library has its own kinds
                result = SampanError(f"{type(error).__name__}: {error}")
            pipe.send(result)


def in_own_process(task: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a fresh process."""
    with closing(OwnProcess()) as process:
        return process.call(task, *arguments)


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
        counting.decoded, started = 0, time.process_time()
        texts = opened.texts(given)
        kept = list(islice(texts, len(lines)))
        deque(texts, maxlen=0)
        return kept, time.process_time() - started

    # A GPU's memory pools and kernels settle only on full batches.
    warm_up = WARM_UP_LINES if engine.options.device == "cpu" else len(lines)
    (texts, processor_seconds), seconds = timed(translate, list(lines) * copies, warm_up)
    return Measurement(
        seconds=seconds,
        processor_seconds=processor_seconds,
        target_tokens=counting.decoded,
        cold_start=cold_start,
        peak_bytes=peak_memory(),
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


def peak_memory() -> int | None:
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
