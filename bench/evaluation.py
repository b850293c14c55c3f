"""`sampan evaluate`: score models and translated files on one test set, and report on them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from sampan.bench.scoring import Score, TestSet, guess_language, paired_test
from sampan.bench.speed.runs import timed
from sampan.infer import SearchOptions, Translator
from sampan.infer.writing.languages import ANY
from sampan.models.loadables import find_loadable
from sampan.models.loading import load_directed
from sampan.train.reporting import markdown, picture

log = logging.getLogger(__name__)

_LENGTH_GROUPS = 5

Translations = Mapping[str, Sequence[str]]  # each system's lines, by its name


class System(Struct):
    """A model or a translated file, with its scores."""

    name: str
    bleu: Score
    chrf: Score


class LengthGroup(Struct):
    """The BLEU of the lines whose sources have about the same length."""

    shortest: int
    longest: int
    lines: int
    bleu: dict[str, float]  # by system


class Sample(Struct):
    """One line, as each system translated it."""

    line: int
    source: str
    references: list[str]
    translations: dict[str, str]


class SweepPoint(Struct):
    """A model's quality and speed at one setting of the search."""

    system: str
    beam_size: int
    length_penalty: float
    bleu: float
    chrf: float
    lines_per_second: float


class Evaluation(Struct):
    """All that `sampan evaluate` reports."""

    lines: int
    signatures: dict[str, str]
    systems: list[System]
    length_unit: str
    by_length: list[LengthGroup]
    samples: list[Sample]
    sweep: list[SweepPoint]


def evaluate(
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    models: Sequence[str],
    translated: Translations,
    options: Mapping[str, Any],
    *,
    precisions: Sequence[str] = (),
    lowercase: bool = False,
    samples: int = 0,
    sweep_settings: Sequence[SearchOptions] = (),
) -> Evaluation:
    """Run the models over a test set, and score them beside texts that are already translated.

    Each model runs in each of `precisions`, or else in that of the options.
    """
    for model in models:
        find_loadable(model)  # a misspelt name fails before any model runs
    test = TestSet(sources, references, guess_language(references[0]), lowercase)
    if test.language == "und" and options.get("target"):
        test = test._replace(language=options["target"])
    translations: dict[str, Sequence[str]] = {}
    sweep = []
    for model, precision in product(models, precisions or [options.get("precision", "auto")]):
        name = f"{model} {precision}" if len(precisions) > 1 else model
        with load_directed(model, **{**options, "precision": precision}) as translator:
            if test.language == "und" and (target := translator.router.route().target.code) != ANY:
                test = test._replace(language=target)
            log.info(f"Translating with {name}, on {translator.device}.")
            translations[name] = [result.text for result in translator.translate(sources)]
            sweep += [_measure(name, translator, test, search) for search in sweep_settings]
    translations |= translated

    signatures, scores = paired_test(test, list(translations.values()))
    unspaced = guess_language(sources) in ("zh", "ja")
    lengths = [len("".join(line.split()) if unspaced else line.split()) for line in sources]
    return Evaluation(
        lines=len(sources),
        signatures=signatures,
        systems=[System(name, *pair) for name, pair in zip(translations, scores, strict=True)],
        length_unit="characters" if unspaced else "words",
        by_length=_by_length(test, translations, lengths),
        samples=_samples(test, translations, samples),
        sweep=sweep,
    )


def _measure(name: str, translator: Translator, test: TestSet, search: SearchOptions) -> SweepPoint:
    results, seconds = timed(partial(translator.translate, **asdict(search)), test.sources)
    texts, rate = [result.text for result in results], len(results) / seconds
    bleu, chrf = (metric.corpus_score(texts, None).score for metric in test.metrics())
    return SweepPoint(name, search.beam_size, search.length_penalty, bleu, chrf, rate)


def _by_length(
    test: TestSet, translations: Translations, lengths: Sequence[int]
) -> list[LengthGroup]:
    """Groups of about equal size; lines of one length stay together."""
    bounds = np.quantile(lengths, np.linspace(0, 1, _LENGTH_GROUPS + 1)[1:-1])
    membership = bounds.searchsorted(lengths)
    groups = []
    for group in np.unique(membership):
        lines = np.flatnonzero(membership == group).tolist()
        bleu, _ = test.metrics(lines)
        scores = {
            name: bleu.corpus_score([texts[line] for line in lines], None).score
            for name, texts in translations.items()
        }
        sizes = [lengths[line] for line in lines]
        groups.append(LengthGroup(min(sizes), max(sizes), len(lines), scores))
    return groups


def _samples(test: TestSet, translations: Translations, count: int) -> list[Sample]:
    """Evenly spaced among the lines on which the systems differ, if there are any."""
    rows = list(zip(*translations.values(), strict=True))
    lines = [line for line, row in enumerate(rows) if len(set(row)) > 1] or range(len(rows))
    count = min(count, len(lines))
    chosen = [lines[index * len(lines) // count] for index in range(count)]
    return [
        Sample(
            line + 1,
            test.sources[line],
            [reference[line] for reference in test.references],
            dict(zip(translations, rows[line], strict=True)),
        )
        for line in chosen
    ]


def as_text(evaluation: Evaluation) -> str:
    """An evaluation as Markdown tables, followed by its samples."""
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
        for point in evaluation.sweep
    ]
    signatures = "BLEU: {bleu}\nchrF: {chrf}".format_map(evaluation.signatures)
    parts = [markdown(scores), f"{legend}\n{signatures}", markdown(lengths), markdown(points)]
    return "\n\n".join(filter(None, [*parts, *map(_sample, evaluation.samples)]))


def draw(evaluation: Evaluation, folder: Path) -> None:
    """Plot BLEU by length, and the sweep if there is one."""
    _draw_lengths(evaluation, folder / "length.png")
    if evaluation.sweep:
        _draw_sweep(evaluation.sweep, folder / "sweep.png")


def _draw_lengths(evaluation: Evaluation, path: Path) -> None:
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


def _draw_sweep(sweep: Sequence[SweepPoint], path: Path) -> None:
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
