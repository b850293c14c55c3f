"""Set up a training run in its folder, or pick up the one that is there."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import filelock
import msgspec
import numpy as np

from sampan.export import description
from sampan.export.checkpoint import Config
from sampan.infer.errors import SampanError
from sampan.infer.files.output import replacing
from sampan.infer.stored import read_stored, write_stored
from sampan.infer.text.languages import Language
from sampan.infer.text.spec import TextSpec
from sampan.infer.text.tokenizers import SentencePieceSpec
from sampan.train.corpus import Pair, hold_out
from sampan.train.examples import Example
from sampan.train.recipe import Recipe
from sampan.train.record import FORMAT, RECORD, Record
from sampan.train.trainer import Trainer
from sampan.train.vocabulary import END_ID, START_ID, UNKNOWN_ID, train_tokenizer

log = logging.getLogger(__name__)

_SOURCE_TOKENIZER, _TARGET_TOKENIZER = "source.spm", "target.spm"
_LOCK = ".lock"


def train(
    recipe: Recipe, pairs: Sequence[Pair], dev: Sequence[Pair] | None, folder: Path
) -> Record:
    """Train into `folder`, which becomes a checkpoint. A run that was stopped there goes on."""
    distinct = list(dict.fromkeys(pairs))
    log.info(f"Read {len(pairs):,} pairs, of which {len(distinct):,} are distinct.")
    if dev is None:
        distinct, dev = hold_out(distinct, recipe.training.seed)
        log.info(f"Held out {len(dev):,} pairs as the dev set.")

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            corpus = hashlib.sha256(msgspec.json.encode([distinct, dev])).hexdigest()
            record = _open_record(folder, Record(recipe=recipe, corpus=corpus))
            if len(record.epochs) < recipe.training.epochs:
                config, examples = _prepare(recipe, distinct, folder, record)
                Trainer(folder, record, config, examples, dev).run()
            return record
    except filelock.Timeout:
        raise SampanError(f"Another run is training in {folder}. Choose another -o.") from None


def _open_record(folder: Path, fresh: Record) -> Record:
    if not (folder / RECORD).exists():
        if any(path.name != _LOCK for path in folder.iterdir()):
            raise SampanError(f"{folder} holds other files. Choose a new or empty folder with -o.")
        return fresh
    stored = read_stored(folder / RECORD, Record, FORMAT, "Train into a new folder.")
    for part in ("recipe", "corpus"):
        if getattr(stored, part) != getattr(fresh, part):
            raise SampanError(
                f"{folder} holds a run with another {part}. Repeat that run's command to go on "
                "with it, or choose a new folder with -o."
            )
    return stored


def _prepare(
    recipe: Recipe, pairs: Sequence[Pair], folder: Path, record: Record
) -> tuple[Config, list[Example]]:
    sources, targets = zip(*pairs, strict=True)
    models = {
        name: (folder / name).read_bytes()
        if (folder / name).exists()
        else train_tokenizer(sentences, side, fold_forms=name == _SOURCE_TOKENIZER)
        for name, sentences, side in [
            (_SOURCE_TOKENIZER, sources, recipe.source),
            (_TARGET_TOKENIZER, targets, recipe.target),
        ]
    }
    source, target = (SentencePieceSpec(name).open(models.__getitem__) for name in models)
    encoded = (Example([*source.encode(a), END_ID], [*target.encode(b), END_ID]) for a, b in pairs)
    limit = recipe.training.max_length
    examples = [example for example in encoded if example.length <= limit]
    if not examples:
        raise SampanError(f"Every pair is longer than `training.max_length` = {limit}. Raise it.")
    log.info(f"Training on {len(examples):,} pairs of at most {limit} tokens a side.")

    # Nothing was written until here, so a recipe that failed above can be mended and run again.
    write_stored(folder / RECORD, record)
    for name, model in models.items():
        with replacing(folder / name) as file:
            file.write(model)
    network = _describe_network(recipe, len(source), len(target))
    return Config(network=network, text=_describe_text(recipe, examples)), examples


def _describe_network(recipe: Recipe, sources: int, targets: int) -> description.Transformer:
    network = recipe.network
    return description.Transformer(
        source_vocabulary=sources,
        target_vocabulary=targets,
        width=network.width,
        heads=network.heads,
        head_width=network.width // network.heads,
        feed_forward=network.feed_forward,
        encoder_layers=network.encoder_layers,
        decoder_layers=network.decoder_layers,
        norm_place=network.norm,
        tied_output=network.tied_output,
        embedding_scale=network.width**0.5,
    )


def _describe_text(recipe: Recipe, examples: Sequence[Example]) -> TextSpec:
    ratios = np.array([len(example.target) / len(example.source) for example in examples])
    return TextSpec(
        source_languages=[Language(recipe.source.language)],
        target_languages=[Language(recipe.target.language)],
        source_tokenizer=SentencePieceSpec(_SOURCE_TOKENIZER),
        target_tokenizer=SentencePieceSpec(_TARGET_TOKENIZER),
        source_end_id=END_ID,
        start_id=START_ID,
        end_id=END_ID,
        banned_ids=[UNKNOWN_ID, START_ID],
        max_source_length=recipe.training.max_length,
        length_ratio=round(float(ratios.mean() + 3 * ratios.std()), 2),
    )
