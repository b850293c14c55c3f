"""Latency: how long a call takes, alone and beside other callers."""

import statistics
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import cycle, islice

import numpy as np
from msgspec import Struct

from sampan.bench.speed.engines import Engine, OpenEngine, source_lengths
from sampan.bench.speed.runs import WARM_UP_LINES, open_on_its_cores

CALLERS = (1, 4, 16)
THREADS, THREADED_LINES, BULK_LINES = 32, 256, 400

_CALLS_ALONE = 9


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


class Sharing(Struct, kw_only=True):
    """What callers of one translator cost each other. Times are in seconds."""

    engine: Engine
    in_one_call: float  # `THREADED_LINES` lines
    from_threads: float  # the same, from `THREADS` threads that each call with one at a time
    short_tokens: int  # of the short call's line
    short_alone: float  # a median
    short_during: list[float]  # each call that began during another caller's `BULK_LINES` lines


def setups(engine: Engine, concurrency: bool) -> Mapping[Engine, Sequence[int]]:
    """The callers to try with all threads on one sentence, and with a worker for each thread."""
    apart = {engine.with_options(engine.threads): CALLERS if concurrency else CALLERS[:1]}
    if engine.library == "fxtranslate":  # which has only one thread for a sentence
        return apart
    return {engine.with_options(1): CALLERS[:1], **apart}


def latencies(engine: Engine, lines: Sequence[str], callers: Sequence[int]) -> list[Latency]:
    """Time calls of one line each, in this process, with each number of callers."""
    opened, found = open_on_its_cores(engine), []
    lengths = source_lengths(opened.codec, lines)
    for count in callers:
        first_wave = list(islice(cycle(lines), count))  # it warms up, and meets an empty queue
        seconds = _from_threads(opened, [*first_wave, *lines], count)[count:]
        found.append(summarise_latency(engine, count, seconds, lengths))
    return found


def sharing(engine: Engine, lines: Sequence[str]) -> Sharing:
    """Time many callers against one, and a short call beside a long one, in this process."""
    opened, short = open_on_its_cores(engine), min(lines, key=len)
    threaded, bulk = (list(islice(cycle(lines), count)) for count in (THREADED_LINES, BULK_LINES))
    _call(opened, *lines[:WARM_UP_LINES])
    in_one_call = _call(opened, *threaded)
    started = time.perf_counter()
    _from_threads(opened, threaded, THREADS)
    from_threads = time.perf_counter() - started

    alone, during = statistics.median(_call(opened, short) for _ in range(_CALLS_ALONE)), []
    with ThreadPoolExecutor(1) as other:
        long_call = other.submit(_call, opened, *bulk)
        # The pause lets the long call begin, and then keeps it busy between the short ones.
        while wait([long_call], timeout=3 * alone).not_done:
            during.append(_call(opened, short))
        long_call.result()
    return Sharing(
        engine=engine,
        in_one_call=in_one_call,
        from_threads=from_threads,
        short_tokens=source_lengths(opened.codec, [short])[0],
        short_alone=alone,
        short_during=during,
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


def _from_threads(opened: OpenEngine, lines: Sequence[str], threads: int) -> list[float]:
    """The seconds of each line, when some threads each call with one line after another."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(partial(_call, opened), lines))


def _call(opened: OpenEngine, *lines: str) -> float:
    started = time.perf_counter()
    list(opened.texts(lines))
    return time.perf_counter() - started
