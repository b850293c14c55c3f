"""`sampan train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.cli.options import Encoding
from sampan.infer.errors import needs_extra

log = logging.getLogger(__name__)


def train(
    recipe: Annotated[str, Argument(help="A TOML file, or a shipped recipe such as zh-en-tiny.")],
    corpus: Annotated[
        list[Path],
        Option("--train", help="A TSV of source and target; or, given twice, parallel files."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the model.")],
    dev: Annotated[
        list[Path] | None,
        Option(help="Pairs that pick the best epoch, given like --train. Default: held out."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, as in training.epochs=3."),
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Train a model. After an interruption, the same command goes on from the last save."""
    with needs_extra("train", "Training"):
        from sampan.train import run
    from sampan.train.corpus import read_pairs
    from sampan.train.recipe import read_recipe

    record = run.train(
        read_recipe(recipe, overrides or ()),
        read_pairs(corpus, encoding),
        read_pairs(dev, encoding) if dev else None,
        output,
    )
    log.info(f"Finished, at dev BLEU {record.best_bleu:.2f}. Use it: sampan translate -m {output}")
