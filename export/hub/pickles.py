"""Read the tensors of a file from `torch.save`, without torch and without running the file.

A pickle is a program for a stack machine, and `pickle.Unpickler` cannot bound its time or memory.
The machine here knows only the instructions that build a dict of tensors, and imports nothing.
"""

import io
import math
import pickletools
import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sampan.export.tensors import Array, StoredTensor
from sampan.infer.errors import SampanError

_MOST_PICKLE_BYTES = 2 << 20  # enough for 10,000 tensors, whose values lie outside the pickle
_MOST_NAME_LENGTH, _MOST_AXES = 1000, 8
_MOST_COPIES = 4  # an embedding is named for the model, each stack and the output layer

_DICT = "collections OrderedDict"
_TENSOR, _PARAMETER = "torch._utils _rebuild_tensor_v2", "torch._utils _rebuild_parameter"
_STORAGES = {
    "torch FloatStorage": "float32",
    "torch HalfStorage": "float16",
    "torch BFloat16Storage": "bfloat16",
}
_ZIP_MAGIC, _OLD_MAGIC = b"PK\x03\x04", 0x1950A86A20F9469CFC6C
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


class _Storage(NamedTuple):
    key: str
    dtype: np.dtype[Any]


class _View(NamedTuple):
    """A tensor's place in a storage. The offset and the strides count elements."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        """The number of elements from the tensor's first to its last."""
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))


_Views = dict[str, _View]
_Extents = dict[str, tuple[int, int]]  # the first byte and the size of each storage, by its key


def read_pickle(path: Path) -> dict[str, StoredTensor]:
    """The tensors of a saved state dict, in the zip form or in that from before PyTorch 1.6."""
    try:
        with path.open("rb") as file:
            read_layout = _zip_layout if file.read(4) == _ZIP_MAGIC else _old_layout
            views, extents = read_layout(file)
            size = file.seek(0, io.SEEK_END)

        tensors, total = {}, 0
        for name, view in views.items():
            (start, length), item = extents[view.storage.key], view.storage.dtype.itemsize
            _require((view.offset + view.span) * item <= length <= size - start)
            total += math.prod(view.shape) * item
            read = partial(_read, path, start + view.offset * item, view)
            tensors[name] = StoredTensor(view.shape, read)
        _require(total <= _MOST_COPIES * size)  # so a small file cannot pose as a huge model
        return tensors
    except SampanError as error:
        raise SampanError(f"Cannot use {path}. {error}") from error
    except Exception as error:  # zipfile and the stack machine each fail in many ways
        raise SampanError(
            f"{path} is damaged, or is not a dict of tensors from torch.save. "
            "Download it again, or use a safetensors copy."
        ) from error


def _zip_layout(file: BinaryIO) -> tuple[_Views, _Extents]:
    """The archive has one folder, with `data.pkl` and each storage as `data/KEY`."""
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}

    def extent(name: str) -> tuple[int, int]:
        entry = entries[name]
        file.seek(entry.header_offset)
        magic, name_size, extra_size = struct.unpack("<4s22xHH", file.read(30))
        _require(magic == _ZIP_MAGIC and entry.compress_type == zipfile.ZIP_STORED)
        return file.tell() + name_size + extra_size, entry.file_size

    def content(name: str) -> bytes:
        start, size = extent(name)
        file.seek(start)
        return file.read(min(size, _MOST_PICKLE_BYTES))

    _require("byteorder" not in entries or content("byteorder") == b"little")
    views = _views(_unpickle(io.BytesIO(content("data.pkl"))))
    keys = {view.storage.key for view in views.values()}
    return views, {key: extent(f"data/{key}") for key in keys}


