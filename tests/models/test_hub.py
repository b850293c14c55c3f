"""Downloads, against a mock. Each run is a process, as huggingface_hub reads its settings once."""

import errno
import io
import os
import re
import subprocess
import sys
from threading import Thread
from unittest.mock import Mock

import pytest
import safetensors.torch
import torch

from sampan.infer import SampanError
from sampan.models.hub import Pin, RemoteRepository
from tests.support import ctranslate2_models, hub_models
from tests.support.command import refusal, succeeds
from tests.support.mock_hub import NAME, MockHub


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marian")
    hub_models.saved(hub_models.marian, folder, separate=True)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def pickled(files):
    torch.save(safetensors.torch.load(files["model.safetensors"]), content := io.BytesIO())
    others = {name: file for name, file in files.items() if name != "model.safetensors"}
    return others | {"pytorch_model.bin": content.getvalue()}


@pytest.fixture
def hub(tmp_path, cache, monkeypatch):
    with MockHub() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for variable in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
            monkeypatch.delenv(variable, raising=False)
        yield server
        server.shutdown()
    assert {verb for verb, _ in server.requests} <= {"GET", "HEAD"}  # nothing is ever triggered


def translate(model=NAME, *options):
    return succeeds("translate", "-m", model, *options, stdin="We leave.", without=["torch"]).stdout


def load_after(setup):
    script = f"{setup}; from sampan.models import load; load({NAME!r})"
    command = [sys.executable, "-P", "-c", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def test_only_needed_files_are_fetched_and_only_once(hub, files, pickled):
    hub.commit(files | pickled | {"tf_model.h5": b"x", "modeling.py": b"x", "README.md": b"x"})
    first = translate()
    assert hub.downloads == files.keys()
    hub.requests.clear()
    assert translate() == first
    assert hub.requests == []


def test_a_model_in_ctranslate2s_format(hub, tmp_path):
    ctranslate2_models.quickmt(folder := tmp_path / "quickmt")
    needed = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.commit(needed | {"eole-model/model.00.safetensors": b"x", "src.eole.vocab": b"x"})
    assert translate() == translate(folder)
    assert hub.downloads == needed.keys()
    hub.requests.clear()
    assert translate()
    assert hub.requests == []


def test_transformers_weights_are_preferred_to_a_conversion_beside_them(hub, files):
    hub.commit(files | {"model.bin": b"x", "shared_vocabulary.json": b"x"})
    assert "Marian" in succeeds("info", NAME).stdout


def test_a_model_stays_at_its_revision_until_another_is_asked_for(hub, files, monkeypatch):
    old = hub.commit(files)
    before = translate()
    tensors = safetensors.torch.load(files["model.safetensors"])
    negated = safetensors.torch.save({name: -tensor for name, tensor in tensors.items()})
    hub.commit(files | {"model.safetensors": negated})
    succeeds("info", f"{NAME}@main")
    hub.broken_files.add("model.safetensors")
    refusal("translate", "-m", f"{NAME}@main")
    hub.broken_files.clear()
    assert translate() == before
    after = translate(f"{NAME}@main")
    assert after != before

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert [translate(), translate(f"{NAME}@main"), translate(f"{NAME}@{old}")] == [
        after,
        after,
        before,
    ]


def test_offline_mode_uses_what_another_program_downloaded(hub, files, monkeypatch):
    hub.commit(files)
    download = f"import huggingface_hub as h; [h.hf_hub_download({NAME!r}, f) for f in {[*files]}]"
    subprocess.run([sys.executable, "-c", download], check=True)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert translate()


def test_the_hubs_conversion_is_preferred_and_remembered(hub, files, pickled, monkeypatch):
    hub.pull_request(pickled | files, parent=hub.commit(pickled))
    assert translate()
    assert "pytorch_model.bin" not in hub.downloads
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert translate(NAME, "--precision", "fp32")


def test_a_conversion_outlives_a_commit_that_keeps_the_weights(hub, files, pickled):
    hub.pull_request(pickled | files, parent=hub.commit(pickled))
    hub.commit(pickled | {"README.md": b"Newer words."})
    assert translate()
    assert "pytorch_model.bin" not in hub.downloads


def test_no_other_conversion_is_trusted(hub, files, pickled):
    stale, main = hub.commit(pickled | {"pytorch_model.bin": b"older"}), hub.commit(pickled)
    hub.pull_request(files, parent=main, author="stranger")
    hub.pull_request(files, parent=main, status="closed")
    hub.pull_request(files, parent=stale)
    assert translate()
    assert "model.safetensors" not in hub.downloads
    hub.requests.clear()
    assert translate(NAME, "--precision", "fp32")
    assert not [path for _, path in hub.requests if NAME in path]


def test_the_search_for_a_conversion_gives_up(hub, pickled):
    hub.commit(pickled)
    hub.responsive.clear()
    assert load_after("from sampan.models import hub; hub._TIMEOUT_SECONDS = 1").returncode == 0
    hub.responsive.set()
    assert "pytorch_model.bin" in hub.downloads


def test_info_needs_no_weights_and_then_shows_the_bundle(hub, files, cache):
    commit = hub.commit(files)
    before = succeeds("info", NAME).stdout
    assert "model.safetensors" not in hub.downloads
    for fact in (commit, "Marian", "eng", "jpn", "cc-by-nc-4.0 (non-commercial", "not exported"):
        assert fact in before
    translate()
    (manifest,) = cache.rglob("manifest.json")
    assert str(manifest.parent) in succeeds("info", NAME).stdout


def test_a_failed_download_leaves_no_bundle(hub, files, cache):
    hub.commit(files)
    hub.broken_files.add("model.safetensors")
    assert "refused" in refusal("translate", "-m", NAME)
    assert not [*cache.rglob("*.partial"), *cache.rglob("*.onnx")]
    hub.broken_files.clear()
    assert translate()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("owner/typo", "neither a folder here nor a model on the Hugging Face hub"),
        ("owner/gated", "is gated. Accept its terms"),
        (f"{NAME}@v9", "no such revision"),
    ],
)
def test_each_refusal_has_its_own_message(hub, model, message):
    assert message in refusal("translate", "-m", model)


@pytest.mark.parametrize(
    ("status", "message"),
    [(403, "refused .* 403"), (429, "too many requests"), (503, "answered 503 .* again later")],
)
def test_a_refused_file_is_reported_with_its_status(hub, files, status, message):
    hub.commit(files)
    hub.statuses["config.json"] = status
    without_pauses = "import time; time.sleep = lambda _: None"  # huggingface_hub tries six times
    error = load_after(without_pauses).stderr.splitlines()[-1]
    assert re.search(message, error)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "Cannot store .* No space left"),
        (RuntimeError("I/O error: No space left on device (os error 28)"), "Cannot store"),
        (type("TransportError", (Exception,), {})("[Errno 13] Permission denied"), "unreachable"),
        (RuntimeError("HTTP status 502"), "Cannot download owner/model: HTTP status 502. Try"),
    ],
)
def test_a_failed_download_is_reported_with_its_cause(monkeypatch, error, message):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", Mock(side_effect=error))
    with pytest.raises(SampanError, match=message):
        RemoteRepository(NAME, Pin("0" * 40, ["config.json"], None)).path("config.json")


def test_no_network_has_its_own_message(hub, monkeypatch):
    hub.shutdown()
    hub.server_close()
    assert "the hub is unreachable" in refusal("translate", "-m", NAME)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE is set" in refusal("translate", "-m", NAME)
