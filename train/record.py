"""`run.json`: what a training run was given, and how each epoch went."""

from msgspec import Struct

from sampan.train.recipe import Recipe

FORMAT = 1
RECORD = "run.json"


class Epoch(Struct, frozen=True):
    loss: float
    dev_bleu: float
    seconds: float


class Record(Struct, kw_only=True):
    format: int = FORMAT
    recipe: Recipe
    corpus: str  # a digest of the training and dev pairs
    epochs: list[Epoch] = []

    @property
    def best_bleu(self) -> float:
        return max((epoch.dev_bleu for epoch in self.epochs), default=0.0)
