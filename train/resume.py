"""The save that an interrupted run goes on from: one safetensors file, replaced whole."""

from collections import defaultdict
from pathlib import Path

import msgspec
import safetensors
import safetensors.torch
import torch

from sampan.infer.errors import SampanError
from sampan.infer.storage import replacing
from sampan.train.record import Epoch

RESUME = "resume.safetensors"


class Progress(msgspec.Struct):
    epochs: list[Epoch] = []
    # Of the epoch under way:
    batches: int = 0
    pairs: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0


def save(
    path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: Progress
) -> None:
    tensors = {}
    for name, parameter in network.named_parameters():
        tensors[f"{name}/weight"] = parameter.detach()
        tensors |= {f"{name}/{key}": value for key, value in optimizer.state[parameter].items()}
    with replacing(path) as file:
        metadata = {"progress": msgspec.json.encode(progress).decode()}
        file.write(safetensors.torch.save(tensors, metadata))


def restore(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Progress:
    saved: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safetensors.safe_open(path, "pt") as file:
            progress = msgspec.json.decode(file.metadata()["progress"], type=Progress)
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
