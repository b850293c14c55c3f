"""From a recipe and pairs to a network and examples. Nothing is written here."""

import logging
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec import structs

from sampan.export.checkpoint import Config, read_checkpoint
from sampan.infer.errors import SampanError
from sampan.infer.text.languages import Language, has_chinese_or_japanese, is_unspaced, plain_code
from sampan.infer.text.spec import TextSpec
from sampan.infer.text.tokenizers import SentencePieceSpec, WordsSpec
from sampan.train.corpus import Pair
from sampan.train.embeddings import load_embeddings
from sampan.train.networks import TorchNetwork, build_network, load_network
from sampan.train.recipe import Recipe
from sampan.train.record import DataSummary
from sampan.train.splits import Splits, count_seen
from sampan.train.vocabulary import make_vocabulary

log = logging.getLogger(__name__)


class Example(NamedTuple):
    source: list[int]  # with the end token
    target: list[int]  # with the end token, without the start token

    @property
    def length(self) -> int:
        return max(len(self.source), len(self.target))


class PreparedRun(NamedTuple):
    config: Config
    tokenizer_files: Mapping[str, bytes]
    examples: list[Example]
    data: DataSummary


def prepare(recipe: Recipe, splits: Splits) -> PreparedRun:
    settings = recipe.training
    _check_scripts(recipe, splits.train, "training")
    _check_scripts(recipe, splits.dev, "dev")
    pairs = splits.train
    if settings.max_pairs and settings.max_pairs < len(pairs):
        pairs = random.Random(0).sample(pairs, settings.max_pairs)
    if settings.start_from:
        config, files = _inherit(recipe, Path(settings.start_from))
    else:
        config, files = _create(recipe, pairs)

    text = config.text
    source, target = (
        spec.open(files.__getitem__) for spec in (text.source_tokenizer, text.target_tokenizer)
    )
    opening = text.source_languages[0].source_ids
    closing = [] if text.source_end_id is None else [text.source_end_id]
    encoded = {
        (a, b): Example([*opening, *source.encode(a), *closing], [*target.encode(b), text.end_id])
        for a, b in pairs
    }
    limit = min(settings.max_length, text.max_target_length or settings.max_length)
    kept = {pair: example for pair, example in encoded.items() if example.length <= limit}
    if not kept:
        raise SampanError(f"Every pair is longer than `training.max_length` = {limit}. Raise it.")

    ratios = np.array([len(example.target) / len(example.source) for example in kept.values()])
    ratio = max(text.length_ratio, round(float(ratios.mean() + 3 * ratios.std()), 2))
    longest = max(text.max_source_length, limit)
    text = structs.replace(text, length_ratio=ratio, max_source_length=longest)
    dropped = splits.dropped | {
        "beyond `training.max_pairs`": len(splits.train) - len(pairs),
        f"longer than {limit} tokens": len(pairs) - len(kept),
    }
    dropped = {reason: count for reason, count in dropped.items() if count}
    data = DataSummary(len(kept), dropped, len(splits.dev), count_seen(splits.dev, kept))
    return PreparedRun(structs.replace(config, text=text), files, list(kept.values()), data)


def first_network(recipe: Recipe, start: PreparedRun) -> TorchNetwork:
    """With random weights or a checkpoint's, and any pretrained embeddings."""
    torch.manual_seed(recipe.training.seed)
    network = build_network(start.config, recipe.network.dropout)
    if recipe.training.start_from:
        network.load_state_dict(load_network(Path(recipe.training.start_from)).state_dict())

    text = start.config.text
    sources, targets = zip(*start.examples, strict=True)
    for side, spec, stack, sentences in (
        (recipe.source, text.source_tokenizer, network.encoder, sources),
        (recipe.target, text.target_tokenizer, network.decoder, targets),
    ):
        if side.embeddings:
            assert isinstance(spec, SentencePieceSpec | WordsSpec)  # as in every checkpoint
            pieces = spec.open(start.tokenizer_files.__getitem__).pieces
            tokens = [token for sentence in sentences for token in sentence[:-1]]
            counts = np.bincount(tokens, minlength=len(pieces)).tolist()
            load_embeddings(Path(side.embeddings), stack.embedding, pieces, counts)
    return network


def _create(recipe: Recipe, pairs: Sequence[Pair]) -> tuple[Config, Mapping[str, bytes]]:
    sources, targets = zip(*pairs, strict=True)
    source = make_vocabulary(sources, recipe.source, "source")
    target = make_vocabulary(targets, recipe.target, "target")
    text = TextSpec(
        source_languages=[Language(recipe.source.language)],
        target_languages=[Language(recipe.target.language)],
        source_tokenizer=source.spec,
        target_tokenizer=target.spec,
        source_end_id=source.end_id,
        start_id=target.start_id,
        end_id=target.end_id,
        banned_ids=list(target.banned_ids),
        max_source_length=0,  # these two grow to fit the examples
        length_ratio=0.0,
    )
    config = Config(network=recipe.network.describe(source.size, target.size), text=text)
    return config, {side.spec.file: side.file for side in (source, target)}


def _inherit(recipe: Recipe, checkpoint: Path) -> tuple[Config, Mapping[str, bytes]]:
    model = read_checkpoint(checkpoint)
    own = [language.code for language in model.text.direction(None, None)]
    wanted = [recipe.source.language, recipe.target.language]
    if list(map(plain_code, own)) != list(map(plain_code, wanted)):
        raise SampanError(
            f"{checkpoint} translates {' to '.join(own)}, and the recipe {' to '.join(wanted)}."
        )
    log.info(f"Starting from {checkpoint}: its network and tokenizers replace the recipe's.")
    return Config(network=model.network, text=model.text), model.tokenizer_files


def _check_scripts(recipe: Recipe, pairs: Sequence[Pair], name: str) -> None:
    """Swapped or wrong columns would otherwise train for hours, to no use."""
    sides = {"source": recipe.source, "target": recipe.target}
    for (role, side), sentences in zip(sides.items(), zip(*pairs, strict=True), strict=True):
        fitting = sum(map(has_chinese_or_japanese, sentences))
        if is_unspaced(side.language) and fitting < len(sentences) / 2:
            raise SampanError(
                f"The recipe's {role} is {side.language}, but most {name} {role}s are not, such as "
                f"'{sentences[0][:40]}'. Swap the files, or give columns as in --columns 2,1."
            )
