"""Find a repository's tensors, and settle which of them are tied."""

import logging
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from sampan.export.description import Transformer
from sampan.export.hub.pickles import read_pickle
from sampan.export.hub.repository import Repository
from sampan.export.tensors import StoredTensor, read_safetensors
from sampan.infer.errors import SampanError

log = logging.getLogger(__name__)

_SAFETENSORS, _PICKLE = "model.safetensors", "pytorch_model.bin"


class _Index(msgspec.Struct):
    weight_map: dict[str, str] = {}


def read_tensors(repository: Repository) -> dict[str, StoredTensor]:
    """A repository's tensors: from its safetensors, a conversion, or else its pickles."""
    if not _shards(repository, _SAFETENSORS):
        if not (pickles := _shards(repository, _PICKLE)):
            raise SampanError(
                f"{repository.name} has no weights: no {_SAFETENSORS} and no {_PICKLE}."
            )
        converted = repository.converted(pickles)
        if not (converted and _shards(converted, _SAFETENSORS)):
            shards = (read_pickle(repository.path(file)) for file in pickles)
            return {name: tensor for shard in shards for name, tensor in shard.items()}
        repository = converted
    return read_safetensors(map(repository.path, _shards(repository, _SAFETENSORS)))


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
                f"The config ties {copy} to {kept}, but the stored copies differ. "
                "Use a sound revision of the model."
            )
    return kept


def warn_of_untied_output(repository: Repository, choice: str) -> None:
    """Say which matrix is used where a tied output layer is stored with values of its own."""
    log.warning(
        f"The config of {repository.name} ties lm_head.weight to the embedding, but the two "
        f"differ. Sampan uses {choice}."
    )


def are_equal(first: StoredTensor, second: StoredTensor) -> bool:
    """Whether two tensors hold the same values."""
    return first.shape == second.shape and np.array_equal(first.read(), second.read())


def _shards(repository: Repository, file: str) -> list[str]:
    """The files of the weights in one format: `file`, those that its index lists, or none."""
    if file in repository.files:
        return [file]
    index = repository.json(f"{file}.index.json", _Index, optional=True)
    return sorted(set(index.weight_map.values()))
