"""`sampan train`."""

import logging
import re
from pathlib import Path
from typing import Annotated

from typer import Argument

from sampan.cli.options import Encoding, file_option, topic
from sampan.infer.errors import SampanError, needs_extra

log = logging.getLogger(__name__)

training_option = topic("Training")


def train(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A TOML file, or a shipped recipe such as zh-en-gru.")
    ],
    output: Annotated[
        Path, file_option("--output", "-o", metavar="DIR", help="The folder for the model.")
    ],
    corpus: Annotated[
        list[str] | None,
        file_option(
            "--train",
            metavar="FILE",
            help="A TSV file of pairs. For two parallel files, give it twice, source first. "
            "Default: the recipe's corpora.",
        ),
    ] = None,
    dev: Annotated[
        list[str] | None,
        file_option(
            metavar="FILE", help="Pairs that pick the best epoch. Default: held out of the corpus."
        ),
    ] = None,
    columns: Annotated[
        str, file_option(metavar="SOURCE,TARGET", help="The columns to read from those TSV files.")
    ] = "1,2",
    minutes: Annotated[
        float | None,
        training_option(
            metavar="NUMBER", help="A time budget, which the learning rate's schedule follows."
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        training_option(metavar="MODEL", help="A checkpoint to fine-tune, such as zh-en-tiny."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        training_option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a setting, as in training.epochs=3. A list, as in "
            "'network.cell=[gru,lstm]', makes a grid search.",
        ),
    ] = None,
    encoding: Encoding = "utf-8",
    threads: Annotated[
        int | None,
        training_option(min=1, metavar="N", help="CPU threads. Default: one for each core."),
    ] = None,
) -> None:
    """Train or fine-tune a model on sentence pairs.

    After an interruption, the same command resumes from the last save. It needs the train extra:
    pip install '.[train]'
    """
    with needs_extra("train", "Training"):
        from sampan.train import curves, grid
    from sampan.models.names import require_checkpoint
    from sampan.train.corpus import Corpus, read_corpora, read_pairs
    from sampan.train.recipe import read_recipe_file
    from sampan.train.trainer import use_threads

    settings = list(overrides or ())
    if minutes is not None:
        settings.append(f"training.minutes={minutes}")
    if start_from:
        settings.append(f"training.start_from={require_checkpoint(start_from)}")
    variants, corpora = read_recipe_file(recipe, settings)
    chosen = _parse_columns(columns)
    if not (corpus or corpora):
        raise SampanError(f"Give a corpus with --train: the recipe {recipe} lists none.")
    pairs = read_corpora([Corpus(corpus, chosen, encoding)] if corpus else corpora)
    dev_pairs = read_pairs(Corpus(dev, chosen, encoding)) if dev else None

    use_threads(threads)
    if variants[0].choices:
        runs = grid.grid_search(variants, pairs, dev_pairs, output)
        print(grid.grid_table(runs))
        table, plot = output / grid.GRID_TABLE, output / grid.GRID_PLOT
        log.info(f"The table is in {table}, and its plot in {plot}.")
        _, output, record = max(runs, key=lambda run: run.record.best_bleu)
    else:
        record = curves.train_and_plot(variants[0].recipe, pairs, dev_pairs, output)
    if record.start_bleu == record.best_bleu:
        log.warning(
            "No epoch scored above the starting model, so the result is no better than that was. "
            "Train for longer, or on more pairs."
        )
    log.info(f"Finished, at dev BLEU {record.best_bleu:.2f}. Use it: sampan translate -m {output}")


def _parse_columns(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([1-9]\d{0,5}), *([1-9]\d{0,5})", text):
        return int(match[1]), int(match[2])
    raise SampanError(f"Cannot read --columns {text}. Give two numbers from 1, as in 2,1.")
