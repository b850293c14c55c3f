"""Divide pairs into training, dev and test sets, and account for those that are dropped."""

import random
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.train.corpus import Pair
from sampan.train.normalisation import simplifying
from sampan.train.recipe import Training

_SEED = 0  # not the recipe's, so that every run of a grid has the same sets
_MOST_HELD_OUT = 0.05


class Splits(NamedTuple):
    train: list[Pair]
    dev: list[Pair]
    test: list[Pair]  # empty unless the run held the sets out itself
    dropped: dict[str, int]  # by reason


def split(pairs: Sequence[Pair], dev: Sequence[Pair] | None, settings: Training) -> Splits:
    train = list(dict.fromkeys(pairs))
    dropped = {"repeated": len(pairs) - len(train)}
    test: list[Pair] = []
    if dev is None and settings.held_out:
        size = min(settings.held_out, int(len(train) * _MOST_HELD_OUT) + 1)
        rest, dev, test = hold_out(train, size)
        dropped["sharing a sentence with the dev or test set"] = len(train) - len(rest + dev + test)
        train = rest
    elif dev is None:
        dev = random.Random(_SEED).sample(train, min(len(train), Training().held_out))
    return Splits(train, list(dev), test, dropped)


def hold_out(pairs: Sequence[Pair], size: int) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Return the rest, a dev set and a test set, no two of which share a sentence."""
    held: list[Pair] = []
    taken: set[str] = set()
    for pair in random.Random(_SEED).sample(pairs, len(pairs)):
        if len(held) == 2 * size:
            break
        if taken.isdisjoint(keys := [*map(sentence_key, pair)]):
            held.append(pair)
            taken.update(keys)
    rest = [pair for pair in pairs if taken.isdisjoint(map(sentence_key, pair))]
    if not rest or len(held) < 2:
        raise SampanError(
            "The corpus is too small to hold out a dev and a test set. Give --dev, or "
            "--set training.held_out=0 to score on the training sentences."
        )
    return rest, held[::2], held[1::2]


def count_seen(dev: Iterable[Pair], train: Iterable[Pair]) -> int:
    """The dev pairs whose source or target is also in the training pairs."""
    seen = {sentence_key(sentence) for pair in train for sentence in pair}
    return sum(not seen.isdisjoint(map(sentence_key, pair)) for pair in dev)


def sentence_key(sentence: str) -> str:
    """The same for sentences that differ only in case, punctuation, spaces or Chinese script."""
    return "".join(map(_character_key, unicodedata.normalize("NFKC", sentence))) or sentence


@cache
def _character_key(character: str) -> str:
    is_text = unicodedata.category(character)[0] in "LMN"
    return simplifying().get(character, character).casefold() if is_text else ""
