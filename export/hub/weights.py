"""Find a repository's tensors, and settle which of them are tied."""

import re
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sampan.export.description import Transformer
from sampan.export.hub.repository import Repository
from sampan.export.tensors import Array, StoredTensor, read_safetensors, require_float
from sampan.infer.errors import SampanError, needs_extra

_SAFETENSORS, _PICKLE = "model.safetensors", "pytorch_model.bin"


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def read_tensors(repository: Repository) -> dict[str, StoredTensor]:
    """A repository's tensors: from its safetensors, a conversion, or else its pickles."""
    if _has(repository, _SAFETENSORS):
        return read_safetensors(_shards(repository, _SAFETENSORS))
    if not _has(repository, _PICKLE):
        raise SampanError(f"{repository.name} has no weights: no {_SAFETENSORS} and no {_PICKLE}.")
    if (converted := repository.converted()) and _has(converted, _SAFETENSORS):
        return read_safetensors(_shards(converted, _SAFETENSORS))
    return _read_pickles(repository)


def stored_names(network: Transformer, renames: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Each weight's name in a family's files, after its patterns are replaced in order."""
    names = {name: name for name in network.weight_shapes()}
    for pattern, replacement in renames:
        names = {name: re.sub(pattern, replacement, stored) for name, stored in names.items()}
    return names


def take_tied(tensors: dict[str, StoredTensor], names: Sequence[str]) -> str:
    """Keep one stored copy of a tied weight, and return its name."""
    kept, *copies = [name for name in names if name in tensors] or names[:1]
    for copy in copies:
        if not are_equal(tensors[kept], tensors.pop(copy)):
            raise SampanError(
                f"The config ties {copy} to {kept}, but the stored copies differ. Use a sound "
                "revision of the model, or correct tie_word_embeddings in its config.json."
            )
    return kept


def are_equal(first: StoredTensor, second: StoredTensor) -> bool:
    """Whether two tensors hold the same values."""
    return first.shape == second.shape and np.array_equal(first.read(), second.read())


def _has(repository: Repository, file: str) -> bool:
    return file in repository.files or f"{file}.index.json" in repository.files


def _shards(repository: Repository, file: str) -> list[Path]:
    if file in repository.files:
        return [repository.path(file)]
    index = repository.json(f"{file}.index.json", _Index)
    return [repository.path(shard) for shard in sorted(set(index.weight_map.values()))]


def _read_pickles(repository: Repository) -> dict[str, StoredTensor]:
    with needs_extra("torch", f"{repository.name} has only {_PICKLE}. Reading it safely"):
        import torch

    def to_numpy(tensor: torch.Tensor) -> Array:
        import ml_dtypes  # slow to import

        is_bf16 = tensor.dtype == torch.bfloat16  # which torch cannot hand to NumPy
        array: Array = (tensor.view(torch.int16) if is_bf16 else tensor).detach().numpy()
        return array.view(ml_dtypes.bfloat16) if is_bf16 else array

    tensors = {}
    for path in _shards(repository, _PICKLE):
        try:
            # weights_only runs none of the file's code. Files from before 2020 cannot be mapped.
            state: dict[str, Any] = torch.load(
                path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path)
            )
            dtypes = {name: tensor.dtype for name, tensor in state.items()}
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise SampanError(
                f"{path} is damaged or holds more than tensors, and Sampan runs no pickled code. "
                "Download it again, or use a safetensors copy."
            ) from error
        for name, tensor in state.items():
            require_float(name, dtypes[name], (torch.float32, torch.float16, torch.bfloat16))
            tensors[name] = StoredTensor(tuple(tensor.shape), partial(to_numpy, tensor))
    return tensors
