import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sampan.infer.storage import replacing


def write(path, fail=False):
    with replacing(path) as file:
        file.write(b"new")
        if fail:
            raise KeyboardInterrupt


def test_only_a_finished_file_replaces_the_old_one(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        write(path, fail=True)
    assert path.read_text() == "old"
    write(path)
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_a_symlink_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_a_descriptor_keeps_what_its_file_holds(tmp_path):
    (tmp_path / "log").write_text("old ")
    with (tmp_path / "log").open("a") as log:
        write(Path(f"/dev/fd/{log.fileno()}"))
    assert (tmp_path / "log").read_text() == "old new"


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(pipe.read_text)
        write(pipe)
    assert reading.result() == "new"
    assert pipe.is_fifo()
