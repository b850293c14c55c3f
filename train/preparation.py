"""From a recipe and pairs to held-out sets, examples and a network. Nothing is written here."""

import logging
import random
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec import structs

from sampan.export.checkpoint import Config, read_checkpoint
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec, WordsSpec
from sampan.infer.writing.languages import Language, plain_code
from sampan.train.corpus import Pair
from sampan.train.embeddings import load_embeddings
from sampan.train.language_check import check_languages
from sampan.train.networks import TorchNetwork, build_network, load_network
from sampan.train.recipe import InheritedSection, Recipe, Training
from sampan.train.record import DataSummary
from sampan.train.vocabulary import make_vocabulary, simplifying

log = logging.getLogger(__name__)

_SEED = 0  # not the recipe's, so that every run of a grid has the same sets
_MOST_HELD_OUT = 0.05


class Example(NamedTuple):
    """A sentence pair as token ids."""

    source: list[int]  # with the end token
    target: list[int]  # with the end token, without the start token

    @property
    def length(self) -> int:
        """The tokens of the longer side."""
        return max(len(self.source), len(self.target))


class Splits(NamedTuple):
    """The training, dev and test pairs."""

    train: list[Pair]
    dev: list[Pair]
    test: list[Pair]  # empty unless the run held the sets out itself
    dropped: dict[str, int]  # by reason


class PreparedRun(NamedTuple):
    """What a run trains on, and the checkpoint's files that are known before it starts."""

    config: Config
    tokenizer_files: Mapping[str, bytes]
    examples: list[Example]
    splits: Splits
    data: DataSummary


def prepare(
    recipe: Recipe, corpus: Sequence[Pair], dev: Sequence[Pair] | None, begun: Path | None = None
) -> PreparedRun:
    """Split the corpus, make or inherit the tokenizers, and encode the training pairs.

    `begun` is the folder of a run that is going on.
    """
    settings = recipe.training
    splits = split(corpus, dev, settings)
    if not begun:
        check_languages(recipe, splits.train, "training")
        check_languages(recipe, splits.dev, "dev")
    pairs = splits.train
    if settings.max_pairs and settings.max_pairs < len(pairs):
        pairs = random.Random(_SEED).sample(pairs, settings.max_pairs)
    if settings.start_from:
        config, files = _inherit(recipe, Path(settings.start_from))
    else:
        config, files = _create(recipe, pairs, begun)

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
    return PreparedRun(structs.replace(config, text=text), files, list(kept.values()), splits, data)


def first_network(recipe: Recipe, prepared: PreparedRun) -> TorchNetwork:
    """The network to start from: random or a checkpoint's, with any pretrained embeddings."""
    torch.manual_seed(recipe.training.seed)
    network = build_network(prepared.config, recipe.network.dropout)
    if recipe.training.start_from:
        network.load_state_dict(load_network(Path(recipe.training.start_from)).state_dict())

    text = prepared.config.text
    sources, targets = zip(*prepared.examples, strict=True)
    for side, spec, stack, sentences in (
        (recipe.source, text.source_tokenizer, network.encoder, sources),
        (recipe.target, text.target_tokenizer, network.decoder, targets),
    ):
        if side.embeddings:
            assert isinstance(spec, SentencePieceSpec | WordsSpec)  # as in every checkpoint
            pieces = spec.open(prepared.tokenizer_files.__getitem__).pieces
            tokens = [token for sentence in sentences for token in sentence[:-1]]
            counts = np.bincount(tokens, minlength=len(pieces)).tolist()
            load_embeddings(Path(side.embeddings), stack.embedding, pieces, counts)
    return network


def _create(
    recipe: Recipe, pairs: Sequence[Pair], begun: Path | None
) -> tuple[Config, Mapping[str, bytes]]:
    assert not isinstance(recipe.network, InheritedSection)
    sources, targets = zip(*pairs, strict=True)
    source = make_vocabulary(sources, recipe.source, "source", begun)
    target = make_vocabulary(targets, recipe.target, "target", begun)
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
    known = [language.code for language in model.text.direction(None, None)]
    wanted = [recipe.source.language, recipe.target.language]
    if list(map(plain_code, known)) != list(map(plain_code, wanted)):
        raise SampanError(
            f"{checkpoint} translates {' to '.join(known)}, and the recipe {' to '.join(wanted)}."
        )
    log.info(f"Starting from {checkpoint}: its network and tokenizers replace the recipe's.")
    return Config(network=model.network, text=model.text), model.tokenizer_files


def split(pairs: Sequence[Pair], dev: Sequence[Pair] | None, settings: Training) -> Splits:
    """Drop repeated pairs, and hold out a dev and a test set unless a dev set is given."""
    train = list(dict.fromkeys(pairs))
    dropped = {"repeated": len(pairs) - len(train)}
    test: list[Pair] = []
    if dev is None and settings.held_out:
        size = min(settings.held_out, int(len(train) * _MOST_HELD_OUT) + 1)
        rest, dev, test = _hold_out(train, size)
        dropped["sharing a sentence with the dev or test set"] = len(train) - len(rest + dev + test)
        train = rest
    elif dev is None:
        dev = random.Random(_SEED).sample(train, min(len(train), Training().held_out))
    return Splits(train, list(dev), test, dropped)


def _hold_out(pairs: Sequence[Pair], size: int) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Return the rest, a dev set and a test set, no two of which share a sentence."""
    held: list[Pair] = []
    taken: set[str] = set()
    for pair in random.Random(_SEED).sample(pairs, len(pairs)):
        if len(held) == 2 * size:
            break
        if taken.isdisjoint(keys := [*map(_sentence_key, pair)]):
            held.append(pair)
            taken.update(keys)
    rest = [pair for pair in pairs if taken.isdisjoint(map(_sentence_key, pair))]
    if not rest or len(held) < 2:
        raise SampanError.format(
            "The corpus is too small to hold out a dev and a test set. Give {dev}, or "
            "{overrides:training.held_out=0} to score on the training sentences."
        )
    return rest, held[::2], held[1::2]


def count_seen(dev: Iterable[Pair], train: Iterable[Pair]) -> int:
    """Count the dev pairs whose source or target is also in the training pairs."""
    seen = {_sentence_key(sentence) for pair in train for sentence in pair}
    return sum(not seen.isdisjoint(map(_sentence_key, pair)) for pair in dev)


def _sentence_key(sentence: str) -> str:
    """The same for sentences that differ only in case, punctuation, spaces or Chinese script."""
    return "".join(map(_character_key, unicodedata.normalize("NFKC", sentence))) or sentence


@cache
def _character_key(character: str) -> str:
    is_text = unicodedata.category(character)[0] in "LMN"
    return simplifying().get(character, character).casefold() if is_text else ""
