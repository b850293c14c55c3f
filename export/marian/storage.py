"""Marian's two forms of a model file, each of which may be gzipped. Neither holds a pickle.

An .npz is NumPy's. A .bin has, in little-endian order:

    u64 version, u64 count; for each tensor four u64: the name's length, type, rank, bytes
    the names, each ended by NUL; the shapes, in int32; a u64, and that much padding
    each tensor's bytes

No size that a file states is believed before it is checked against the file.
"""

import gzip
import io
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import yaml

from sampan.export.marian.config import Options
from sampan.export.marian.folder import plain_name
from sampan.export.tensors import Array, StoredTensor
from sampan.infer.errors import SampanError

CONFIG = "special:model.yml"
VERSION = 1
FLOAT32, FLOAT16, INT8 = 0x404, 0x402, 0x101
INTGEMM8 = 0x4101  # int8 values, and then the float32 that they were multiplied by

_DTYPES = {FLOAT32: "<f4", FLOAT16: "<f2", INT8: "i1", INTGEMM8: "i1"}
_ACTIVATION_SCALE = "_QuantMultA"  # for Firefox's engine; Sampan scales each row as it comes
_OUTPUT, _TRANSPOSED_OUTPUT = "decoder_ff_logit_out_W", "decoder_ff_logit_out_Wt"

_GZIP_MAGIC, _LFS_MAGIC = b"\x1f\x8b", b"version https://git-lfs"
_CHUNK_BYTES = 1 << 20
_MOST_GROWTH = 32  # when unpacked; weights and vocabularies grow less than 5 times
_MOST_BYTES, _MOST_TENSORS = 4 << 30, 100_000
_MOST_CONFIG_BYTES, _MOST_BRACKETS = 1 << 15, 100


class _Damage(Exception):
    """What is wrong with a file, as a clause."""


def read_model(path: Path) -> tuple[Options, dict[str, StoredTensor]]:
    """A model's options, and its weights in floats and in a description's layout."""
    with _reading(path):
        if plain_name(path).endswith(".npz"):
            tensors = _npz_tensors(read_file(path), path.stat().st_size)
        else:
            tensors = _bin_tensors(read_file(path))
        _require(CONFIG in tensors, f"it has no {CONFIG}")
        options = _options(tensors.pop(CONFIG))
        weights = {name: _as_weight(name, tensor, path) for name, tensor in tensors.items()}
    if _TRANSPOSED_OUTPUT in weights:  # an untied output layer has either form
        weights[_OUTPUT] = weights.pop(_TRANSPOSED_OUTPUT)
    return options, weights


def read_file(path: Path) -> bytes:
    """A file's content. A gzipped one is unpacked, for as long as it grows as models do."""
    with _reading(path), path.open("rb") as file:
        size, start = path.stat().st_size, file.peek(len(_LFS_MAGIC))
        _require(size > 0, "it is empty")
        _require_plausible_size(size, size)
        if start.startswith(_LFS_MAGIC):
            raise SampanError(f"{path} is only a pointer of Git LFS. Fetch it with git lfs pull.")
        if not start.startswith(_GZIP_MAGIC):
            return file.read()
        unpacked = io.BytesIO()
        with gzip.open(file) as stream:
            while unpacked.write(stream.read(_CHUNK_BYTES)):
                _require_plausible_size(unpacked.tell(), file.tell())
        return unpacked.getvalue()


