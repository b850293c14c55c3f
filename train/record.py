"""`run.json`: what a training run was given, and how each epoch went."""

from pathlib import Path

from msgspec import Struct

from sampan.infer.storage import read_stored
from sampan.train.recipe import Recipe

FORMAT = 1
RECORD = "run.json"


class Data(Struct, frozen=True):
    pairs: int  # trained on
    dropped: dict[str, int]  # by reason
    dev_pairs: int
    dev_pairs_seen: int  # whose source or target is also in the training pairs


class Epoch(Struct, frozen=True):
    loss: float
    dev_bleu: float
    seconds: float
    pairs: int  # fewer than all, if the time ran out


class Record(Struct, kw_only=True):
    format: int = FORMAT
    recipe: Recipe
    corpus: str  # a digest of the training and dev pairs
    data: Data
    epochs: list[Epoch] = []
    finished: bool = False

    @property
    def best_bleu(self) -> float:
        return max((epoch.dev_bleu for epoch in self.epochs), default=0.0)

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self.epochs)

    @property
    def passes(self) -> float:
        """How many times the run went through its pairs."""
        return sum(epoch.pairs for epoch in self.epochs) / self.data.pairs


def read_record(folder: Path) -> Record:
    return read_stored(folder / RECORD, Record, FORMAT, "Train into a new folder.")
