"""Time Sampan and eager PyTorch on the same lines, with the same search, batches and cores."""

import importlib.util
import multiprocessing
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from sampan.infer import Options
from sampan.infer.engine.devices import CPU, choose_device, choose_workers
from sampan.infer.pipeline import Pipeline
from sampan.models import load
from sampan.models.names import checkpoint_folder

_WARM_UP_LINES = 64


class Engine(NamedTuple):
    name: str
    options: Mapping[str, Any]
    checkpoint: Path | None = None  # set for eager PyTorch
    torch_threads: int = 1  # for each worker


class Run(NamedTuple):
    seconds: float
    peak_bytes: int | None
    texts: list[str]
    language: str


class Measurement(NamedTuple):
    engine: Engine
    runs: list[Run]

    @property
    def rates(self) -> list[float]:
        """Lines a second."""
        return [len(run.texts) / run.seconds for run in self.runs]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


def engines_for(model: str, options: Mapping[str, Any]) -> list[Engine]:
    """Sampan in each precision asked for; eager too, given PyTorch and a checkpoint of ours."""
    settings = Options(**options)
    device = choose_device(settings.device, settings.precision)
    cores = choose_workers(settings.threads, device)
    common = {**options, "raw": True, "device": str(device), "threads": cores}
    precisions = ["int8", "fp32"] if device == CPU else ["fp32"]
    engines = [
        Engine(f"Sampan {precision}", common | {"precision": precision})
        for precision in precisions
        if settings.precision in ("auto", precision)
    ]
    if (checkpoint := checkpoint_folder(model)) and importlib.util.find_spec("torch"):
        for workers, threads in dict.fromkeys([(cores, 1), (1, cores)]):
            name = f"Eager PyTorch, {workers} x {threads} threads"
            engines.append(Engine(name, common | {"threads": workers}, checkpoint, threads))
    return engines


def measure(
    model: str, engines: Sequence[Engine], lines: Sequence[str], repeats: int
) -> list[Measurement]:
    """Give every run a fresh process. The engines take turns, so that drift hits all alike."""
    for engine in engines:
        if not engine.checkpoint:
            load(model, **engine.options).close()  # exports here, outside the measured process
    measurements = [Measurement(engine, []) for engine in engines]
    for _ in range(repeats):
        for engine, runs in measurements:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                runs.append(process.submit(_run, model, engine, lines).result())
    return measurements


def _run(model: str, engine: Engine, lines: Sequence[str]) -> Run:
    with _open(model, engine) as translator:
        translator.translate(lines[:_WARM_UP_LINES])
        started = time.perf_counter()
        results = translator.translate(lines)
        seconds = time.perf_counter() - started
    texts = [result.text for result in results]
    return Run(seconds, peak_memory(), texts, translator.codec.target.code)


def _open(model: str, engine: Engine) -> Pipeline:
    if not engine.checkpoint:
        return load(model, **engine.options)

    import torch

    from sampan.train.eager import load_eager

    torch.set_num_threads(engine.torch_threads)
    return load_eager(engine.checkpoint, **engine.options)


def peak_memory() -> int | None:
    """This process's peak resident bytes, on Linux. `getrusage` would count its parent's too."""
    if sys.platform != "linux":
        return None
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
