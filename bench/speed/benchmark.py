"""Run a benchmark. Engines take turns, so that a machine's drift hits all alike."""

import logging
import platform
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib import metadata
from typing import NamedTuple

from cpuinfo import get_cpu_info
from msgspec import Struct

from sampan.bench.speed import budget, latency, runs, selection
from sampan.bench.speed.comparison import (
    MOST_SCORED_LINES,
    Choice,
    Comparison,
    Judge,
    Throughput,
    comparisons,
    exact_search,
)
from sampan.bench.speed.engines import Engine
from sampan.bench.speed.latency import Latency, Sharing
from sampan.bench.speed.processes import OwnProcess, in_own_process
from sampan.bench.speed.runs import Measurement
from sampan.bench.speed.selection import BenchmarkPlan, Entry, Trial
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.driver import driver
from sampan.infer.errors import Message

log = logging.getLogger(__name__)

_PACKAGES = (
    "sampan",
    "onnxruntime",
    "onnxruntime-gpu",
    "ctranslate2",
    "fxtranslate",
    "torch",
    "transformers",
)
_INT8_FEATURES = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")


class Benchmark(Struct, kw_only=True):
    """All that `sampan bench` reports."""

    models: list[str]
    input_lines: int  # that are not blank
    lines: int  # of the sample
    is_complete: bool
    plan: BenchmarkPlan
    machine: dict[str, str]
    throughput: list[Throughput]
    comparisons: list[Comparison]
    choices: list[Choice]  # one, or without references one for each model
    latency: list[Latency]
    sharing: list[Sharing]
    trials: list[Trial]


class _Step(NamedTuple):
    """One piece of a benchmark's work. It may return a result in words."""

    engine: Engine
    doing: str
    seconds: float  # that it is expected to take
    run: Callable[[], str | None]


