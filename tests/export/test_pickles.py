"""The reader of `pytorch_model.bin`: against torch, and on damaged and hostile files."""

import io
import pickle
import random
import re
import tracemalloc
import zipfile
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch

from sampan.export.hub.pickles import read_pickle
from sampan.infer import SampanError


def state_dict():
    torch.manual_seed(0)
    state = torch.nn.Linear(3, 4).state_dict()
    table = torch.randn(6, 5)
    views = {"table": table, "tied": table, "transposed": table.T, "part": table[2:, 1::2]}
    kinds = {"half": table.half(), "bf16": table.bfloat16(), "scalar": torch.tensor(2.5)}
    state.update(views | kinds | {"parameter": torch.nn.Parameter(torch.randn(2))})
    return state


def saved(state, zipped):
    torch.save(state, content := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return content.getvalue()


def archive(program, values=bytes(24), compression=zipfile.ZIP_STORED, byteorder="little"):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr("model/data.pkl", program)
        file.writestr("model/byteorder", byteorder)
        file.writestr("model/data/0", values, compression)
    return content.getvalue()


def tensor_program(offset, shape, strides):
    """A pickle of one tensor, in the storage that `archive` writes."""

    class Tensor:
        def __reduce__(self):
            arguments = (..., offset, shape, strides, False, OrderedDict())
            return torch._utils._rebuild_tensor_v2, arguments

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", torch.FloatStorage, "0", "cpu", 6) if value is ... else None

    Pickler(program := io.BytesIO(), 2).dump({"weight": Tensor()})
    return program.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "pytorch_model.bin").unlink(missing_ok=True)  # faster than truncating
        path.write_bytes(content)
        return read_pickle(path)

    return read


@pytest.fixture(params=[True, False], ids=["zip", "old"])
def zipped(request):
    return request.param


def test_every_view_and_type_equals_torchs(read, zipped):
    state = state_dict()
    tensors = read(saved(state, zipped))
    assert list(tensors) == list(state)
    for name, expected in state.items():
        found = tensors[name].read()
        assert found.shape == tensors[name].shape == expected.shape
        assert f"torch.{found.dtype}" == str(expected.dtype)
        assert found.astype(np.float32).tolist() == expected.tolist()


def test_values_are_read_only_when_asked_for(read, zipped):
    read(saved(state_dict(), zipped))  # for its imports
    content = saved({"large": torch.zeros(4_000_000), "small": torch.ones(2)}, zipped)
    tracemalloc.start()
    assert read(content)["small"].read().tolist() == [1, 1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(content) / 4


def test_a_file_that_names_anything_else_is_refused(read, zipped, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for value in (Toucher(), print, np.zeros(2), torch.nn.Linear(2, 2), torch.load):
        with pytest.raises(SampanError, match=r"It names .* runs no pickled code"):
            read(saved(state_dict() | {"other": value}, zipped))
    assert not (tmp_path / "ran").exists()


def test_other_types_of_tensor_are_named(read, zipped):
    with pytest.raises(SampanError, match=r"CharStorage.* fp32, fp16 or bf16"):
        read(saved({"weight": torch.zeros(2, dtype=torch.int8)}, zipped))


SOUND = tensor_program(0, (2, 3), (3, 1))
HOSTILE = {
    "past the storage": archive(tensor_program(1, (2, 3), (3, 1))),
    "wide stride": archive(tensor_program(0, (2, 3), (4, 1))),
    "negative stride": archive(tensor_program(0, (2, 3), (-3, 1))),
    "negative offset": archive(tensor_program(-1, (2, 3), (3, 1))),
    "one value as a terabyte": archive(tensor_program(0, (1 << 20, 1 << 18), (0, 0))),
    "too few strides": archive(tensor_program(0, (2, 3), (1,))),
    "short storage": archive(SOUND, bytes(20)),
    "compressed": archive(SOUND, compression=zipfile.ZIP_DEFLATED),
    "big-endian": archive(SOUND, byteorder="big"),
    "nested state": saved({"model": state_dict()}, True),
    "truncated": saved(state_dict(), False)[:-1],
    "huge memo index": b"\x80\x02Nr\xff\xff\xff\x7f.",
    "huge string": b"\x80\x02X\xff\xff\xff\x7f.",
    "deep key": b"\x80\x02})" + b"\x85" * 200_000 + b"Ns.",
    "key that doubles 64 times": b"\x80\x02})" + b"q\x00h\x00\x86" * 64 + b"Ns.",
    "instance": b"(ibuiltins\nobject\n.",
    "name from the stack": pickle.dumps(print, 4),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "empty": b"",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_files_are_refused(read, name):
    assert read(archive(SOUND))["weight"].read().shape == (2, 3)
    with pytest.raises(SampanError, match="is damaged"):
        read(HOSTILE[name])


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_a_mutated_file_is_refused_or_gives_whole_tensors(read, zipped):
    state = state_dict()
    state = OrderedDict((name, state[name]) for name in ("table", "transposed", "part"))
    # The old form's key for their one storage is its address, which differs between runs.
    original = re.sub(rb"(?s)X.\0\0\0\d{6,}", b"X\1\0\0\0k", saved(state, zipped))
    chance, outcomes = random.Random(0), Counter()
    for _ in range(1500):
        content = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            at, size = chance.randrange(len(content)), chance.choice([1, 1, 1, 2, 8])
            other = original[chance.randrange(len(original)) :][:size]
            new = chance.choice([chance.randbytes(size), b"\xff" * size, bytes(size), other, b""])
            content[at : at + size] = new
        try:
            tensors = read(content)
        except SampanError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        for tensor in tensors.values():
            values = tensor.read()
            assert values.shape == tensor.shape
            assert values.nbytes <= 4 * len(content)
    assert min(outcomes["refused"], outcomes["read"]) > 50
