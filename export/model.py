"""What every reader returns, and all that the exporter needs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from sampan.export.description import Network
from sampan.export.tensors import Array, StoredTensor
from sampan.infer.engine.backend import Floats
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec

Role = Literal["source", "target"]


class Channels(NamedTuple):
    """What calibration saw in each channel of a norm, before its gain and shift."""

    mean: Floats
    spread: Floats


class Head(NamedTuple):
    """One head of the decoder's attention to the source."""

    layer: int
    number: int


class Weights:
    """Stored tensors under the description's names. Tied weights share one stored name."""

    def __init__(
        self, network: Network, tensors: Mapping[str, StoredTensor], stored_names: Mapping[str, str]
    ) -> None:
        self._tensors = tensors
        self.stored_names = dict(stored_names)
        self.stored_names.setdefault("output.weight", stored_names["decoder.embedding.weight"])

        _refuse("lack", set(stored_names.values()) - tensors.keys())
        _refuse("hold the unexpected", tensors.keys() - set(stored_names.values()))
        for name, shape in network.weight_shapes().items():
            if (found := tensors[stored_names[name]].shape) != shape:
                raise SampanError(
                    f"The tensor {stored_names[name]} is {list(found)}, but the model's config "
                    f"makes it {list(shape)}. Use the config that was saved with these weights."
                )

    def as_stored(self, name: str) -> Array:
        """A weight in its stored precision. Indexing gives it in fp32."""
        return self._tensors[self.stored_names[name]].read()

    def __getitem__(self, name: str) -> Floats:
        return self.as_stored(name).astype(np.float32, copy=False)

    def get(self, name: str) -> Floats | None:
        """A weight in fp32, or None if the network has none of that name."""
        return self[name] if name in self.stored_names else None


@dataclass(frozen=True)
class Model:
    """A network's description and weights, with its languages and tokenizers."""

    architecture: str
    network: Network
    text: TextSpec
    tokenizer_files: Mapping[str, bytes]
    open_weights: Callable[[], Weights]  # late, since it may download gigabytes
    source_only_ids: Sequence[int] = ()  # by its tokenizers, these were never a training target
    copies_source: bool = False  # unless it copied them from its source
    # From calibration.
    unwritten_ids: Sequence[int] = ()  # the output layer leaves these out
    channels: Mapping[str, Channels] = field(default_factory=dict)  # by the norm's owner
    alignment_heads: Sequence[Head] = ()  # these look at the word that is being translated

    @cached_property
    def weights(self) -> Weights:
        """The weights, which are opened on first use."""
        return self.open_weights()


def _refuse(problem: str, names: Collection[str]) -> None:
    if names:
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        raise SampanError(
            f"The weights {problem} tensor {min(names)}{more}. "
            "Use a whole model, with the config that was saved with it."
        )
