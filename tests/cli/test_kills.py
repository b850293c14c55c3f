import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from select import select

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.checkpoints import random_lines

# Imports and patterns take most of a short job's time. So one process runs a first job, which its
# arguments describe, and then forks for each of the others.
FORKING = """
import json, os, signal, sys
import sampan.infer.window
from sampan.cli.main import app, main

sampan.infer.window.WINDOW_LINES = 4
app(standalone_mode=False)
for line in sys.stdin:
    folder, log, *sys.argv[1:] = json.loads(line)
    if not (child := os.fork()):
        os.chdir(folder)
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
        # A test that runs in the background, or under nohup, inherits ignored signals.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        main()
    print(child, flush=True)
    print(os.waitpid(child, 0)[1], flush=True)
"""


class Jobs:
    """Runs `sampan translate` in a process of its own, one at a time."""

    def __init__(self, parent, bundle, log):
        self._parent, self._bundle, self._log = parent, bundle, log

    def run(self, folder, *arguments, until=None, stop=signal.SIGKILL, delay=0.0):
        """Run a job to its end, or stop it a little after `until` has become true."""
        self._log.write_bytes(b"")
        line = [folder, self._log, "translate", "-m", self._bundle, *arguments]
        self._parent.stdin.write(f"{json.dumps(list(map(str, line)))}\n".encode())
        child = int(self._parent.stdout.readline())
        while until and not select([self._parent.stdout], [], [], 0.003)[0]:
            if self._log.read_bytes().startswith(b"Running") and until():
                time.sleep(delay)
                with suppress(ProcessLookupError):
                    os.kill(child, stop)
                break
        status = int(self._parent.stdout.readline())
        assert "Traceback" not in self._log.read_text()
        assert until or status == 0, self._log.read_text()


@pytest.fixture(scope="module")
def parent(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    (folder / "a.md").write_text("\n\n".join(random_lines(12, 1, 6)))
    first = ["translate", "-m", bundle, folder / "a.md", "-o", folder / "b.md"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-P", "-c", FORKING, *first], **pipes) as process:
        yield process


@pytest.fixture
def jobs(parent, bundle, tmp_path):
    return Jobs(parent, bundle, tmp_path / "log")


def marked(journal, goal):
    return lambda: marks(journal) >= goal


def marks(journal):
    with suppress(FileNotFoundError):
        return journal.read_bytes().count(b"\n")
    return 0


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def folders(tmp_path):
    """For a job that runs to its end, and for one that is killed."""
    for name in ("whole", "broken"):
        (tmp_path / name).mkdir()
    return tmp_path / "whole", tmp_path / "broken"


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
def test_a_job_killed_twenty_times_ends_like_an_unbroken_one(jobs, tmp_path, folders, name):
    (tmp_path / "in.txt").write_text("\n".join(random_lines(300, 1, 6)))
    arguments, (whole, broken) = ["../in.txt", "-o", name, "--report", "report"], folders
    chance, journal = random.Random(0), broken / f"{name}.sampan-journal"
    for stop in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP] + [signal.SIGKILL] * 17:
        until = marked(journal, marks(journal) + chance.randint(0, 2))
        jobs.run(broken, *arguments, until=until, stop=stop, delay=chance.uniform(0, 0.01))
    for folder in folders:
        jobs.run(folder, *arguments)
    assert contents(whole) == contents(broken)
    assert contents(whole)["report"]


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_a_data_set_killed_three_times_ends_like_an_unbroken_one(jobs, tmp_path, folders, name):
    rows = [{"t": line} for line in random_lines(100, 1, 6)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    arguments = [f"../{name}", "--column", "t", "-o", name, "--report", "report"]
    whole, broken = folders
    for goal in sorted(random.Random(0).sample(range(2, 26), 3)):
        jobs.run(broken, *arguments, until=marked(broken / f"{name}.sampan-journal", goal))
    for folder in folders:
        jobs.run(folder, *arguments)
    assert contents(whole) == contents(broken)
    assert all(contents(whole).values())


def test_a_folder_job_killed_five_times_ends_like_an_unbroken_one(jobs, tmp_path, folders):
    (tmp_path / "in").mkdir()
    for number, line in enumerate(random_lines(120, 1, 6)):
        name = f"{number}.txt" if number % 3 else f"{number}.md"
        (tmp_path / "in" / name).write_text(f"{line}\n\n" * (1 if number % 50 else 20))
    arguments, (whole, broken) = ["../in", "-o", ".", "--report", "report"], folders
    for goal in range(20, 120, 20):
        jobs.run(broken, *arguments, until=lambda goal=goal: len([*broken.iterdir()]) >= goal)
    for folder in folders:
        jobs.run(folder, *arguments)
    assert contents(whole) == contents(broken)
    assert contents(whole)["report"]
