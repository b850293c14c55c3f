"""A run's curves: its loss and its dev BLEU, by epoch."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from sampan.train.corpus import Pair
from sampan.train.recipe import Recipe
from sampan.train.record import RunRecord
from sampan.train.reporting import picture
from sampan.train.run import train

RUN_PLOT = "run.png"


def train_and_plot(
    recipe: Recipe, pairs: Sequence[Pair], dev: Sequence[Pair] | None, folder: Path
) -> RunRecord:
    """Train into `folder`, and plot how the run went."""
    record = train(recipe, pairs, dev, folder)
    if not (folder / RUN_PLOT).exists():
        _draw_run(record, folder / RUN_PLOT)
    return record


def _draw_run(record: RunRecord, path: Path) -> None:
    passes = list(accumulate(epoch.pairs / record.data.pairs for epoch in record.epochs))
    with picture(path, 9, 3.5) as figure:
        loss, score = figure.subplots(1, 2)
        loss.plot(passes, [epoch.loss for epoch in record.epochs], ".-")
        loss.set(xlabel="Epochs", ylabel="Training loss")
        score.plot(passes, [epoch.dev_bleu for epoch in record.epochs], ".-", color="C1")
        if record.start_bleu is not None:
            score.axhline(record.start_bleu, color="grey", linestyle="--", label="Starting model")
            score.legend()
        score.set(xlabel="Epochs", ylabel="Dev BLEU, greedy")
