"""A benchmark as Markdown, JSON and a plot."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from sampan.bench.speed.benchmark import Benchmark
from sampan.bench.speed.comparison import SIGNIFICANT, Choice, Comparison, Difference, Throughput
from sampan.bench.speed.engines import Engine
from sampan.bench.speed.latency import BULK_LINES, THREADED_LINES, THREADS, Latency, Sharing
from sampan.bench.speed.plot import draw
from sampan.infer.storage import replacing
from sampan.train.reporting import markdown

FILES = TEXT, JSON, PLOT = "bench.md", "bench.json", "bench.png"

_METRICS = ("BLEU", "chrF")


def as_text(benchmark: Benchmark) -> str:
    """A benchmark as Markdown: how it ran, its tables, and last the setting to use."""
    by_model = len(benchmark.models) > 1

    def table(*rows: tuple[Engine, dict[str, str]]) -> str:
        return markdown([{"Model": e.model} | cells if by_model else cells for e, cells in rows])

    rows = sorted(benchmark.throughput, key=lambda row: _place(benchmark, row))
    is_repeated = any(len(row.rates) > 1 for row in rows)
    sections = {
        "Speed against quality": [
            table(*((r.engine, _quality_row(r, is_repeated)) for r in rows if not r.variation)),
            _legend(benchmark),
        ],
        "Sampan against its peers": [
            table(*((pair.ours, _comparison_row(pair)) for pair in benchmark.comparisons)),
            _peers_note(benchmark),
        ],
        "Each run": [table(*((row.engine, _details_row(row)) for row in rows))],
        "Latency of one sentence, in ms": [
            table(*((r.engine, _latency_row(r, benchmark.latency)) for r in benchmark.latency))
        ],
        "Callers that share a translator": [
            table(
                *(
                    (shared.engine, row)
                    for shared in benchmark.sharing
                    for row in _sharing_rows(shared)
                )
            )
        ],
        "Which setting to use": [_advice(benchmark, choice) for choice in benchmark.choices],
    }
    parts = [_heading(benchmark)]
    for title, paragraphs in sections.items():
        if paragraphs and paragraphs[0]:
            parts += [f"## {title}", *filter(None, paragraphs)]
    return "\n\n".join(parts)


def write(benchmark: Benchmark, folder: Path) -> None:
    """Write a benchmark's tables, JSON and plot into a folder."""
    with replacing(folder / TEXT) as file:
        file.write(f"{as_text(benchmark)}\n".encode())
    with replacing(folder / JSON) as file:
        file.write(msgspec.json.format(msgspec.json.encode(benchmark)) + b"\n")
    draw(benchmark, folder / PLOT)


def _heading(benchmark: Benchmark) -> str:
    lines = f"{benchmark.lines:,} lines"
    if benchmark.lines < benchmark.input_lines:
        lines = f"a sample of {lines} out of {benchmark.input_lines:,}"
    providers = {
        f"{row.engine.library} {row.engine.options.precision}": row.provider
        for row in benchmark.throughput
    }
    first = (benchmark.throughput or benchmark.latency or benchmark.sharing)[0].engine
    sentences = [
        f"{', '.join(benchmark.models)} on {lines}, with --raw and a length penalty of "
        f"{first.options.length_penalty:g}",
        *("; ".join(map(": ".join, facts.items())) for facts in (benchmark.machine, providers)),
        "" if benchmark.is_complete else "The run ended early, and this is what it had measured",
    ]
    return "\n".join(f"{sentence}." for sentence in sentences if sentence)


def _place(benchmark: Benchmark, row: Throughput) -> tuple[int, ...]:
    """Each engine's beams stand together, in the order of its first run."""
    order = [(other.engine.model, other.engine.name) for other in benchmark.throughput]
    engine = row.engine
    model, first = benchmark.models.index(engine.model), order.index((engine.model, engine.name))
    if row.variation:
        return model, 1
    return model, 0, engine.library != "Sampan", first, -engine.options.beam_size


