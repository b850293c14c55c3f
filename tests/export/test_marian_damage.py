"""Marian's own files, when they are damaged or hostile."""

import gzip
import io
import os
import random
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from sampan.export.marian import read_marian
from sampan.export.marian.storage import CONFIG
from sampan.infer import SampanError
from tests.support.marian_models import tiny_tensors, write_marian

MUTATIONS = 60
ONE_LAYER = {"enc-depth": 1, "dec-depth": 1, "dim-emb": 8, "transformer-dim-ffn": 8}
EXTREMES = [0, 1, 2**31 - 1, 2**32 - 1, 2**40, 2**63, 2**64 - 1]


def read_whole(folder):
    model = read_marian(folder)
    for name, shape in model.network.weight_shapes().items():
        assert model.weights[name].shape == shape
        assert np.isfinite(model.weights[name]).all()


def refusal(folder):
    """The message, which must come without taking much memory."""
    tracemalloc.start()
    try:
        with pytest.raises(SampanError) as raised:
            read_whole(folder)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    return str(raised.value)


def mutated(content, chance):
    data = bytearray(content)
    # Headers lie at the start of a .bin, and at both ends of an .npz.
    near_an_end = chance.randrange(min(3000, len(data)))
    place = chance.choice([near_an_end, len(data) - 1 - near_an_end, chance.randrange(len(data))])
    match chance.randrange(5):
        case 0:
            del data[place:]
        case 1:
            del data[place : place + chance.randint(1, 64)]
        case 2:
            place -= place % 8
            data[place : place + 8] = struct.pack("<Q", chance.choice(EXTREMES))
        case 3:
            data[place] ^= 1 << chance.randrange(8)
        case 4:
            data[place : place + 16] = chance.randbytes(16)
    return bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("form", "gzipped", "pattern"),
    [
        ("bin", False, "model*"),
        ("bin", True, "model*"),
        ("npz", False, "model*"),
        ("npz", True, "model*"),
        ("bin", False, "vocab*"),
        ("bin", True, "vocab*"),
    ],
)
def test_a_mutated_file_is_read_whole_or_refused_in_one_line(tmp_path, form, gzipped, pattern):
    (path,) = write_marian(tmp_path, form, changes=ONE_LAYER, gzipped=gzipped).glob(pattern)
    content, chance, messages = path.read_bytes(), random.Random(0), []
    for _ in range(MUTATIONS):
        path.write_bytes(mutated(content, chance))
        try:
            read_whole(tmp_path)
        except SampanError as error:
            messages.append(str(error))
    assert len(messages) > MUTATIONS / 3
    assert all(message.isprintable() and len(message) < 600 for message in messages)


@pytest.mark.parametrize("form", ["bin", "npz"])
@pytest.mark.parametrize("gzipped", [False, True])
def test_a_truncated_file_is_named(tmp_path, form, gzipped):
    (path,) = write_marian(tmp_path, form, changes=ONE_LAYER, gzipped=gzipped).glob("model*")
    content = path.read_bytes()
    for size in (0, 1, 20, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:size])
        assert refusal(tmp_path).startswith(f"{path} is damaged")


@pytest.mark.parametrize("offset", [8, 16, 32, 40], ids=["count", "name", "rank", "bytes"])
def test_a_size_in_a_header_is_not_believed(tmp_path, offset):
    (path,) = write_marian(tmp_path).glob("model*")
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack("<Q", 1 << 33))
    assert "is damaged" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("form", "pattern"), [("bin", "model*"), ("npz", "model*"), ("bin", "vocab*")]
)
def test_a_gzip_bomb_is_refused_as_soon_as_it_grows(tmp_path, form, pattern):
    (path,) = write_marian(tmp_path, form, changes=ONE_LAYER, gzipped=True).glob(pattern)
    with path.open("ab") as file:  # a sound beginning, and then 4 GiB
        file.write(gzip.compress(bytes(1 << 22)) * 1024)
    assert "unpacks to over 32 times its size" in refusal(tmp_path)


def test_so_is_a_huge_file(tmp_path):
    (path,) = write_marian(tmp_path).glob("model*")
    os.truncate(path, 5 << 30)
    assert "holds over 4 GiB" in refusal(tmp_path)


def test_so_is_a_zip_bomb(tmp_path):
    (path,) = write_marian(tmp_path, "npz").glob("model*")
    np.savez_compressed(path, **tiny_tensors())
    read_whole(tmp_path)
    np.savez_compressed(path, **tiny_tensors() | {"Wemb": np.zeros((320, 1 << 15), np.float32)})
    assert "unpacks to over 32 times its size" in refusal(tmp_path)


def test_an_arrays_shape_is_not_believed(tmp_path):
    (path,) = write_marian(tmp_path, "npz").glob("model*")
    header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 20, 1 << 20)}
    np.lib.format.write_array_header_1_0(member := io.BytesIO(), header)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("huge.npy", member.getvalue())
    assert "'huge' is not of the size that it states" in refusal(tmp_path)


class _MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["Wemb", CONFIG])
def test_no_pickle_is_run(tmp_path, name):
    (path,) = write_marian(tmp_path, "npz").glob("model*")
    np.savez(path, **tiny_tensors() | {name: np.array([_MakesAFolder(tmp_path / "made")])})
    assert "holds object" in refusal(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("- a list", "is not a config"),
        ("[" * 5000, "is not a config"),
        ("type: transformer", "missing required field"),
        ("type: !!python/object/apply:os.getcwd []", "uses type"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
            + "type: *a60",
            "uses type",
        ),
    ],
    ids=["list", "deep", "partial", "python", "aliases"],
)
def test_a_config_is_only_data(tmp_path, config, message):
    (path,) = write_marian(tmp_path, "npz").glob("model*")
    np.savez(path, **tiny_tensors() | {CONFIG: np.frombuffer(config.encode(), np.int8)})
    assert message in refusal(tmp_path)


def test_weights_that_are_not_numbers_are_named(tmp_path):
    (path,) = write_marian(tmp_path, "npz").glob("model*")
    tensors = tiny_tensors()
    tensors["decoder_l1_rnn_Wf"][3, 4] = np.nan
    np.savez(path, **tensors)
    assert "decoder_l1_rnn_Wf has values that are not finite" in refusal(tmp_path)


def test_a_pointer_of_git_lfs_is_named(tmp_path):
    (path,) = write_marian(tmp_path, gzipped=True).glob("model*")
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    assert "git lfs pull" in refusal(tmp_path)
