"""A grid search: a run for each combination of settings, compared on the dev set."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.infer.storage import replacing
from sampan.train.corpus import Pair
from sampan.train.curves import train_and_plot
from sampan.train.recipe import RecipeValues, Variant, describe_choices
from sampan.train.record import RunRecord
from sampan.train.reporting import markdown, picture
from sampan.train.run import locked_folder

log = logging.getLogger(__name__)

GRID_TABLE, GRID_PLOT = "grid.md", "grid.png"


class GridRun(NamedTuple):
    """One finished run of a grid search."""

    choices: RecipeValues
    folder: Path
    record: RunRecord


def grid_search(
    variants: Sequence[Variant], pairs: Sequence[Pair], dev: Sequence[Pair] | None, folder: Path
) -> list[GridRun]:
    """Train each variant in a folder of its own, unless it is finished, and compare them."""
    runs: list[GridRun] = []
    with locked_folder(folder, GRID_TABLE):
        (folder / GRID_TABLE).touch()
        for number, (choices, recipe) in enumerate(variants, 1):
            log.info(f"Run {number} of {len(variants)}: {describe_choices(choices)}")
            place = folder / f"run-{number}"
            runs.append(GridRun(choices, place, train_and_plot(recipe, pairs, dev, place)))
        with replacing(folder / GRID_TABLE) as file:
            file.write(f"{grid_table(runs)}\n".encode())
        _draw_grid([(run.choices, run.record.best_bleu) for run in runs], folder / GRID_PLOT)
    return runs


def grid_table(runs: Sequence[GridRun]) -> str:
    """The runs of a grid search as a Markdown table."""
    rows = [
        {
            "Run": folder.name,
            **{key: str(value) for key, value in choices.items()},
            "Pairs": f"{record.data.pairs:,}",
            "Epochs": f"{record.passes:.1f}",
            "Minutes": f"{record.seconds / 60:.1f}",
            "Dev BLEU": f"{record.best_bleu:.2f}",
        }
        for choices, folder, record in runs
    ]
    return markdown(rows)


def _draw_grid(scores: Sequence[tuple[RecipeValues, float]], path: Path) -> None:
    """A panel for each setting, with a line for each combination of the others."""
    keys = list(scores[0][0])
    with picture(path, 5 * len(keys), 4) as figure:
        panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        for key, panel in zip(keys, panels, strict=True):
            lines = defaultdict(list)
            for choices, score in scores:
                others = {name: value for name, value in choices.items() if name != key}
                lines[describe_choices(others)].append((str(choices[key]), score))
            for label, points in lines.items():
                panel.plot(*zip(*points, strict=True), "o-", label=label)
            panel.set(xlabel=key)
            if len(keys) > 1:
                panel.legend(fontsize="small")
        panels[0].set(ylabel="Dev BLEU, greedy")
