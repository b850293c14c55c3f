"""A benchmark as Markdown, JSON and a picture."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from sampan.bench.reporting import markdown, picture
from sampan.bench.speed.benchmark import Benchmark, Latency, Throughput
from sampan.infer.storage import replacing

FILES = TEXT, JSON, PLOT = "bench.md", "bench.json", "bench.png"


def as_text(benchmark: Benchmark) -> str:
    """A benchmark as Markdown: the machine, then tables of throughput and latency."""
    options = benchmark.throughput[0].engine.options
    providers = {row.engine.name.partition(",")[0]: row.provider for row in benchmark.throughput}
    parts = [
        f"{benchmark.model}, {benchmark.lines:,} lines, beam {options.beam_size}, length penalty "
        f"{options.length_penalty:g}, median of {benchmark.plan.repeats}.\n"
        + "\n".join(f"{_listed(facts)}." for facts in (benchmark.machine, providers))
    ]
    for cell, rows in groupby(benchmark.throughput, lambda row: row.cell):
        parts.append(_throughput_table(cell, list(rows)))
    parts.append(markdown([_latency_row(row) for row in benchmark.latency]))
    return "\n\n".join(filter(None, parts))


def write(benchmark: Benchmark, folder: Path) -> None:
    """Write a benchmark's tables, JSON and plot into a folder."""
    with replacing(folder / TEXT) as file:
        file.write(f"{as_text(benchmark)}\n".encode())
    with replacing(folder / JSON) as file:
        file.write(msgspec.json.format(msgspec.json.encode(benchmark)) + b"\n")
    _draw(benchmark, folder / PLOT)


def _listed(facts: dict[str, str]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in facts.items())


def _throughput_table(cell: str, rows: Sequence[Throughput]) -> str:
    fastest: dict[str, float] = {}
    for row in sorted(rows, key=lambda row: row.lines_per_second):
        if row.engine.library != "Sampan":
            fastest["eager" if row.engine.is_eager else row.engine.library] = row.lines_per_second
    table = []
    for row in rows:
        cells = {
            cell: row.engine.name,
            "Workers x threads": row.engine.split,
            "Batch": str(row.engine.options.batch_tokens),
            "Lines/s": f"{row.lines_per_second:,.1f}",
            "Range": f"{min(row.rates):,.1f} to {max(row.rates):,.1f}",
            "Tokens/s": f"{row.tokens_per_second:,.0f}",
            **{f"x {peer}": f"{row.lines_per_second / rate:.2f}" for peer, rate in fastest.items()},
            "Cold start": f"{row.cold_start:.1f} s",
        }
        if row.peak_bytes:
            cells["Peak MB"] = f"{row.peak_bytes / 1e6:,.0f}"
        if row.equal_to_eager is not None:
            cells["Equal to eager"] = f"{row.equal_to_eager:.1%}"
        if row.bleu is not None:
            cells["BLEU"] = f"{row.bleu:.2f}"
        table.append(cells)
    return markdown(table)


def _latency_row(row: Latency) -> dict[str, str]:
    cells = {
        "One sentence, ms: p50 / p95 / p99": row.engine.name,
        "Workers x threads": row.engine.split,
        "Callers": str(row.callers),
    }
    thirds = zip(("Short", "Middle", "Long"), row.by_length, strict=False)
    for name, group in (("All", row.overall), *thirds):
        times = (f"{1000 * seconds:,.0f}" for seconds in (group.p50, group.p95, group.p99))
        cells[f"{name}, {group.shortest} to {group.longest} tokens"] = " / ".join(times)
    return cells


def _draw(benchmark: Benchmark, path: Path) -> None:
    rows = benchmark.throughput
    alone = [row for row in benchmark.latency if row.callers == 1]
    with picture(path, 12 if alone else 7, max(3.5, 1 + 0.3 * len(rows))) as figure:
        speed = figure.add_subplot(1, 2 if alone else 1, 1)
        speed.barh(
            range(len(rows)),
            [row.lines_per_second for row in rows],
            xerr=[
                [row.lines_per_second - min(row.rates) for row in rows],
                [max(row.rates) - row.lines_per_second for row in rows],
            ],
            color=["tab:blue" if row.engine.library == "Sampan" else "tab:gray" for row in rows],
            tick_label=list(map(_label, rows)),
        )
        speed.invert_yaxis()
        speed.set(xlabel="Lines/s: median and range")
        if alone:
            latency = figure.add_subplot(1, 2, 2)
            for row in alone:
                lengths = [(group.shortest + group.longest) / 2 for group in row.by_length]
                label = f"{row.engine.name}, {row.engine.split}"
                latency.plot(lengths, [1000 * g.p50 for g in row.by_length], "o-", label=label)
            latency.set(xlabel="Source tokens", ylabel="One sentence, p50 in ms", ylim=(0, None))
            latency.legend(fontsize="small")


def _label(row: Throughput) -> str:
    engine = row.engine
    return f"{row.cell} | {engine.name}, {engine.split}, batch {engine.options.batch_tokens}"
