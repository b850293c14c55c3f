"""Plan a benchmark and run it. Engines take turns, so that a machine's drift hits all alike."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from sampan.bench.speed import runs
from sampan.bench.speed.engines import Engine, source_lengths
from sampan.bench.speed.entrants import (
    Trial,
    finalists,
    peer_engines,
    sampan_engines,
    tune,
    with_options,
)
from sampan.bench.speed.figures import Latency, Throughput, summarise_latency, summarise_runs
from sampan.bench.speed.machine import machine_facts
from sampan.infer import Options, SampanError

log = logging.getLogger(__name__)

BASE = "As given"
CALLERS = (1, 4, 16)


class Plan(Struct, frozen=True, kw_only=True):
    repeats: int = 3
    latency_lines: int = 96
    eager: bool = True
    copies: int = 1  # above 1, Sampan also runs once on the input repeated so often
    # A sweep changes one setting at a time, for Sampan's default precision and the fastest peer.
    beam_sizes: Sequence[int] = ()
    batch_sizes: Sequence[int] = ()
    thread_counts: Sequence[int] = ()


class Benchmark(Struct):
    model: str
    lines: int
    plan: Plan
    machine: dict[str, str]
    throughput: list[Throughput]
    latency: list[Latency]
    trials: list[Trial]


class _Entry(NamedTuple):
    cell: str
    engine: Engine
    copies: int = 1


def run_benchmark(
    model: str, lines: Sequence[str], references: Sequence[str] | None, options: Options, plan: Plan
) -> Benchmark:
    ours = sampan_engines(model, options)
    leader = ours[0]
    # These two come first, so that a bad value fails before anything is timed.
    variations = _variations(leader, plan)
    other_batches = [with_options(leader, batch_tokens=size) for size in plan.batch_sizes]
    if leader.options.prune and leader.options.beam_size > 1:
        ours.insert(1, with_options(leader, prune=False))
    entries = [_Entry(BASE, engine) for engine in ours]
    trials: list[Trial] = []

    def enter_tuned(cell: str, peer: Engine) -> None:
        trials.extend(tried := tune(peer, lines))
        entries.extend(_Entry(cell, engine) for engine in finalists(tried))

    with tempfile.TemporaryDirectory(prefix="sampan-bench-") as scratch:
        peers = []
        for peer in peer_engines(model, leader, Path(scratch)):
            if peer.is_eager and not plan.eager:
                continue
            try:
                enter_tuned(BASE, peer)
                peers.append(peer)
            except SampanError as error:
                log.warning(f"{peer.library} is left out, since it fails here. {error}")
        for cell, change in variations.items():
            entries.append(_Entry(cell, with_options(leader, change.get("threads"), **change)))
            for peer in peers[:1]:
                enter_tuned(cell, with_options(peer, **change))
        entries += [_Entry(BASE, engine) for engine in other_batches]
        if plan.copies > 1:
            entries.append(_Entry(f"Input x {plan.copies}", leader, plan.copies))

        cells = _measure_throughput(list(dict.fromkeys(entries)), lines, plan.repeats)
        latency = _measure_latency([leader, *peers], lines, plan)
    language = leader.codec().target.code
    throughput = [row for cell in cells for row in summarise_runs(*cell, references, language)]
    machine = machine_facts(leader.options.device)
    return Benchmark(model, len(lines), plan, machine, throughput, latency, trials)


def _variations(leader: Engine, plan: Plan) -> dict[str, dict[str, Any]]:
    changes = {f"Beam {size}": {"beam_size": size} for size in plan.beam_sizes}
    changes |= {f"Threads: {count}": {"threads": count} for count in plan.thread_counts}
    return {cell: c for cell, c in changes.items() if with_options(leader, **c) != leader}


def _measure_throughput(
    entries: Sequence[_Entry], lines: Sequence[str], repeats: int
) -> list[tuple[str, int, dict[Engine, list[runs.Run]]]]:
    """For each cell, the lines that a run translates, and each engine's runs."""
    cells: dict[tuple[str, int], dict[Engine, list[runs.Run]]] = defaultdict(dict)
    for repeat in range(repeats):
        for cell, engine, copies in entries:
            if copies == 1 or repeat == 0:
                run, count = runs.throughput(engine, lines, copies), len(lines) * copies
                log.info(f"{cell}, {engine.name}: {count / run.seconds:,.1f} lines/s.")
                cells[cell, count].setdefault(engine, []).append(run)
    return [(*key, measured) for key, measured in cells.items()]


def _measure_latency(engines: Sequence[Engine], lines: Sequence[str], plan: Plan) -> list[Latency]:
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