class BenchmarkRun:
    """A benchmark in progress, which has a result at any time after its first measurement."""

    def __init__(
        self,
        models: Sequence[str],
        lines: Sequence[str],
        references: Sequence[str] | None,
        options: Options,
        plan: BenchmarkPlan,
    ) -> None:
        self._plan, self._models = plan, list(dict.fromkeys(models))
        self._entries = [
            entry
            for model in self._models
            for entry in selection.entries(model, options, plan, bool(references))
        ]
        selection.require_peers(plan, self._entries)
        # A sample is the start of this order, so a larger one holds every smaller one.
        self._order = [index for index, line in enumerate(lines) if line.strip()]
        random.Random(0).shuffle(self._order)
        self._lines, self._references = lines, references
        self._count, self._is_complete = len(self._order), False

        self._defaults: dict[str, Engine] = {}  # each model's first row, prepared
        self._unit_seconds: dict[str, float] = {}  # each model's, for `budget.relative_cost`
        self._ready: dict[Entry, Engine] = {}
        self._measured: dict[Entry, list[Measurement]] = {}
        self._latency: list[Latency] = []
        self._sharing: list[Sharing] = []
        self._trials: list[Trial] = []

    def measure(self) -> None:
        """Size the sample by a first short run of Sampan, then take every step of the plan."""
        began = time.monotonic()
        for entry in self._entries:
            if entry.engine.model not in self._defaults:
                self._pilot(entry.engine)
        steps = list(self._steps(*self._size(time.monotonic() - began)))
        progress = budget.Progress(sum(step.seconds for step in steps))
        log.info(f"Measuring on {self._count:,} of {len(self._order):,} lines; {progress.left}.")
        failed = set()
        with progress.shown():
            for engine, doing, seconds, run in steps:
                found = None
                with progress.step(f"{doing} {self._name(engine)}", seconds):
                    try:
                        found = None if (engine.model, engine.name) in failed else run()
                    except SampanError as error:
                        if engine.library == "Sampan":
                            raise
                        log.warning(
                            Message("{} is left out, since it fails here. {}", engine.name, error)
                        )
                        failed.add((engine.model, engine.name))
                if found:
                    log.info(f"{self._name(engine)}: {found}; {progress.left}.")
        self._is_complete = True

    def result(self) -> Benchmark | None:
        """What has been measured so far, with its scores."""
        if not (self._measured or self._latency or self._sharing):
            return None
        rows = [self._throughput(entry, measured) for entry, measured in self._measured.items()]
        found = zip(rows, self._measured.values(), strict=True)
        texts = {row.engine: measured[0].texts for row, measured in found if not row.variation}
        references = self._references and self._sample(self._references)
        choices, compared = [], []
        for models in [self._models] if references else [[model] for model in self._models]:
            judge, group = None, {e: written for e, written in texts.items() if e.model in models}
            if group and (references or (self._plan.agreement and exact_search(list(group)))):
                judge = Judge(group, references, next(iter(group)).codec().target.code)
                scored = [row for row in rows if row.engine in group and not row.variation]
                choices.append(judge.choose(scored))
            for model in models:
                compared += comparisons([row for row in rows if row.engine.model == model], judge)
        return Benchmark(
            models=self._models,
            input_lines=len(self._order),
            lines=self._count,
            is_complete=self._is_complete,
            plan=self._plan,
            machine=machine_facts(self._entries[0].engine.options.device),
            throughput=rows,
            comparisons=compared,
            choices=choices,
            latency=self._latency,
            sharing=self._sharing,
            trials=self._trials,
        )

    def _pilot(self, engine: Engine) -> None:
        self._defaults[engine.model] = ready = selection.prepared(engine)
        shuffled = [self._lines[index] for index in self._order[:100_000]]
        count, seconds = in_own_process(runs.pilot, ready, shuffled)
        self._unit_seconds[engine.model] = seconds / count / budget.relative_cost(engine)
        log.info(f"{self._name(engine)}: {count / seconds:,.1f} lines/s on a first {count:,}.")

    def _size(self, spent: float) -> tuple[int, int]:
        """Settle the lines of the sample, and return them with the number of repeats."""
        plan, least_repeats = self._plan, self._plan.repeats or 1

        def fits(count: int, repeats: int = least_repeats) -> bool:
            if plan.seconds is None:
                return True
            # A download or a long export must not use up the time.
            left = plan.seconds - min(spent, plan.seconds / 4)
            scoring = min(count, MOST_SCORED_LINES) * len(self._entries) * budget.SCORING_SECONDS
            return sum(step.seconds for step in self._steps(count, repeats)) + scoring <= left

        available = len(self._order)
        self._count = min(plan.lines or budget.sample_size(available, fits), available)
        return self._count, plan.repeats or next((n for n in (3, 2) if fits(self._count, n)), 1)

    def _steps(self, count: int, repeats: int) -> Iterator[_Step]:
        """The plan's steps for a sample of `count` lines, the most telling first."""
        plan, weights = self._plan, set[tuple[str, str, str]]()
        for repeat in range(repeats if plan.throughput else 0):
            for entry in (entry for entry in self._entries if not (repeat and entry.once)):
                engine = entry.engine
                start, seconds = budget.start_seconds(engine), self._seconds(engine, count)
                key = engine.model, engine.library, engine.options.precision
                if not repeat:
                    is_new = weights and key not in weights and not engine.is_eager
                    expected = budget.PREPARING_SECONDS if is_new else 0
                    yield _Step(engine, "preparing", expected, partial(self._prepare, entry))
                    weights.add(key)
                if not repeat and plan.tune and engine.is_tunable:
                    expected = start + budget.TRIALS * min(seconds, budget.MOST_TRIAL_SECONDS)
                    yield _Step(engine, "tuning", expected, partial(self._tune, entry))
                expected = start + entry.copies * seconds
                yield _Step(engine, "timing", expected, partial(self._time, entry))
        if plan.latency_lines:
            yield from self._latency_steps()

    def _latency_steps(self) -> Iterator[_Step]:
        """Latency is measured for the first row of each model and library."""
        plan, firsts = self._plan, dict[tuple[str, str], Engine]()
        for entry in self._entries:
            firsts.setdefault((entry.engine.model, entry.engine.library), entry.engine)
        count = min(plan.latency_lines, len(self._order))
        for first in firsts.values():
            if plan.concurrency and first.library == "Sampan":
                seconds = self._seconds(first, 3 * latency.THREADED_LINES + latency.BULK_LINES)
                yield _Step(first, "callers of", seconds, partial(self._time_callers, first))
            for engine, callers in latency.setups(first, plan.concurrency).items():
                seconds = self._seconds(engine, count) * budget.UNBATCHED * (1 + len(callers)) / 2
                run = partial(self._time_sentences, engine, count, callers)
                yield _Step(engine, "latency of", budget.start_seconds(engine) + seconds, run)

    def _prepare(self, entry: Entry) -> None:
        self._ready[entry] = self._prepared(entry.engine)

    def _prepared(self, engine: Engine) -> Engine:
        engine = selection.prepared(engine, self._defaults[engine.model].bundle)
        if not engine.is_tunable:
            return engine
        return selection.with_usual_batch(engine, self._sample(self._lines))

    def _tune(self, entry: Entry) -> str:
        start = self._ready[entry]
        count = max(budget.LEAST_LINES, int(budget.MOST_TRIAL_SECONDS / self._seconds(start, 1)))
        lines = self._sample(self._lines, min(count, self._count))
        with closing(OwnProcess()) as process:
            trials = selection.tune(start, lines, lambda e: process.call(runs.rate, e, lines))
        self._trials += trials
        self._ready[entry] = best = trials[0].engine
        return f"best with {best.split} and batches of {best.options.batch_tokens:,}"

    def _time(self, entry: Entry) -> str:
        run = runs.throughput(self._ready[entry], self._sample(self._lines), entry.copies)
        self._measured.setdefault(entry, []).append(run)
        rate = f"{self._count * entry.copies / run.seconds:,.1f} lines/s"
        return f"{rate} with {entry.variation}" if entry.variation else rate

    def _time_sentences(self, engine: Engine, count: int, callers: Sequence[int]) -> str:
        lines = self._sample(self._lines, count)
        found = in_own_process(latency.latencies, self._prepared(engine), lines, callers)
        self._latency += found
        return f"{1000 * found[0].overall.p50:,.0f} ms a sentence with {engine.split}"

    def _time_callers(self, engine: Engine) -> str:
        lines = [self._lines[index] for index in self._order[: latency.BULK_LINES]]
        found = in_own_process(latency.sharing, self._prepared(engine), lines)
        self._sharing.append(found)
        ratio = found.from_threads / found.in_one_call
        return f"{latency.THREADS} callers take {ratio:.2f} x the time of one"

    def _throughput(self, entry: Entry, measured: Sequence[Measurement]) -> Throughput:
        rates = [self._count * entry.copies / run.seconds for run in measured]
        return Throughput(
            engine=self._ready[entry],
            variation=entry.variation,
            provider=measured[0].provider,
            batch_tokens=measured[0].batch_tokens,
            rates=rates,
            lines_per_second=statistics.median(rates),
            tokens_per_line=measured[0].target_tokens / (self._count * entry.copies),
            tokens_per_second=statistics.median(r.target_tokens / r.seconds for r in measured),
            busy_cores=statistics.median(r.processor_seconds / r.seconds for r in measured),
            cold_start=statistics.median(run.cold_start for run in measured),
            peak_bytes=max(run.peak_bytes or 0 for run in measured) or None,
        )

    def _sample(self, lines: Sequence[str], count: int | None = None) -> list[str]:
        return [lines[index] for index in sorted(self._order[: count or self._count])]

    def _seconds(self, engine: Engine, count: int) -> float:
        return count * self._unit_seconds[engine.model] * budget.relative_cost(engine)

    def _name(self, engine: Engine) -> str:
        return f"{engine.model}, {engine.setting}" if len(self._models) > 1 else engine.setting


def run_benchmark(
    models: Sequence[str],
    lines: Sequence[str],
    references: Sequence[str] | None,
    options: Options,
    plan: BenchmarkPlan,
) -> Benchmark:
    """Run a benchmark to its end."""
    run = BenchmarkRun(models, lines, references, options, plan)
    run.measure()
    benchmark = run.result()
    assert benchmark
    return benchmark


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
        facts["GPU"] = driver().gpus[int(device.partition(":")[2])].name
    return facts | {p: found.version for p in _PACKAGES for found in metadata.distributions(name=p)}
