"""Plan a benchmark and run it. Engines take turns, so that a machine's drift hits all alike."""

import logging
import platform
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cpuinfo import get_cpu_info
from msgspec import Struct

from sampan.bench.scoring import bleu
from sampan.bench.speed import runs, selection
from sampan.bench.speed.engines import Engine, source_lengths
from sampan.bench.speed.runs import Measurement
from sampan.bench.speed.selection import Trial, with_options
from sampan.infer import Options, SampanError
from sampan.infer.engine import cuda
from sampan.infer.engine.devices import usable_cores

log = logging.getLogger(__name__)

BASE = "As given"
CALLERS = (1, 4, 16)

_PACKAGES = ("sampan", "onnxruntime", "onnxruntime-gpu", "ctranslate2", "torch", "transformers")
_INT8_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")


class Throughput(Struct, kw_only=True):
    """An engine's speed, memory and quality on the whole input."""

    cell: str  # the engines of a cell have the same input, search and cores
    engine: Engine
    provider: str
    rates: list[float]  # the lines a second of each run
    lines_per_second: float  # this and the next two are medians
    tokens_per_second: float
    cold_start: float
    peak_bytes: int | None
    equal_to_eager: float | None
    bleu: float | None


class Percentiles(Struct):
    """Percentiles of latency in seconds, over sentences of `shortest` to `longest` tokens."""

    shortest: int
    longest: int
    sentences: int
    p50: float
    p95: float
    p99: float


class Latency(Struct):
    """The time that an engine takes for one sentence, with a number of callers at once."""

    engine: Engine
    callers: int
    overall: Percentiles
    by_length: list[Percentiles]


class BenchmarkPlan(Struct, frozen=True, kw_only=True):
    """What a benchmark measures, and how often."""

    repeats: int = 3
    latency_lines: int = 96
    eager: bool = True
    copies: int = 1  # above 1, Sampan also runs once on the input repeated so often
    # A sweep changes one setting at a time, for Sampan's default precision and the fastest peer.
    beam_sizes: Sequence[int] = ()
    batch_sizes: Sequence[int] = ()
    thread_counts: Sequence[int] = ()


class Benchmark(Struct):
    """All that `sampan bench` reports."""

    model: str
    lines: int
    plan: BenchmarkPlan
    machine: dict[str, str]
    throughput: list[Throughput]
    latency: list[Latency]
    trials: list[Trial]


class _Entry(NamedTuple):
    cell: str
    engine: Engine
    copies: int = 1


def run_benchmark(
    model: str,
    lines: Sequence[str],
    references: Sequence[str] | None,
    options: Options,
    plan: BenchmarkPlan,
) -> Benchmark:
    """Tune the peers, then measure them and Sampan on the lines."""
    ours = selection.sampan_engines(model, options)
    default = ours[0]
    # These two come first, so that a bad value fails before anything is timed.
    variations = _variations(default, plan)
    other_batches = [with_options(default, batch_tokens=size) for size in plan.batch_sizes]
    if default.options.prune and default.options.beam_size > 1:
        ours.insert(1, with_options(default, prune=False))
    entries = [_Entry(BASE, engine) for engine in ours]
    trials: list[Trial] = []

    def add_tuned(cell: str, peer: Engine) -> None:
        trials.extend(tried := selection.tune(peer, lines))
        entries.extend(_Entry(cell, engine) for engine in selection.best_settings(tried))

    with tempfile.TemporaryDirectory(prefix="sampan-bench-") as scratch:
        peers = []
        for peer in selection.peer_engines(model, default, Path(scratch)):
            if peer.is_eager and not plan.eager:
                continue
            try:
                add_tuned(BASE, peer)
                peers.append(peer)
            except SampanError as error:
                log.warning(f"{peer.library} is left out, since it fails here. {error}")
        for cell, change in variations.items():
            entries.append(_Entry(cell, with_options(default, change.get("threads"), **change)))
            for peer in peers[:1]:
                add_tuned(cell, with_options(peer, **change))
        entries += [_Entry(BASE, engine) for engine in other_batches]
        if plan.copies > 1:
            entries.append(_Entry(f"Input x {plan.copies}", default, plan.copies))

        cells = _measure_throughput(list(dict.fromkeys(entries)), lines, plan.repeats)
        latency = _measure_latency([default, *peers], lines, plan)
    language = default.codec().target.code
    throughput = [row for cell in cells for row in summarise_runs(*cell, references, language)]
    machine = machine_facts(default.options.device)
    return Benchmark(model, len(lines), plan, machine, throughput, latency, trials)


