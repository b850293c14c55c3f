"""Stored tensors, read one at a time so that an export never holds the whole model."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import safetensors
from numpy.typing import NDArray

from sampan.infer.errors import SampanError

Array = NDArray[Any]


class Stored(NamedTuple):
    shape: tuple[int, ...]
    read: Callable[[], Array]  # in the stored precision


def read_safetensors(paths: Iterable[Path]) -> dict[str, Stored]:
    tensors = {}
    for path in paths:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                for name in file.offset_keys():
                    tensor = file.get_slice(name)
                    require_float(name, tensor.get_dtype(), ("F32", "F16", "BF16"))
                    tensors[name] = Stored(tuple(tensor.get_shape()), partial(_read, path, name))
        except (OSError, safetensors.SafetensorError) as error:
            raise SampanError(
                f"{path} is missing or damaged ({error}). Copy or download it again."
            ) from error
    return tensors


def require_float(name: str, dtype: object, accepted: Iterable[object]) -> None:
    if dtype not in accepted:
        raise SampanError(
            f"The tensor {name} is {dtype}. Use a copy of the model in fp32, fp16 or bf16."
        )


def _read(path: Path, name: str) -> Array:
    # Opened each time, since the mapped pages count as memory until the file closes.
    with safetensors.safe_open(path, "numpy") as file:
        tensor: Array = file.get_tensor(name)
    return tensor
