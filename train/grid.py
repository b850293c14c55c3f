"""A grid search: one run for each combination of listed settings, compared on the dev set."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.infer.storage import replacing
from sampan.train.corpus import Pair
from sampan.train.pictures import draw_grid
from sampan.train.plan import Settings, Variant, describe
from sampan.train.record import Record
from sampan.train.run import claim, train
from sampan.train.tables import markdown

log = logging.getLogger(__name__)

TABLE, PICTURE = "grid.md", "grid.png"


class Outcome(NamedTuple):
    choices: Settings
    folder: Path
    record: Record


def search(
    variants: Sequence[Variant], pairs: Sequence[Pair], dev: Sequence[Pair] | None, folder: Path
) -> list[Outcome]:
    """Each run has a folder of its own, so a repeated search skips those that are finished."""
    outcomes: list[Outcome] = []
    with claim(folder, TABLE):
        (folder / TABLE).touch()
        for number, (choices, recipe) in enumerate(variants, 1):
            log.info(f"Run {number} of {len(variants)}: {describe(choices)}")
            place = folder / f"run-{number}"
            outcomes.append(Outcome(choices, place, train(recipe, pairs, dev, place)))
        with replacing(folder / TABLE) as file:
            file.write(f"{table(outcomes)}\n".encode())
        draw_grid([(run.choices, run.record.best_bleu) for run in outcomes], folder / PICTURE)
    return outcomes


def table(outcomes: Sequence[Outcome]) -> str:
    rows = [
        {
            "Run": folder.name,
            **{key: str(value) for key, value in choices.items()},
            "Pairs": f"{record.data.pairs:,}",
            "Epochs": f"{record.passes:.1f}",
            "Minutes": f"{record.seconds / 60:.1f}",
            "Dev BLEU": f"{record.best_bleu:.2f}",
        }
        for choices, folder, record in outcomes
    ]
    return markdown(rows)