def _old_layout(file: BinaryIO) -> tuple[_Views, _Extents]:
    """Five pickles come first, and then each storage as its count of elements and its values."""
    file.seek(0)
    head = io.BytesIO(file.read(_MOST_PICKLE_BYTES))
    _require(_unpickle(head) == _OLD_MAGIC)
    _version, system, state, keys = (_unpickle(head) for _ in range(4))
    _require(system["little_endian"] is True)
    views, extents = _views(state), {}
    dtypes = {view.storage.key: view.storage.dtype for view in views.values()}
    file.seek(head.tell())
    for key in map(_name, keys):
        (count,) = struct.unpack("<Q", file.read(8))
        extents[key] = file.tell(), count * dtypes[key].itemsize
        file.seek(sum(extents[key]))
    return views, extents


def _unpickle(stream: BinaryIO) -> Any:
    """The value of the stream's next pickle. A global stays a string: "module name"."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[object, Any] = {}

    def take(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, _ in pickletools.genops(stream):
        match code := opcode.name:
            case "PROTO" | "STOP":
                pass
            case "BININT" | "BININT1" | "BININT2" | "LONG1" | "BINUNICODE":
                stack.append(argument)
            case "NONE" | "NEWTRUE" | "NEWFALSE" | "EMPTY_TUPLE":
                stack.append(_CONSTANTS[code])
            case "EMPTY_DICT" | "EMPTY_LIST":
                stack.append({} if code == "EMPTY_DICT" else [])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(marks.pop() if code == "TUPLE" else -int(code[-1]))))
            case "APPEND" | "APPENDS":
                items = take(-1 if code == "APPEND" else marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = take(-2 if code == "SETITEM" else marks.pop())
                stack[-1].update(zip(map(_name, items[::2]), items[1::2], strict=True))
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL":
                stack.append(_admitted(_name(argument)))
            case "BINPERSID":
                stack.append(_storage(stack.pop()))
            case "REDUCE":
                stack.append(_result(*take(-2)))
            case "BUILD":  # a state dict's attributes, which hold the modules' version numbers
                stack.pop()
            case _:
                raise ValueError(code)
    (value,) = stack
    return value


def _admitted(name: str) -> str:
    if name in (_DICT, _TENSOR, _PARAMETER, *_STORAGES):
        return name
    shown = ascii(name.replace(" ", "."))
    if name.endswith("Storage"):
        raise SampanError(f"It holds a {shown}. Use a copy of the model in fp32, fp16 or bf16.")
    raise SampanError(
        f"It names {shown}, which is no tensor, and Sampan runs no pickled code. "
        "Use a safetensors copy."
    )


def _storage(identity: Any) -> _Storage:
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, and is slow to import)

    match identity:
        case ("storage", kind, key, _, _) | ("storage", kind, key, _, _, None):
            return _Storage(_name(key), np.dtype(_STORAGES[_name(kind)]))
    raise ValueError("no storage")


def _result(function: Any, arguments: Any) -> Any:
    """What stands for the result of calling one of the admitted functions."""
    match arguments:
        case () if function == _DICT:
            return {}
        case (_View() as view, _, _) if function == _PARAMETER:
            return view
        case (_Storage() as storage, offset, tuple(shape), tuple(strides), _, _):
            _require(function == _TENSOR and len(shape) == len(strides) <= _MOST_AXES)
            numbers = (offset, *shape, *strides)
            _require(all(type(n) is int and 0 <= n < 1 << 48 for n in numbers) and all(shape))
            return _View(storage, offset, shape, strides)
    raise ValueError("no tensor")


def _views(state: Any) -> _Views:
    _require(all(isinstance(value, _View) for value in state.values()))
    return dict(state)


def _name(value: Any) -> str:
    """A short string. Nothing else may be a key, as hashing nested tuples can take for ever."""
    _require(isinstance(value, str) and len(value) <= _MOST_NAME_LENGTH)
    return str(value)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("not as torch.save writes it")


def _read(path: Path, start: int, view: _View) -> Array:
    dtype = view.storage.dtype
    values = np.fromfile(path, np.uint8, view.span * dtype.itemsize, offset=start)
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.asarray(np.ndarray(view.shape, dtype, values, strides=strides), order="C")
