import json
import random
import signal
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.checkpoints import random_lines
from tests.support.command import command


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
def test_a_job_killed_twenty_times_ends_like_an_unbroken_one(bundle, tmp_path, name):
    (tmp_path / "in.txt").write_text("\n".join(random_lines(1200, 1, 6)))
    arguments = command(
        "translate", "-m", bundle, "-i", "../in.txt", "-o", name, "--report", "report"
    )
    arguments[3] = f"import sampan.infer.window as b; b.WINDOW_LINES = 8; {arguments[3]}"
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    whole.mkdir()
    broken.mkdir()
    subprocess.run(arguments, cwd=whole, check=True)

    chance, journal = random.Random(0), broken / f"{name}.sampan-journal"

    for stop in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP] + [signal.SIGKILL] * 17:
        goal = marks(journal) + chance.randint(0, 2)
        with subprocess.Popen(
            arguments, cwd=broken, stderr=subprocess.PIPE, preexec_fn=heed
        ) as job:
            assert job.stderr.readline().startswith(b"Running")
            while marks(journal) < goal and job.poll() is None:
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.01))
            job.send_signal(stop)
            assert b"Traceback" not in job.stderr.read()
    subprocess.run(arguments, cwd=broken, check=True)
    contents = [{path.name: path.read_bytes() for path in own.iterdir()} for own in (whole, broken)]
    assert contents[0] == contents[1]
    assert contents[0]["report"]


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_a_data_set_killed_three_times_ends_like_an_unbroken_one(bundle, tmp_path, name):
    rows = [{"t": line} for line in random_lines(200, 1, 6)]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")

    def arguments(output):
        own = command("translate", "-m", bundle, "-i", name, "--column", "t", "-o", output)
        own[3] = f"import sampan.infer.window as b; b.WINDOW_LINES = 8; {own[3]}"
        return [*own, "--report", f"{output}-report"]

    journal = tmp_path / "broken.sampan-journal"
    for goal in sorted(random.Random(0).sample(range(2, 26), 3)):
        with subprocess.Popen(arguments("broken"), cwd=tmp_path) as job:
            while marks(journal) < goal and job.poll() is None:
                time.sleep(0.001)
            job.kill()
    for output in ("whole", "broken"):
        subprocess.run(arguments(output), cwd=tmp_path, check=True)
    whole, broken = (
        [path.read_bytes() for path in sorted(tmp_path.glob(f"{output}*"))]
        for output in ("whole", "broken")
    )
    assert broken == whole
    assert all(whole)


def test_a_folder_job_killed_five_times_ends_like_an_unbroken_one(bundle, tmp_path):
    (tmp_path / "in").mkdir()
    for number, line in enumerate(random_lines(300, 1, 6)):
        (tmp_path / "in" / f"{number}.txt").write_text(f"{line}\n" * (1 if number % 50 else 20))

    def arguments(name):
        own = command("translate", "-m", bundle, "-i", "in", "-o", name, "--report", f"{name}/r")
        own[3] = f"import sampan.infer.window as b; b.WINDOW_LINES = 8; {own[3]}"
        return own

    def outputs(name):
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("[!.]*")}

    for goal in range(40, 240, 40):
        with subprocess.Popen(arguments("broken"), cwd=tmp_path) as job:
            while len(outputs("broken")) < goal and job.poll() is None:
                time.sleep(0.001)
            job.kill()
    for name in ("whole", "broken"):
        subprocess.run(arguments(name), cwd=tmp_path, check=True)
    assert outputs("broken") == outputs("whole")
    assert outputs("whole")["r"]


def marks(journal):
    return journal.read_bytes().count(b"\n") if journal.exists() else 0


def heed():
    """A test that runs in the background, or under nohup, inherits ignored signals."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
