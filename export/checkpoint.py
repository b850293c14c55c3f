"""A checkpoint: `checkpoint.json`, safetensors weights and the tokenizers' files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from msgspec import Struct

from sampan.export.description import Network
from sampan.export.model import Model, Weights
from sampan.export.tensors import read_safetensors
from sampan.infer.engine.backend import Floats
from sampan.infer.errors import SampanError
from sampan.infer.storage import read_stored, replacing, write_stored
from sampan.infer.text.tokens.spec import TextSpec

FORMAT = 1
CONFIG = "checkpoint.json"
WEIGHTS = "weights.safetensors"

_REPAIR = "Copy or train the model again."


class Config(Struct, frozen=True, kw_only=True):
    """What `checkpoint.json` holds."""

    format: int = FORMAT
    network: Network
    text: TextSpec


def read_config(folder: Path) -> Config:
    """Read a checkpoint's `checkpoint.json`."""
    return read_stored(folder / CONFIG, Config, FORMAT, _REPAIR)


def write_checkpoint(folder: Path, config: Config, weights: Mapping[str, Floats]) -> None:
    """Store the weights in fp16, beside tokenizer files that are already there."""
    halves = {name: weight.astype(np.float16) for name, weight in weights.items()}
    with replacing(folder / WEIGHTS) as file:
        file.write(safetensors.numpy.save(halves))
    write_stored(folder / CONFIG, config)


def read_checkpoint(folder: Path) -> Model:
    """Read a checkpoint as a model. Its weights are read when they are first used."""
    config = read_config(folder)

    def open_weights() -> Weights:
        names = {name: name for name in config.network.weight_shapes()}
        return Weights(config.network, read_safetensors([folder / WEIGHTS]), names)

    files = {path.name: path.read_bytes() for path in _existing(folder, config.text.files)}
    return Model(config.network.title, config.network, config.text, files, open_weights)


def checkpoint_files(folder: Path) -> list[Path]:
    """The files that make up a checkpoint."""
    return _existing(folder, [CONFIG, WEIGHTS, *read_config(folder).text.files])


def _existing(folder: Path, names: list[str]) -> list[Path]:
    paths = [folder / name for name in names]
    if missing := [path for path in paths if not path.is_file()]:
        raise SampanError(f"{missing[0]} is missing. {_REPAIR}")
    return paths
