"""Train every experiment, measure it, and print tables that compare them.

    python -m sampan.bench.results DATA OUTPUT

The same command goes on after an interruption: finished runs and measurements are kept.
"""

import logging
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from sampan.bench.evaluation import evaluate
from sampan.bench.scoring import Score
from sampan.bench.speed.benchmark import run_benchmark
from sampan.bench.speed.selection import BenchmarkPlan
from sampan.export.checkpoint import read_config
from sampan.infer import Options, SampanError
from sampan.infer.storage import read_stored, write_stored
from sampan.train.corpus import Corpus, Pair, read_pairs
from sampan.train.curves import train_and_plot
from sampan.train.grid import grid_search, grid_table
from sampan.train.recipe import Variant, read_recipe_file
from sampan.train.record import read_record
from sampan.train.reporting import markdown

FORMAT = 1
MEMORY_SENTENCES, MEMORY_WORDS = 1000, 10
_OPTIONS: dict[str, Any] = {"device": "cpu", "precision": "int8"}
_PLAN = BenchmarkPlan(
    seconds=None, repeats=1, tune=True, beam_sizes=(), agreement=False, latency_lines=0
)
_SMALL_TRANSFORMER = [
    "target.vocabulary=2000",
    "network.width=128",
    "network.feed_forward=512",
    "network.encoder_layers=3",
    "network.dropout=0.05",
    "training.epochs=",
    "training.minutes=8",
    "training.batch_tokens=1500",
    "training.learning_rate=4e-3",
    "training.warmup_steps=300",
]
_JIEBA = ["source.tokenizer=jieba", "source.vocabulary=16000", "source.coverage=0.99"]
_RECURRENT = ("rnn", "lstm", "gru", "bilstm", "bigru", "gru-attention")


class Experiment(NamedTuple):
    """A shipped recipe with overrides, and the name of its run."""

    name: str
    recipe: str
    overrides: Sequence[str] = ()

    @property
    def languages(self) -> list[str]:
        """The source and the target, which begin the recipe's name."""
        return self.recipe.split("-")[:2]

    def pairs(self, data: Path, part: str) -> list[Pair]:
        """The train, dev or test pairs, from `data`/zh-en or `data`/ja-zh."""
        languages = self.languages
        folder = data / ("ja-zh" if "ja" in languages else "zh-en")
        if (tsv := folder / f"{part}.tsv").exists():
            return read_pairs(Corpus([str(tsv)], (1, 2) if languages[0] == "zh" else (2, 1)))
        return read_pairs(Corpus([str(folder / f"{part}.{language}") for language in languages]))

    def inputs(self, data: Path) -> tuple[list[Variant], list[Pair], list[Pair]]:
        """The recipes, the training pairs and the dev pairs."""
        variants = read_recipe_file(self.recipe, self.overrides).variants
        return variants, self.pairs(data, "train"), self.pairs(data, "dev")


MODELS = [
    *(Experiment(f"zh-en-{kind}", f"zh-en-{kind}") for kind in _RECURRENT),
    Experiment("zh-en-gru-attention-jieba", "zh-en-gru-attention", _JIEBA),
    Experiment("zh-en-transformer", "zh-en-tiny", _SMALL_TRANSFORMER),
    Experiment("en-zh-gru-attention", "en-zh-gru-attention"),
    Experiment("ja-zh-transformer", "ja-zh-transformer"),
]
LENGTH_GRID = Experiment(
    "length-grid",
    "zh-en-gru-attention",
    ["training.max_length=[10,16,64]", "network.attention=[none,dot]", "training.minutes=1.5"],
)


class _Figures(Struct, kw_only=True):
    format: int = FORMAT
    bleu: Score
    chrf: Score
    memory_bleu: float | None
    onnx_rate: float
    eager_rate: float


def main(data: Path, output: Path) -> None:
    """Train and measure what `output` still lacks, and print the tables."""
    for experiment in MODELS:
        print(f"{experiment.name}:", file=sys.stderr)
        (variant,), pairs, dev = experiment.inputs(data)
        train_and_plot(variant.recipe, pairs, dev, output / experiment.name)
    runs = grid_search(*LENGTH_GRID.inputs(data), output / LENGTH_GRID.name)
    print(markdown([_row(experiment, data, output) for experiment in MODELS]))
    print(f"\n{grid_table(runs)}")


def _row(experiment: Experiment, data: Path, output: Path) -> dict[str, str]:
    folder = output / experiment.name
    if not (path := folder / "figures.json").exists():
        write_stored(path, _measure(experiment, data, str(folder)))
    figures, record = read_stored(path, _Figures, FORMAT, "Remove it."), read_record(folder)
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


def _measure(experiment: Experiment, data: Path, model: str) -> _Figures:
    test = experiment.pairs(data, "test")
    bleu, chrf = _scores(model, test, lowercase=False)
    memory = _memory_sample(experiment, data)
    sources = [source for source, _ in test]
    onnx, eager = run_benchmark([model], sources, None, Options(**_OPTIONS), _PLAN).throughput
    return _Figures(
        bleu=bleu,
        chrf=chrf,
        memory_bleu=_scores(model, memory, lowercase=True)[0].score if memory else None,
        onnx_rate=onnx.lines_per_second,
        eager_rate=eager.lines_per_second,
    )


def _memory_sample(experiment: Experiment, data: Path) -> list[Pair]:
    """Short training sentences, as tutorials score on. A corpus without English has none."""
    if "en" not in experiment.languages:
        return []
    english = experiment.languages.index("en")
    pairs = dict.fromkeys(experiment.pairs(data, "train"))
    short = [pair for pair in pairs if len(pair[english].split()) < MEMORY_WORDS]
    return random.Random(0).sample(short, min(MEMORY_SENTENCES, len(short)))


def _scores(model: str, pairs: Sequence[Pair], lowercase: bool) -> tuple[Score, Score]:
    sources, references = zip(*pairs, strict=True)
    (system,) = evaluate(sources, [references], [model], {}, _OPTIONS, lowercase=lowercase).systems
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
