"""Set up a training run in its folder, or pick up the one that is there."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec
from msgspec import structs

from sampan.infer.errors import SampanError
from sampan.infer.storage import is_temporary, replacing, write_stored
from sampan.train.corpus import Pair
from sampan.train.preparation import Splits, first_network, prepare
from sampan.train.recipe import Recipe
from sampan.train.record import RECORD, DataSummary, RunRecord, read_record
from sampan.train.trainer import Trainer

log = logging.getLogger(__name__)

_LOCK = ".lock"


def train(
    recipe: Recipe, pairs: Sequence[Pair], dev: Sequence[Pair] | None, folder: Path
) -> RunRecord:
    """Train into `folder`, which becomes a checkpoint. A run that was stopped there goes on."""
    corpus = hashlib.sha256(msgspec.json.encode([pairs, dev])).hexdigest()
    with locked_folder(folder, RECORD):
        stored = _stored_record(folder, recipe, corpus)
        if stored and stored.finished:
            return stored
        recipe = stored.recipe if stored else recipe
        prepared = prepare(recipe, pairs, dev, folder if stored else None)
        _report(len(pairs), prepared.data)
        network = first_network(recipe, prepared)

        # Nothing was written until here, so a recipe that failed above can be mended and run again.
        record = stored or RunRecord(recipe=recipe, corpus=corpus, data=prepared.data)
        write_stored(folder / RECORD, record)
        _write_once(folder, {**prepared.tokenizer_files, **_held_out_files(prepared.splits)})
        if test := prepared.splits.test:
            log.info(f"The dev and test sets, of {len(test):,} pairs, are in {folder}.")
        Trainer(folder, record, prepared, network).run()
        return record


@contextmanager
def locked_folder(folder: Path, own_file: str) -> Iterator[None]:
    """Lock a folder that is new, empty, or marked as ours by `own_file`."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir() if not is_temporary(path)} - {_LOCK}
    if names and own_file not in names:
        raise SampanError.format(
            "{} holds other files. Choose a new or empty folder with {output}.", folder
        )
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            for left_by_a_kill in filter(is_temporary, folder.iterdir()):
                left_by_a_kill.unlink()
            yield
    except filelock.Timeout:
        raise SampanError.format(
            "Another run is training in {}. Change {output}.", folder
        ) from None


def _stored_record(folder: Path, recipe: Recipe, corpus: str) -> RunRecord | None:
    if not (folder / RECORD).exists():
        return None
    stored = read_record(folder)
    if stored.format == 1 and recipe.training.start_from:
        # Its command then meant the recipe's own rate and network, and no distillation.
        old = stored.recipe
        training = structs.replace(
            recipe.training, learning_rate=old.training.learning_rate, distillation=0.0
        )
        recipe = structs.replace(recipe, network=old.network, training=training)
    if (stored.recipe, stored.corpus) != (recipe, corpus):
        other = "corpus" if stored.recipe == recipe else "recipe"
        raise SampanError.format(
            "{} holds a run with another {}. Repeat that run's command to go on with it, "
            "or choose a new folder with {output}.",
            folder,
            other,
        )
    return stored


def _report(read: int, data: DataSummary) -> None:
    log.info(f"Read {read:,} pairs, and training on {data.pairs:,}.")
    for reason, count in data.dropped.items():
        log.info(f"Dropped {count:,}: {reason}.")
    share = data.dev_pairs_seen / data.dev_pairs
    log.info(
        f"{data.dev_pairs_seen:,} of {data.dev_pairs:,} dev pairs ({share:.1%}) have a sentence "
        f"that is also in the training data{'; for those, BLEU measures memory' if share else ''}."
    )


def _held_out_files(splits: Splits) -> dict[str, bytes]:
    return {
        f"{name}.{role}": "".join(f"{pair[side]}\n" for pair in pairs).encode()
        for name, pairs in {"dev": splits.dev, "test": splits.test}.items()
        for side, role in enumerate(("source", "target"))
        if splits.test
    }


def _write_once(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if not (path := folder / name).exists():
            with replacing(path) as file:
                file.write(content)
        elif path.read_bytes() != content:
            raise SampanError.format(
                "{} is not what this run makes now: it was edited, or a tokenizer has "
                "changed. Choose a new folder with {output}.",
                path,
            )
