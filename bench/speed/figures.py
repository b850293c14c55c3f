"""From runs to the figures that a benchmark reports."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from sampan.bench.speed.engines import Engine
from sampan.bench.speed.runs import Run
from sampan.train.scoring import bleu


class Throughput(Struct, kw_only=True):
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
    """Seconds, over sentences of `shortest` to `longest` tokens."""

    shortest: int
    longest: int
    sentences: int
    p50: float
    p95: float
    p99: float


class Latency(Struct):
    engine: Engine
    callers: int
    overall: Percentiles
    by_length: list[Percentiles]


def summarise_runs(
    cell: str,
    lines: int,
    measured: Mapping[Engine, Sequence[Run]],
    references: Sequence[str] | None,
    language: str,
) -> Iterator[Throughput]:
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
    """Overall, and for each third of the sentences by length."""

    def percentiles(chosen: Sequence[int]) -> Percentiles:
        times = np.percentile([seconds[index] for index in chosen], (50, 95, 99)).tolist()
        return Percentiles(lengths[chosen[0]], lengths[chosen[-1]], len(chosen), *times)

    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    thirds = [part.tolist() for part in np.array_split(order, 3) if len(part)]
    return Latency(engine, callers, percentiles(order), list(map(percentiles, thirds)))
