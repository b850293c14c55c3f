"""Train every experiment, measure it, and print the tables of docs/results.md.

    python -m sampan.bench.results DATA OUTPUT

The same command goes on after an interruption: finished runs and measurements are kept.
"""

import logging
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from sampan.bench.comparison import compare
from sampan.bench.evaluation import Score
from sampan.bench.experiments import LENGTH_GRID, MODELS, Experiment
from sampan.bench.speed.benchmark import Plan, run_benchmark
from sampan.export.checkpoint import read_config
from sampan.infer import Options, SampanError
from sampan.infer.storage import read_stored, write_stored
from sampan.train import grid
from sampan.train.corpus import Pair
from sampan.train.record import read_record
from sampan.train.tables import markdown

FORMAT = 1
MEMORY_SENTENCES, MEMORY_WORDS = 1000, 10

_OPTIONS: dict[str, Any] = {"device": "cpu", "precision": "int8"}
_PLAN = Plan(repeats=1, latency_lines=0)


class Figures(Struct, kw_only=True):
    format: int = FORMAT
    bleu: Score
    chrf: Score
    memory_bleu: float | None
    onnx_rate: float
    eager_rate: float


def main(data: Path, output: Path) -> None:
    for experiment in MODELS:
        print(f"{experiment.name}:", file=sys.stderr)
        experiment.train(data, output)
    outcomes = LENGTH_GRID.search(data, output)
    print(markdown([_row(experiment, data, output) for experiment in MODELS]))
    print(f"\n{grid.table(outcomes)}")


def _row(experiment: Experiment, data: Path, output: Path) -> dict[str, str]:
    folder = output / experiment.name
    if not (path := folder / "figures.json").exists():
        write_stored(path, _measure(experiment, data, str(folder)))
    figures, record = read_stored(path, Figures, FORMAT, "Remove it."), read_record(folder)
    return {
        "Run": experiment.name,
        "Parameters": f"{read_config(folder).network.parameters / 1e6:.1f}M",
        "Minutes": f"{record.seconds / 60:.1f}",
        "Epochs": f"{record.passes:.1f}",
        "BLEU": f"{figures.bleu.score:.1f} ± {figures.bleu.margin:.1f}",
        "chrF": f"{figures.chrf.score:.1f}",
        "Memory BLEU": "" if figures.memory_bleu is None else f"{figures.memory_bleu:.1f}",
        "Lines/s": f"{figures.onnx_rate:,.0f}",
        "Eager lines/s": f"{figures.eager_rate:,.0f}",
    }


def _measure(experiment: Experiment, data: Path, model: str) -> Figures:
    test = experiment.pairs(data, "test")
    bleu, chrf = _scores(model, test, lowercase=False)
    memory = memory_sample(experiment, data)
    sources = [source for source, _ in test]
    onnx, *_, eager = run_benchmark(model, sources, None, Options(**_OPTIONS), _PLAN).throughput
    return Figures(
        bleu=bleu,
        chrf=chrf,
        memory_bleu=_scores(model, memory, lowercase=True)[0].score if memory else None,
        onnx_rate=onnx.lines_per_second,
        eager_rate=eager.lines_per_second,
    )


def memory_sample(experiment: Experiment, data: Path) -> list[Pair]:
    """Short training sentences, as tutorials score on. A corpus without English has none."""
    if "en" not in experiment.languages:
        return []
    english = experiment.languages.index("en")
    pairs = dict.fromkeys(experiment.pairs(data, "train"))
    short = [pair for pair in pairs if len(pair[english].split()) < MEMORY_WORDS]
    return random.Random(0).sample(short, min(MEMORY_SENTENCES, len(short)))


def _scores(model: str, pairs: Sequence[Pair], lowercase: bool) -> tuple[Score, Score]:
    sources, references = zip(*pairs, strict=True)
    (system,) = compare(sources, [references], [model], {}, _OPTIONS, lowercase=lowercase)[
        0
    ].systems
    return system.bleu, system.chrf


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sampan").setLevel(logging.INFO)
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except SampanError as error:
        sys.exit(str(error))
