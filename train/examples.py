"""Sentence pairs as token ids, in batches."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from sampan.infer.engine.batching import batches


class Example(NamedTuple):
    source: list[int]  # with the end token
    target: list[int]  # with the end token, without the start token

    @property
    def length(self) -> int:
        return max(len(self.source), len(self.target))


def shuffled_batches(examples: Sequence[Example], tokens: int, seed: str) -> list[list[Example]]:
    """One epoch of batches of like lengths. Their number does not depend on the seed."""
    shuffler = random.Random(seed)
    pool = shuffler.sample(examples, len(examples))
    pool.sort(key=lambda example: len(example.target) - len(example.source))  # less padding
    groups = list(batches([example.length for example in pool], tokens, len(pool)))
    shuffler.shuffle(groups)
    return [[pool[index] for index in group] for group in groups]