def _variations(default: Engine, plan: BenchmarkPlan) -> dict[str, dict[str, Any]]:
    changes = {f"Beam {size}": {"beam_size": size} for size in plan.beam_sizes}
    changes |= {f"Threads: {count}": {"threads": count} for count in plan.thread_counts}
    return {cell: c for cell, c in changes.items() if with_options(default, **c) != default}


def _measure_throughput(
    entries: Sequence[_Entry], lines: Sequence[str], repeats: int
) -> list[tuple[str, int, dict[Engine, list[Measurement]]]]:
    """For each cell, the lines that a run translates, and each engine's runs."""
    cells: dict[tuple[str, int], dict[Engine, list[Measurement]]] = defaultdict(dict)
    for repeat in range(repeats):
        for cell, engine, copies in entries:
            if copies == 1 or repeat == 0:
                run, count = runs.throughput(engine, lines, copies), len(lines) * copies
                log.info(f"{cell}, {engine.name}: {count / run.seconds:,.1f} lines/s.")
                cells[cell, count].setdefault(engine, []).append(run)
    return [(*key, measured) for key, measured in cells.items()]


def _measure_latency(
    engines: Sequence[Engine], lines: Sequence[str], plan: BenchmarkPlan
) -> list[Latency]:
    """One caller gets all threads on its sentence; several get a worker for each thread."""
    texts = [line for line in lines if line.strip()]
    count = min(plan.latency_lines, len(texts))
    sample = [texts[index * len(texts) // count] for index in range(count)]
    setups: dict[Engine, Sequence[int]] = {}
    for engine in engines:
        setups[with_options(engine, 1)] = CALLERS[:1]
        setups[with_options(engine, engine.options.threads)] = CALLERS

    seconds: dict[tuple[Engine, int], list[float]] = defaultdict(list)
    lengths: list[int] = []
    for part in filter(None, (sample[start :: plan.repeats] for start in range(plan.repeats))):
        log.info(f"Timing {len(part)} single sentences on each engine.")
        lengths += source_lengths(engines[0].codec(), part)
        for engine, callers in setups.items():
            for number, found in zip(callers, runs.latencies(engine, part, callers), strict=True):
                seconds[engine, number] += found
    return [summarise_latency(*setup, found, lengths) for setup, found in seconds.items()]


def summarise_runs(
    cell: str,
    lines: int,
    measured: Mapping[Engine, Sequence[Measurement]],
    references: Sequence[str] | None,
    language: str,
) -> Iterator[Throughput]:
    """The throughput of each engine of a cell, from its repeated measurements."""
    eager = next((own[0].texts for engine, own in measured.items() if engine.is_eager), None)
    for engine, own in measured.items():
        rates, texts = [lines / run.seconds for run in own], own[0].texts
        yield Throughput(
            cell=cell,
            engine=engine,
            provider=own[0].provider,
            rates=rates,
            lines_per_second=statistics.median(rates),
            tokens_per_second=statistics.median(run.target_tokens / run.seconds for run in own),
            cold_start=statistics.median(run.cold_start for run in own),
            peak_bytes=max(run.peak_bytes or 0 for run in own) or None,
            equal_to_eager=statistics.mean(map(str.__eq__, texts, eager)) if eager else None,
            bleu=bleu(texts, references, language) if references else None,
        )


def summarise_latency(
    engine: Engine, callers: int, seconds: Sequence[float], lengths: Sequence[int]
) -> Latency:
    """The percentiles of all the sentences, and of each third of them by length."""

    def percentiles(chosen: Sequence[int]) -> Percentiles:
        times = np.percentile([seconds[index] for index in chosen], (50, 95, 99)).tolist()
        return Percentiles(lengths[chosen[0]], lengths[chosen[-1]], len(chosen), *times)

    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    thirds = [part.tolist() for part in np.array_split(order, 3) if len(part)]
    return Latency(engine, callers, percentiles(order), list(map(percentiles, thirds)))


def machine_facts(device: str) -> dict[str, str]:
    """The hardware and the packages' versions, to state beside a measurement."""
    cpu = get_cpu_info()
    features = [flag for flag in _INT8_FEATURES if flag in cpu.get("flags", ())]
    facts = {
        "CPU": ", ".join([cpu.get("brand_raw", platform.machine()), *features]),
        "Cores": str(usable_cores()),
        "Python": platform.python_version(),
    }
    if device != "cpu":
        facts["GPU"] = cuda.driver().gpus[int(device.partition(":")[2])].name
    return facts | {p: found.version for p in _PACKAGES for found in metadata.distributions(name=p)}
