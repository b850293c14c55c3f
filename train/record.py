"""What a training run stores: its record in `run.json`, and the save that it goes on from."""

from collections import defaultdict
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch
from msgspec import Struct

from sampan.infer.errors import SampanError
from sampan.infer.storage import read_stored, replacing
from sampan.train.recipe import Recipe

FORMAT = 2
RECORD = "run.json"
RESUME = "resume.safetensors"


class DataSummary(Struct, frozen=True):
    """How many pairs a run used, and why it dropped the others."""

    pairs: int  # trained on
    dropped: dict[str, int]  # by reason
    dev_pairs: int
    dev_pairs_seen: int  # whose source or target is also in the training pairs


class Epoch(Struct, frozen=True):
    """How one epoch went."""

    loss: float
    dev_bleu: float
    seconds: float
    pairs: int  # fewer than all, if the time ran out


class RunRecord(Struct, kw_only=True):
    """What `run.json` holds: what a run was given, and how each epoch went."""

    format: int = FORMAT
    recipe: Recipe
    corpus: str  # a digest of the training and dev pairs
    data: DataSummary
    start_bleu: float | None = None  # the dev BLEU of the checkpoint that it started from
    epochs: list[Epoch] = []
    finished: bool = False

    @property
    def scores(self) -> list[float]:
        """The dev BLEU of the starting model, if there is one, and of each epoch."""
        start = [] if self.start_bleu is None else [self.start_bleu]
        return [*start, *(epoch.dev_bleu for epoch in self.epochs)]

    @property
    def best_bleu(self) -> float:
        """The dev BLEU of the checkpoint, which is the best of those."""
        return max(self.scores, default=0.0)

    @property
    def seconds(self) -> float:
        """The time that the finished epochs took."""
        return sum(epoch.seconds for epoch in self.epochs)

    @property
    def passes(self) -> float:
        """How many times the run went through its pairs."""
        return sum(epoch.pairs for epoch in self.epochs) / self.data.pairs


def read_record(folder: Path) -> RunRecord:
    """Read a run's `run.json`."""
    return read_stored(folder / RECORD, RunRecord, FORMAT, "Train into a new folder.")


class ResumePoint(msgspec.Struct):
    """How far a run had come when it was saved."""

    epochs: list[Epoch] = []
    # Of the epoch under way:
    batches: int = 0
    pairs: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0


def save(
    path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: ResumePoint
) -> None:
    """Save the weights, the optimiser's state and the progress as one file, replaced whole."""
    tensors = {}
    for name, parameter in network.named_parameters():
        tensors[f"{name}/weight"] = parameter.detach()
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state[parameter].items()}
    with replacing(path) as file:
        metadata = {"progress": msgspec.json.encode(progress).decode()}
        file.write(safetensors.torch.save(tensors, metadata))


def restore(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> ResumePoint:
    """Load a save into the network and the optimiser, and return how far the run had come."""
    saved: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safetensors.safe_open(path, "pt") as file:
            progress = msgspec.json.decode(file.metadata()["progress"], type=ResumePoint)
            for key in file.offset_keys():
                name, part = key.split("/")
                saved[name][part] = file.get_tensor(key).clone()
    except safetensors.SafetensorError as error:
        raise SampanError(f"{path} is damaged ({error}). Train into a new folder.") from error
    network.load_state_dict({name: parts.pop("weight") for name, parts in saved.items()})
    for name, parameter in network.named_parameters():
        optimizer.state[parameter] = {
            key: value.to(parameter.device) for key, value in saved[name].items()
        }
    return progress
