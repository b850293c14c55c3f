"""A benchmark's plot: speed against quality, with a line through each engine's beams."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from sampan.bench.speed.benchmark import Benchmark
from sampan.bench.speed.comparison import Quality, Throughput
from sampan.bench.speed.engines import Engine
from sampan.train.reporting import picture

_BLUE, _GREY, _GREEN = "#1565c0", "#5f6368", "#2e9e5b"
_COLOURS = {"Sampan": _BLUE, "CTranslate2": "#e8710a", "fxtranslate": "#8e44ad"}
_MARKERS = "osD^vPX"


def draw(benchmark: Benchmark, path: Path) -> None:
    """Plot speed against quality, or bars of what there is if no quality was measured."""
    scored = [(row, row.quality) for row in benchmark.throughput if row.quality]
    with picture(path, 8.5, 5) as figure:
        panel = figure.subplots()
        if scored:
            _draw_quality(panel, benchmark, scored)
        else:
            _draw_bars(panel, benchmark)
        panel.set_title(", ".join(benchmark.models), loc="left", weight="bold", size=13, pad=24)
        machine = benchmark.machine
        cpu = machine["CPU"].partition(",")[0]
        if "vnni" in machine["CPU"]:
            cpu += " with VNNI"
        where = machine.get("GPU") or f"{cpu}, {machine['Cores']} cores"
        facts = f"{benchmark.lines:,} lines on {where}" if benchmark.throughput else where
        panel.annotate(
            facts, (0, 1), (0, 9), "axes fraction", "offset points", color=_GREY, size=9.5
        )


def _draw_quality(
    panel: Axes, benchmark: Benchmark, scored: Sequence[tuple[Throughput, Quality]]
) -> None:
    series = defaultdict(list)
    for row, quality in sorted(scored, key=lambda pair: pair[0].engine.library != "Sampan"):
        model = f"{row.engine.model}, " if len(benchmark.models) > 1 else ""
        series[row.engine.library, model + row.engine.name].append((row, quality))
    ratios: dict[Engine, str] = {}  # against the first peer, at the same beam
    pairs = [pair for pair in benchmark.comparisons if pair.quality]
    for pair in pairs:
        if (pair.theirs.name, pair.theirs.search) == (pairs[0].theirs.name, pair.ours.search):
            ratios[pair.ours] = f"{pair.speed:.1f}×"
    markers = defaultdict[str, "cycle[str]"](lambda: cycle(_MARKERS))
    for (library, name), points in series.items():
        points.sort(key=lambda pair: pair[0].engine.options.beam_size)
        colour, marker = _COLOURS.get(library, _GREY), next(markers[library])
        is_main = marker == _MARKERS[0]
        speeds, scores = zip(*((r.lines_per_second, q.bleu.score) for r, q in points), strict=True)
        margins = [quality.bleu.margin for _, quality in points]
        panel.errorbar(
            speeds, scores, margins, fmt="none", ecolor=colour, zorder=1, alpha=0.2, lw=1.5
        )
        style = ("-" if is_main else ":") if len(points) > 1 else ""
        panel.plot(speeds, scores, marker + style, color=colour, lw=2, ms=8, label=name)
        for (row, quality), *place in zip(points, speeds, scores, strict=True):
            if quality.is_lower:
                panel.plot(*place, marker, color=colour, mfc="white", mew=1.8, ms=8)
            # Sampan's labels go above and its peers' below, since their points are often level.
            # They lean away from the next beam's.
            rise, is_widest = 16 if library == "Sampan" else -16, row is points[-1][0]
            lean = (-14 if is_widest else 14) if rise > 0 and len(points) > 1 else 0
            size = 9.5 if is_main else 8
            _label(panel, row.engine.search, place, (lean, rise), color=colour, size=size)
            if is_main and (ratio := ratios.get(row.engine)):
                _label(panel, ratio, place, (lean, 30), color=colour, size=12, weight="bold")

    chosen = [
        pair for pair in scored if pair[0].engine in {c.recommended for c in benchmark.choices}
    ]
    ring = [row.lines_per_second for row, _ in chosen], [q.bleu.score for _, q in chosen]
    label = "The setting to use"
    panel.plot(*ring, "o", color=_GREEN, mfc="none", mew=1.8, ms=16, label=label)
    if any(quality.is_lower for _, quality in scored):
        panel.plot([], [], "o", color=_GREY, mfc="white", mew=1.8, ms=8, label="Measurably lower")
    panel.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, -0.13),
        ncols=3,
        frameon=False,
        fontsize=9.5,
        labelspacing=0.9,
    )
    times = f"  (× is against {pairs[0].theirs.name} at the same beam)" if ratios else ""
    against = " against the unpruned search" if benchmark.choices[0].exact else ""
    panel.set(
        xlabel=f"Lines a second{times}",
        ylabel=f"BLEU{against}, with its 95% interval",
        xlim=(0, 1.1 * max(row.lines_per_second for row, _ in scored)),
    )
    panel.margins(y=0.1)
    panel.grid(visible=False, axis="x")


def _label(
    panel: Axes, text: str, place: Sequence[float], offset: tuple[int, int], **style: Any
) -> None:
    x, y = place
    style |= {"ha": "center", "va": "center", "bbox": {"fc": "white", "ec": "none", "pad": 1}}
    panel.annotate(text, (x, y), offset, textcoords="offset points", zorder=1.9, **style)


def _draw_bars(panel: Axes, benchmark: Benchmark) -> None:
    bars = [(row.engine, row.variation, row.lines_per_second) for row in benchmark.throughput] or [
        (row.engine, f"{row.engine.split}, {row.callers} calling", 1000 * row.overall.p95)
        for row in benchmark.latency
    ]
    panel.barh(
        range(len(bars)),
        [value for *_, value in bars],
        color=[_COLOURS.get(engine.library, _GREY) for engine, *_ in bars],
        tick_label=[", ".join(filter(None, (engine.setting, more))) for engine, more, _ in bars],
    )
    panel.invert_yaxis()
    panel.set(xlabel="Lines a second" if benchmark.throughput else "One sentence, p95 in ms")
