"""Either network, behind one interface: `encode`, then `decode` and `logits`."""

from pathlib import Path

import torch
from torch import Tensor

from sampan.export import description
from sampan.export.checkpoint import Config, read_checkpoint, write_checkpoint
from sampan.export.model import Model
from sampan.train.recurrent import TorchRecurrent
from sampan.train.transformer import TorchTransformer

TorchNetwork = TorchTransformer | TorchRecurrent


def build_network(config: Config, dropout: float = 0.0) -> TorchNetwork:
    """A network with random weights."""
    if isinstance(config.network, description.Recurrent):
        return TorchRecurrent(config.network, dropout)
    return TorchTransformer(config.network, config.text.max_positions, dropout)


def load_network(checkpoint: Path) -> TorchNetwork:
    """A checkpoint's network."""
    return network_of(read_checkpoint(checkpoint))


def network_of(model: Model) -> TorchNetwork:
    """The network of a checkpoint or of a Marian model. An output bias that it lacks stays 0."""
    network = build_network(Config(network=model.network, text=model.text))
    weights = {name: torch.tensor(model.weights[name]) for name in model.network.weight_shapes()}
    network.load_state_dict({"output.bias": network.output["bias"]} | weights)
    return network


def save_network(folder: Path, config: Config, network: TorchNetwork) -> None:
    """Write a network as a checkpoint, beside tokenizer files that are already there."""
    weights = {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}
    write_checkpoint(folder, config, weights)


def pad(sequences: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Pad ids to one length. Return them and a mask, true at real tokens: both [batch, length]."""
    length = max(map(len, sequences))
    ids = torch.tensor([ids + [-1] * (length - len(ids)) for ids in sequences], device=device)
    return ids.clamp(min=0), ids >= 0