def damaged(path: Path, problem: str) -> SampanError:
    """The error for a file that cannot be part of a Marian model."""
    return SampanError(
        f"{path} is damaged or is not Marian's: {problem}. Copy or download it again."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _Damage as error:
        raise damaged(path, str(error)) from error
    except PermissionError as error:
        raise SampanError(f"Cannot read {path}: {error.strerror}.") from error
    except (SampanError, MemoryError):
        raise
    except Exception as error:  # gzip, zipfile, NumPy and YAML each fail in many ways
        raise damaged(path, "it cannot be unpacked") from error


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise _Damage(problem)


def _require_plausible_size(unpacked: int, packed: int) -> None:
    _require(unpacked <= _MOST_BYTES, f"it holds over {_MOST_BYTES >> 30} GiB")
    limit = _MOST_GROWTH * packed + _CHUNK_BYTES
    _require(unpacked <= limit, f"it unpacks to over {_MOST_GROWTH} times its size")


def _npz_tensors(content: bytes, file_size: int) -> dict[str, StoredTensor]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    entries = archive.infolist()
    _require_plausible_size(sum(entry.file_size for entry in entries), file_size)

    def read(entry: zipfile.ZipInfo) -> Array:
        with archive.open(entry) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    tensors = {}
    for entry in entries:
        name = entry.filename.removesuffix(".npy")
        # zipfile bounds what it unpacks at a time only for these.
        is_numpys = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        _require(is_numpys, f"{name!r} is not compressed as NumPy does it")
        with archive.open(entry) as member:
            _require(np.lib.format.read_magic(member) == (1, 0), f"{name!r} is not a plain array")
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            size = member.tell() + math.prod(shape) * dtype.itemsize
        _require(dtype.kind in ("iu" if name == CONFIG else "f"), f"{name!r} holds {dtype.name}")
        _require(size == entry.file_size, f"{name!r} is not of the size that it states")
        if not name.endswith(_ACTIVATION_SCALE):
            tensors[name] = StoredTensor(shape, partial(read, entry))
    return tensors


def _bin_tensors(content: bytes) -> dict[str, StoredTensor]:
    view, position = memoryview(content), 0

    def take(size: int) -> memoryview:
        nonlocal position
        position += size
        _require(position <= len(view), "it is shorter than its header states")
        return view[position - size : position]

    version, count = struct.unpack("<2Q", take(16))
    _require(version == VERSION and count <= _MOST_TENSORS, "it does not begin as a model does")
    headers = list(struct.iter_unpack("<4Q", take(32 * count)))
    _require(all(size < 256 and rank <= 4 for size, _, rank, _ in headers), "its header is wrong")
    names = [bytes(take(size)).rstrip(b"\0").decode("latin-1") for size, *_ in headers]
    shapes = [struct.unpack(f"<{rank}I", take(4 * rank)) for _, _, rank, _ in headers]
    take(int.from_bytes(take(8), "little"))

    tensors = {}
    for name, shape, (_, kind, _, size) in zip(names, shapes, headers, strict=True):
        data = take(size)
        if not name.endswith(_ACTIVATION_SCALE):
            tensors[name] = StoredTensor(shape, _bin_reader(name, kind, shape, data))
    return tensors


def _bin_reader(
    name: str, kind: int, shape: tuple[int, ...], data: memoryview
) -> Callable[[], Array]:
    if kind not in ((INT8,) if name == CONFIG else (FLOAT32, FLOAT16, INTGEMM8)):
        raise SampanError(
            f"The tensor {name!r} has Marian's type {kind:#x}, which Sampan does not read. "
            "Use the model's .npz, or a .bin in float32 or intgemm8."
        )
    dtype, count = np.dtype(_DTYPES[kind]), math.prod(shape)
    size = count * dtype.itemsize + (4 if kind == INTGEMM8 else 0)
    _require(size <= len(data), f"{name!r} is not of the size that it states")
    values = np.frombuffer(data, dtype, count)
    if kind != INTGEMM8:
        return lambda: values.reshape(shape)
    (multiplier,) = struct.unpack_from("<f", data, count)
    _require(1e-30 < multiplier < math.inf, f"{name!r} has the scale {multiplier}")
    # Whatever its shape says, any matrix but an embedding is stored transposed.
    integers = values.reshape(shape, order="C" if name.endswith("Wemb") else "F")
    return lambda: integers / np.float32(multiplier)


def _options(config: StoredTensor) -> Options:
    _require(math.prod(config.shape) <= _MOST_CONFIG_BYTES, f"its {CONFIG} is too large")
    text = config.read().tobytes().partition(b"\0")[0]
    # The parser is slow on deep nesting.
    _require(text.count(b"[") + text.count(b"{") <= _MOST_BRACKETS, f"its {CONFIG} is not a config")
    try:
        # This loader makes only text, lists and mappings.
        return msgspec.convert(yaml.load(text, yaml.BaseLoader), dict[str, object])
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise _Damage(f"its {CONFIG} is not a config") from error


def _as_weight(name: str, tensor: StoredTensor, path: Path) -> StoredTensor:
    """Marian has a vector as [1, size], and a linear layer as [inputs, outputs]."""
    _require(name.isprintable() and len(tensor.shape) == 2, f"{name!r} is not a matrix")

    def read() -> Array:
        with _reading(path):
            values = tensor.read()
            _require(bool(np.isfinite(values).all()), f"{name} has values that are not finite")
        return values

    if name.endswith(("Wemb", _TRANSPOSED_OUTPUT)):
        return StoredTensor(tensor.shape, read)
    if tensor.shape[0] == 1:
        return StoredTensor(tensor.shape[1:], lambda: read()[0])
    return StoredTensor(tensor.shape[::-1], lambda: read().T)