def _quality_row(row: Throughput, is_repeated: bool) -> dict[str, str]:
    cells = {
        "Engine": row.engine.name,
        "Beam": str(row.engine.options.beam_size),
        "Lines/s": f"{row.lines_per_second:,.1f}",
    }
    if is_repeated:
        span = f"{min(row.rates):,.1f} to {max(row.rates):,.1f}"
        cells["Range"] = span if len(row.rates) > 1 else "one run"
    if quality := row.quality:
        for name, score in zip(_METRICS, (quality.bleu, quality.chrf), strict=True):
            cells[name] = f"{score.score:.2f} ± {score.margin:.2f}"
        gaps = zip(_METRICS, quality.from_best or (), strict=False)
        lower = " and ".join(name for name, gap in gaps if gap.is_lower)
        cells["Below the best"] = (lower or "no") if quality.from_best else "the best"
        if quality.same_lines is not None:
            cells["Same lines"] = f"{quality.same_lines:.1%}"
    if row.peak_bytes:
        cells["Peak MB"] = f"{row.peak_bytes / 1e6:,.0f}"
    return cells


def _legend(benchmark: Benchmark) -> str:
    runs = max((len(row.rates) for row in benchmark.throughput), default=0)
    sentences = [
        f"A rate is the median of {runs} runs."
        if runs > 1
        else "A rate is that of one run, and moves with the machine's load; --repeats gives more."
    ]
    if not benchmark.choices:
        return sentences[0]
    choice = benchmark.choices[0]
    sentences.append(
        f"± spans a 95% confidence interval over {choice.lines:,} lines. A score is below the best "
        f"if a paired bootstrap test gives p < {SIGNIFICANT}."
    )
    if choice.exact:
        sentences.append(
            "There are no references, so scores are agreement with Sampan's unpruned search in "
            f"{choice.exact.options.precision}, and the best is the setting nearest to it."
        )
    if any(row.quality and row.quality.same_lines is not None for row in benchmark.throughput):
        sentences.append("Same lines are those that equal the unpruned search's.")
    return "\n".join(sentences)


def _comparison_row(pair: Comparison) -> dict[str, str]:
    cells = {
        "Sampan": _varied(pair.ours, pair.variation).removeprefix("Sampan "),
        "Against": _varied(pair.theirs, pair.variation),
        "Speed": f"{pair.speed:.2f} x",
    }
    if pair.memory:
        cells["Peak memory"] = f"{pair.memory:.2f} x"
    return cells | dict(zip(_METRICS, map(_difference, pair.quality or ()), strict=False))


def _difference(difference: Difference) -> str:
    verdict = "lower" if difference.points < 0 else "higher"
    if difference.p_value >= SIGNIFICANT:
        verdict = "within noise"
    return f"{difference.points:+.2f}, {verdict} (p = {difference.p_value:.3f})"


def _peers_note(benchmark: Benchmark) -> str:
    if not any(pair.theirs.is_tunable for pair in benchmark.comparisons):
        return ""
    if benchmark.plan.tune:
        return "Each peer ran with the batch and the split of threads that were best at that beam."
    return "The peers ran with a usual batch. --tune finds their best, which may be faster."


def _details_row(row: Throughput) -> dict[str, str]:
    cells = {
        "Setting": _varied(row.engine, row.variation),
        "Workers": row.engine.split,
        "Batch tokens": f"{row.batch_tokens:,}" if row.batch_tokens else "one sentence",
        "Lines/s": f"{row.lines_per_second:,.1f}",
        "Tokens/line": f"{row.tokens_per_line:,.1f}",
        "Tokens/s": f"{row.tokens_per_second:,.0f}",
        "Busy cores": f"{row.busy_cores:.2f}",
        "Cold start": f"{row.cold_start:.1f} s",
    }
    return cells | ({"Peak MB": f"{row.peak_bytes / 1e6:,.0f}"} if row.peak_bytes else {})


