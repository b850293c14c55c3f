"""A translator as a guest in another program."""

import gc
import itertools
import shutil
import subprocess
import sys
import threading
import venv
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sampan.infer import SampanError, Translator
from sampan.models import load
from tests.support.checkpoints import random_lines

ROOT = Path(__file__).parents[2]

GUEST = """
import importlib.util, logging, os, signal, sys

def host_state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, logging.root.level, logging.root.handlers[:], sys.excepthook, sys.stdout

def forbid(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    assert not (writes or event in ("os.mkdir", "socket.connect")), (event, arguments)

before = host_state()
sys.addaudithook(forbid)
from sampan.infer import Translator

with Translator(sys.argv[1]) as translator:
    print(translator.translate(["abc 12 def"])[0].text)
assert host_state() == before
assert not any(map(importlib.util.find_spec, ["onnx", "torch", "huggingface_hub"]))
"""


def test_the_smallest_set_of_packages_runs_a_read_only_bundle(bundle, tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    unwanted = shutil.ignore_patterns(".*", "build", "node_modules", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=unwanted)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "-r", source / "examples" / "requirements-embed.txt"], check=True)
    subprocess.run([*pip, "--no-deps", source], check=True)

    folder = shutil.copytree(bundle, tmp_path / "bundle")
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    result = subprocess.run([python, "-IBc", GUEST, folder], capture_output=True, text=True)
    assert result.stderr == ""
    assert result.stdout == f"{Translator(bundle).translate(['abc 12 def'])[0].text}\n"


@pytest.mark.parametrize("latency", [False, True])
def test_eight_threads_each_get_what_they_would_get_alone(checkpoint, latency):
    with load(checkpoint, device="cpu", threads=2, latency=latency, batch_tokens=64) as translator:

        def work(seed):
            results = translator.translate(random_lines(20, seed=seed), beam_size=1 + seed % 4)
            return [result.text for result in results]  # a score's last bits follow its batch

        alone = list(map(work, range(8)))
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, [*range(8)] * 2)) == alone * 2


def test_latency_mode_changes_no_text(bundle):
    usual, quick = (Translator(bundle, threads=2, latency=mode) for mode in (False, True))
    lines = random_lines(10)
    assert [r.text for r in usual.translate(lines)] == [r.text for r in quick.translate(lines)]


def test_closing_frees_the_threads_and_the_model(bundle):
    before = set(threading.enumerate())
    gc.disable()  # so that a cycle would show
    try:
        with Translator(bundle, threads=3, batch_tokens=16) as translator:
            translator.translate(random_lines(30))
            session = weakref.ref(translator.backend.decoder.inner)
        assert session() is None
    finally:
        gc.enable()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()
    with pytest.raises(SampanError, match="closed"):
        translator.translate(["abc"])


def test_closing_ends_another_threads_endless_stream_with_an_error(bundle):
    translator = Translator(bundle, threads=1)
    results = translator.stream(itertools.cycle(["ab", "c"]))
    assert next(results).text
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, results)
        translator.close()
        assert "closed" in str(reading.exception(60))
