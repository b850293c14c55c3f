"""CTranslate2's `model.bin`: named arrays, which hold both the weights and the options.

    u32 version; the spec's name; u32 revision; u32 count
    for each variable: its name, u8 rank, u32 sizes, u8 type, u32 bytes, the data
    u32 count; for each alias: its name, and the variable's

A name is a u16 length and that many bytes, with a NUL at the end. Before version 4, a variable has
the size of an item and their number in place of its type and bytes. Version 2 has no aliases.
"""

import math
import struct
from functools import partial
from typing import NamedTuple

import numpy as np

from sampan.export.hub.repository import ModelFiles
from sampan.export.tensors import Array, StoredTensor
from sampan.infer.errors import SampanError

_VERSIONS = range(2, 7)
_TYPES = ("float32", "int8", "int16", "int32", "float16", "bfloat16")
_TYPES_BY_SIZE = {4: "float32", 2: "int16", 1: "int8"}
_MOST_VARIABLES, _MOST_AXES = 20_000, 4


class Header(NamedTuple):
    """The version of a file's layout, its kind of network, and the revision of that kind."""

    version: int
    spec: str
    revision: int


class Variables:
    """The variables of a `model.bin`. They note which were taken, so that none is overlooked."""

    def __init__(self, files: ModelFiles, file: str) -> None:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, and is slow to import)

        self._label = f"{file} of {files.name}"
        try:
            self.header, self._arrays, self._aliases = _parse(files.view(file))
        except ValueError as error:
            raise self.damaged(str(error)) from error
        self._taken: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return self.original(name) in self._arrays

    def original(self, name: str) -> str:
        """The name under which a variable is stored. Equal variables are stored once."""
        return self._aliases.get(name, name)

    def untaken(self) -> list[str]:
        """The names that nothing has asked for, other than those of flags that are off."""
        names = sorted({*self._arrays, *self._aliases} - self._taken)
        arrays = {name: self._arrays[self.original(name)] for name in names}
        return [name for name, array in arrays.items() if not is_flag(array) or array]

    def take(self, name: str) -> Array:
        """A variable as it is stored."""
        if name not in self:
            raise self.damaged(f"it has no {name}")
        self._taken.add(name)
        return self._arrays[self.original(name)]

    def number(self, *names: str, default: float) -> float:
        """The value of the first of these scalars that exists."""
        arrays = [self.take(name) for name in names if name in self]
        if any(array.ndim or not np.isfinite(array) for array in arrays):
            raise self.damaged(f"{names[0]} is not a number")
        return float(arrays[0]) if arrays else default

    def text(self, name: str, default: str) -> str:
        """The value of a string."""
        return self.take(name).tobytes().decode(errors="replace") if name in self else default

    def matrix_shape(self, name: str) -> tuple[int, int]:
        """The outputs and inputs of a matrix."""
        shape = self.take(name).shape
        if len(shape) != 2 or 0 in shape:
            raise self.damaged(f"{name} is not a matrix")
        return shape[0], shape[1]

    def tensor(self, name: str, part: int = 0, parts: int = 1) -> StoredTensor:
        """A weight in floats, or one of the equal runs of rows that were fused into it."""
        values = self.take(name)
        if not values.ndim or len(values) % parts:
            raise self.damaged(f"{name} has the shape {list(values.shape)}")
        rows = slice(part * len(values) // parts, (part + 1) * len(values) // parts)
        if values.dtype.kind != "i":
            return StoredTensor(values[rows].shape, lambda: values[rows].copy())

        # The integers were multiplied by one scale for each row (int8), or one for all (int16).
        scales = self.take(f"{self.original(name)}_scale").astype(np.float32)
        are_sound = np.isfinite(scales).all() and (scales > 0).all()
        if values.ndim != 2 or scales.size not in (1, len(values)) or not are_sound:
            raise self.damaged(f"the scales of {name} do not fit it")
        scales = np.broadcast_to(scales.reshape(-1, 1), (len(values), 1))
        return StoredTensor(values[rows].shape, partial(_unscaled, values[rows], scales[rows]))

    def damaged(self, reason: str) -> SampanError:
        """The error for a file that cannot be what it should be."""
        return SampanError(
            f"{self._label} is damaged, or not CTranslate2's: {reason}. Copy or download it again."
        )


def is_flag(array: Array) -> bool:
    """Whether a variable is stored as a truth value is."""
    return not array.ndim and array.dtype == np.int8


def _unscaled(values: Array, scales: Array) -> Array:
    with np.errstate(over="ignore"):  # the export refuses what is not finite
        floats: Array = values.astype(np.float32) / scales
    return floats


class _Cursor:
    """Reads a buffer from its start. No size that the buffer states can lead past its end."""

    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def bytes(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise ValueError("it ends early")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def integer(self, code: str) -> int:
        value: int = struct.unpack(f"<{code}", self.bytes(struct.calcsize(code)))[0]
        return value

    def count(self, code: str, most: int, what: str) -> int:
        if (count := self.integer(code)) > most:
            raise ValueError(f"it claims {count:,} {what}")
        return count

    def name(self) -> str:
        name = self.bytes(self.integer("H"))[:-1].tobytes().decode(errors="replace")
        if not (name.isascii() and name.isprintable() and len(name) < 200):
            raise ValueError("it has a name that is not text")
        return name


def _parse(data: memoryview) -> tuple[Header, dict[str, Array], dict[str, str]]:
    cursor = _Cursor(data)
    if (version := cursor.integer("I")) not in _VERSIONS:
        raise ValueError(
            f"its binary version is {version}, and Sampan reads {_VERSIONS[0]} to {_VERSIONS[-1]}"
        )
    header = Header(version, cursor.name(), cursor.integer("I"))
    count = cursor.count("I", _MOST_VARIABLES, "variables")
    arrays = dict(_variable(cursor, version) for _ in range(count))
    count = cursor.count("I", _MOST_VARIABLES, "aliases") if version >= 3 else 0
    aliases = {}
    for _ in range(count):
        alias, original = cursor.name(), cursor.name()
        if original not in arrays:
            raise ValueError(f"it has no {original}")
        aliases[alias] = original
    if len(cursor.rest):
        raise ValueError("it goes on after its end")
    return header, arrays, aliases


def _variable(cursor: _Cursor, version: int) -> tuple[str, Array]:
    name = cursor.name()
    shape = [cursor.integer("I") for _ in range(cursor.count("B", _MOST_AXES, "axes"))]
    code, size = cursor.integer("B"), cursor.integer("I")
    types = dict(enumerate(_TYPES)) if version >= 4 else _TYPES_BY_SIZE
    if code not in types:
        raise ValueError(f"{name} has the unknown type {code}")
    dtype = np.dtype(types[code])
    if version < 4:
        size *= dtype.itemsize
    if size != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"the size of {name} does not fit its shape")
    return name, np.frombuffer(cursor.bytes(size), dtype).reshape(shape)
