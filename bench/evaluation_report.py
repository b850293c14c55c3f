"""An evaluation as text, JSON and pictures."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sampan.bench.comparison import Point
from sampan.bench.evaluation import Evaluation, LengthGroup, Sample, Score
from sampan.train.plotting import picture
from sampan.train.tables import markdown


def as_json(evaluation: Evaluation, sweep: Sequence[Point]) -> str:
    fields = msgspec.structs.asdict(evaluation) | {"sweep": sweep}
    return msgspec.json.format(msgspec.json.encode(fields)).decode()


def as_text(evaluation: Evaluation, sweep: Sequence[Point]) -> str:
    paired = len(evaluation.systems) > 1
    scores = [
        {"System": system.name}
        | _cells("BLEU", system.bleu, paired)
        | _cells("chrF", system.chrf, paired)
        for system in evaluation.systems
    ]
    legend = f"{evaluation.lines:,} lines. ± spans a 95% confidence interval."
    if paired:
        legend += " p is from a paired bootstrap test against the first system."
    lengths = [
        {f"BLEU by source {evaluation.length_unit}": _span(group), "Lines": f"{group.lines:,}"}
        | {name: f"{score:.2f}" for name, score in group.bleu.items()}
        for group in evaluation.by_length
    ]
    points = [
        {
            "System, with --raw": point.system,
            "Beam": str(point.beam_size),
            "Length penalty": f"{point.length_penalty:g}",
            "BLEU": f"{point.bleu:.2f}",
            "chrF": f"{point.chrf:.2f}",
            "Lines/s": f"{point.lines_per_second:,.1f}",
        }
        for point in sweep
    ]
    signatures = "BLEU: {bleu}\nchrF: {chrf}".format_map(evaluation.signatures)
    parts = [markdown(scores), f"{legend}\n{signatures}", markdown(lengths), markdown(points)]
    return "\n\n".join(filter(None, [*parts, *map(_sample, evaluation.samples)]))


def draw_lengths(evaluation: Evaluation, path: Path) -> None:
    groups = evaluation.by_length
    with picture(path, 7, 4) as figure:
        panel, names = figure.subplots(), [system.name for system in evaluation.systems]
        spans = [_span(group) for group in groups]
        lines = [
            panel.plot(spans, [group.bleu[name] for group in groups], "o-")[0] for name in names
        ]
        panel.set(
            xlabel=f"Source length in {evaluation.length_unit}", ylabel="BLEU", ylim=(0, None)
        )
        panel.legend(lines, names, fontsize="small")


def draw_sweep(sweep: Sequence[Point], path: Path) -> None:
    series = defaultdict(list)
    for point in sorted(sweep, key=lambda point: point.beam_size):
        series[f"{point.system}, penalty {point.length_penalty:g}"].append(point)
    with picture(path, 10, 4) as figure:
        quality, speed = figure.subplots(1, 2)
        for points in series.values():
            beams = [str(point.beam_size) for point in points]
            quality.plot(beams, [point.bleu for point in points], "o-")
            speed.plot(beams, [point.lines_per_second for point in points], "o-")
        quality.set(xlabel="Beam size", ylabel="BLEU")
        speed.set(xlabel="Beam size", ylabel="Lines/s", ylim=(0, None))
        speed.legend(speed.lines, series, fontsize="small")


def _cells(metric: str, score: Score, paired: bool) -> dict[str, str]:
    cells = {metric: f"{score.score:.2f} ± {score.margin:.2f}"}
    if paired:
        cells[f"p, {metric}"] = "" if score.p_value is None else f"{score.p_value:.3f}"
    return cells


def _span(group: LengthGroup) -> str:
    return (
        str(group.longest)
        if group.shortest == group.longest
        else f"{group.shortest} to {group.longest}"
    )


def _sample(sample: Sample) -> str:
    rows = [
        (f"Line {sample.line}", sample.source),
        *(("Reference", reference) for reference in sample.references),
        *sample.translations.items(),
    ]
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {text}" for label, text in rows)
