import subprocess

import pytest

from sampan.export import bundle as exporter
from sampan.infer import SampanError
from sampan.models import cache as cache_module
from sampan.models import load
from tests.support.checkpoints import random_checkpoint, random_lines
from tests.support.command import command


def bundles(cache):
    return sorted(path.parent for path in cache.rglob("manifest.json"))


def test_a_model_is_exported_once_for_each_precision(checkpoint, cache, monkeypatch):
    assert load(checkpoint, device="cpu").manifest.precision == "int8"
    assert load(checkpoint, precision="fp32").manifest.precision == "fp32"
    monkeypatch.setattr(exporter, "write_bundle", None)
    load(checkpoint, device="cpu")
    assert len(bundles(cache)) == 2


def test_new_weights_supersede_the_old_bundle(tmp_path, cache):
    lines = random_lines(5)
    before = load(random_checkpoint(tmp_path / "model", seed=1)).translate(lines)
    after = load(random_checkpoint(tmp_path / "model", seed=2)).translate(lines)
    assert len(bundles(cache)) == 1
    assert before != after == load(random_checkpoint(tmp_path / "other", seed=2)).translate(lines)


def test_a_new_exporter_supersedes_the_old_bundle(checkpoint, cache, monkeypatch):
    load(checkpoint)
    (before,) = bundles(cache)
    monkeypatch.setattr(cache_module, "_exporter_version", lambda: "next")
    load(checkpoint)
    (after,) = bundles(cache)
    assert after != before


def test_weights_that_change_during_an_export_are_not_cached(tmp_path, cache, monkeypatch):
    folder, write = random_checkpoint(tmp_path / "model"), exporter.write_bundle
    monkeypatch.setattr(
        exporter, "write_bundle", lambda *a: (random_checkpoint(folder, seed=1), write(*a))
    )
    with pytest.raises(SampanError, match="changed during its export"):
        load(folder)
    assert bundles(cache) == []


def test_a_damaged_cache_heals(checkpoint, cache):
    expected = load(checkpoint).translate(["abc"])
    (bundles(cache)[0] / "decoder.onnx").write_bytes(b"")
    assert load(checkpoint).translate(["abc"]) == expected


def test_processes_that_start_together_export_once(checkpoint, cache):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [
        subprocess.Popen(command("translate", "-m", checkpoint), text=True, **pipes)
        for _ in range(3)
    ]
    outputs, logs = zip(*(process.communicate("abc\n") for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len(set(outputs)) == 1
    assert "".join(logs).count("Exporting") == 1


def test_an_unusable_cache_names_the_variable(checkpoint, cache):
    cache.write_text("a file")
    with pytest.raises(SampanError, match="SAMPAN_CACHE"):
        load(checkpoint)