def _varied(engine: Engine, variation: str) -> str:
    return f"{engine.setting}, {variation}" if variation else engine.setting


def _latency_row(row: Latency, rows: Sequence[Latency]) -> dict[str, str]:
    """Sampan's rows also say how they compare with the first peer, at its better split."""
    engine, overall = row.engine, row.overall
    cells = {"Setting": engine.setting, "Workers": engine.split, "Callers": str(row.callers)}
    cells |= {name: _ms(getattr(overall, name)) for name in ("p50", "p95", "p99")}
    for name, group in zip(("short", "middle", "long"), row.by_length, strict=False):
        cells[f"p50, {name}"] = f"{_ms(group.p50)} ({group.shortest} to {group.longest} tokens)"
    same_search = [
        r for r in rows if (r.engine.model, r.engine.search) == (engine.model, engine.search)
    ]
    peers = [r for r in same_search if r.engine.library != "Sampan"]
    alike = [
        peer.overall
        for peer in peers
        if (peer.engine.library, peer.callers) == (peers[0].engine.library, row.callers)
    ]
    if alike and engine.library == "Sampan":
        p50, p95 = min(peer.p50 for peer in alike), min(peer.p95 for peer in alike)
        cells[f"Speed against {peers[0].engine.library}"] = (
            f"p50 {p50 / overall.p50:.2f} x, p95 {p95 / overall.p95:.2f} x"
        )
    return cells


def _sharing_rows(found: Sharing) -> Iterator[dict[str, str]]:
    threads = f"{THREADED_LINES} sentences from {THREADS} threads"
    rows = [(threads, found.from_threads, "in one call", found.in_one_call)]
    if during := found.short_during:  # there are none if the long call was over at once
        short = f"{found.short_tokens} tokens during another caller's {BULK_LINES} lines"
        for name, seconds in (("median", statistics.median(during)), ("slowest", max(during))):
            rows.append((f"{short}, {name} of {len(during)}", seconds, "alone", found.short_alone))
    for call, seconds, other, baseline in rows:
        yield {
            "Setting": found.engine.setting,
            "Calls": call,
            "ms": _ms(seconds),
            "Against": f"{_ms(baseline)} {other}",
            "Time": f"{seconds / baseline:.2f} x",
        }


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{1 if seconds < 0.02 else 0}f}"


def _advice(benchmark: Benchmark, choice: Choice) -> str:
    rows = {row.engine: row for row in benchmark.throughput if not row.variation}

    def named(engine: Engine) -> str:
        name, options = engine.setting, engine.options
        if len(benchmark.models) > 1:
            name = f"{engine.model} in {name}"
        if engine.library == "Sampan":
            pruning = " --no-prune" if engine.is_unpruned else ""
            name += f" (--precision {options.precision} --beam-size {options.beam_size}{pruning})"
        return f"{name}, at {rows[engine].lines_per_second:,.1f} lines/s"

    what = "agreement" if choice.exact else "quality"
    if needed := choice.lines_needed:
        more = f"--lines {needed}"
        if needed > benchmark.input_lines:
            more = f"an input of {needed:,} lines and {more}"
        sentences = [
            f"{choice.lines:,} lines are too few to tell whether a faster setting loses {what}.",
            f"Until you measure more, use {named(choice.recommended)}.",
            f"A run with {more} is likely to tell.",
        ]
    else:
        sentences = [
            f"The fastest setting whose {what} is not measurably below the best is "
            f"{named(choice.fastest)}."
        ]
        if choice.fastest_of_sampan not in (None, choice.fastest):
            sentences.append(f"Sampan's is {named(choice.fastest_of_sampan or choice.fastest)}.")
    if choice.exact:
        sentences.append("Agreement shows that lines changed, not that they got worse; -r tells.")
    return "\n".join(sentences)
