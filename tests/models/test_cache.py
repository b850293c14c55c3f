import os
import subprocess
import time

import pytest

from sampan.export import bundle as exporter
from sampan.infer import Options, SampanError
from sampan.models import cache as cache_module
from sampan.models import load
from sampan.models.facts import model_facts
from sampan.models.loading import bundle_for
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


@pytest.fixture
def load_as(monkeypatch):
    """Open a model as some version of Sampan would, and return its bundle's folder."""

    def open_model(version, model):
        monkeypatch.setattr(cache_module, "_exporter_version", lambda: version)
        return bundle_for(model, Options(device="cpu"))

    return open_model


def last_used(folder, days_ago):
    os.utime(folder.parent, (time.time() - days_ago * 86_400,) * 2)


def test_two_versions_keep_a_bundle_each(checkpoint, cache, load_as, monkeypatch):
    both = [load_as(version, checkpoint) for version in "ab"]
    assert bundles(cache) == both
    monkeypatch.setattr(exporter, "write_bundle", None)
    assert [load_as(version, checkpoint) for version in "ab"] == both


def test_an_export_evicts_what_other_versions_have_long_left_unused(tmp_path, cache, load_as):
    first, second = (random_checkpoint(tmp_path / name) for name in ("first", "second"))
    unused, used, own = (load_as(version, first) for version in "abc")
    (unversioned := own.parents[1] / "int8" / "0123").mkdir(parents=True)  # as 0.1.0 left it
    for folder in (unused, used, own, unversioned):
        last_used(folder, days_ago=31)
    load_as("b", first)
    new = load_as("c", second)
    assert bundles(cache) == [used, own, new]
    assert not unversioned.exists()


def test_only_the_three_other_versions_that_were_used_last_are_kept(checkpoint, cache, load_as):
    folders = [load_as(version, checkpoint) for version in "abcd"]
    last_used(folders.pop(2), days_ago=1)
    newest = load_as("e", checkpoint)
    assert bundles(cache) == [*folders, newest]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"length_ratio": 2.0', b'"length_ratio": 0.1'),
        (b'"format": 3', b'"format": 99'),
        (b'"int8"', b'"fp32"'),
        (b'"Transformer"', b'"Edited"'),
        (b"{", b"\xff"),
    ],
)
def test_any_edit_of_a_cached_manifest_leads_to_a_new_export(checkpoint, cache, old, new):
    manifest = bundle_for(checkpoint, Options(device="cpu")) / "manifest.json"
    exported = manifest.read_bytes()
    assert old in exported
    manifest.write_bytes(exported.replace(old, new))
    assert model_facts(str(checkpoint))["Bundle"].startswith("not exported yet")
    load(checkpoint, device="cpu")
    assert manifest.read_bytes() == exported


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
