"""What the readers of stock modules share."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from sampan.infer.errors import SampanError

T = TypeVar("T")
Tensors = dict[str, Tensor]  # by the names of a checkpoint


class Tables(NamedTuple):
    """Each [vocabulary, width]."""

    source: Tensor
    target: Tensor


def unsupported(what: str) -> SampanError:
    return SampanError(f"Sampan cannot represent {what}.")


def only(values: Iterable[T], what: str) -> T:
    """The value of a setting that a description holds once."""
    first, *others = dict.fromkeys(values)
    if others:
        raise unsupported(f"layers that differ in {what}: {first} and {others[0]}")
    return first


def affine(name: str, module: object, kind: type[nn.Linear | nn.LayerNorm] = nn.Linear) -> Tensors:
    if not isinstance(module, kind) or module.weight is None:
        raise unsupported(f"{module!r} as {name}: it must be an nn.{kind.__name__} with weights")
    bias = torch.zeros(len(module.weight)) if module.bias is None else module.bias
    return {f"{name}.weight": module.weight, f"{name}.bias": bias}
