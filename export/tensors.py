"""Stored tensors, read one at a time so that an export never holds the whole model."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from numpy.typing import NDArray

from sampan.infer.errors import SampanError

Array = NDArray[Any]

_CHUNK_ELEMENTS = 1 << 20


class StoredTensor(NamedTuple):
    """A tensor in a file, not yet read."""

    shape: tuple[int, ...]
    read: Callable[[], Array]  # in the stored precision


def read_safetensors(paths: Iterable[Path]) -> dict[str, StoredTensor]:
    """The tensors of safetensors files, by name."""
    tensors = {}
    for path in paths:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                for name in file.offset_keys():
                    tensor = file.get_slice(name)
                    if (dtype := tensor.get_dtype()) not in ("F32", "F16", "BF16"):
                        raise SampanError(
                            f"The tensor {name} is {dtype}. "
                            "Use a copy of the model in fp32, fp16 or bf16."
                        )
                    tensors[name] = StoredTensor(
                        tuple(tensor.get_shape()), partial(_read, path, name)
                    )
        except (OSError, safetensors.SafetensorError) as error:
            raise SampanError(
                f"{path} is missing or damaged ({error}). Copy or download it again."
            ) from error
    return tensors


def chunks(matrix: Array) -> Iterator[Array]:
    """Runs of rows, so that temporaries stay small beside a table of a gigabyte."""
    size = max(1, _CHUNK_ELEMENTS // matrix.shape[1])
    return (matrix[start : start + size] for start in range(0, len(matrix), size))


def checked(rows: Array, dtype: type[np.floating]) -> Array:
    """The rows in another type, in which they must all be finite."""
    with np.errstate(over="ignore"):
        rows = rows.astype(dtype, copy=False)
    if not np.isfinite(rows).all():
        raise SampanError.format(
            "The model has weights that are not finite in {}. "
            "Try {precision:fp32}, or a sound copy of the model.",
            rows.dtype,
        )
    return rows


def _read(path: Path, name: str) -> Array:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, and is slow to import)

    # Opened each time, since the mapped pages count as memory until the file closes.
    with safetensors.safe_open(path, "numpy") as file:
        tensor: Array = file.get_tensor(name)
    return tensor
