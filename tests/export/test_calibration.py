import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from sampan.bench.random_model import write_with_tokenizer
from sampan.export import bundle
from sampan.export.checkpoint import read_config, write_checkpoint
from sampan.infer.engine.backend import Rows
from sampan.infer.engine.search import BANNED
from sampan.models import export, load
from tests.bench.test_gpu_check import SMALL
from tests.support.backends import forced_log_probs
from tests.support.checkpoints import random_checkpoint


def with_outliers(folder, norm):
    """As in published models, two channels of the stream are large, and carry nothing."""
    random_checkpoint(folder, norm=norm, width=64)
    weights = {
        k: v.astype(np.float32) for k, v in load_file(folder / "weights.safetensors").items()
    }
    for name, weight in weights.items():
        if norm == "pre" and name.endswith("embedding.weight"):
            weight[:, :2] = 26, -26
        elif norm == "pre" and name.endswith("norm.weight"):
            weight[:] = 7  # the stream's deviation
        elif norm == "post" and name.endswith("norm.bias"):
            weight[:2] = 26, -26
        elif name.endswith(("query.weight", "key.weight", "value.weight", "up.weight")):
            weight[:, :2] = 0
    weights["output.weight"][:, :2] = 0
    write_checkpoint(folder, read_config(folder), weights)
    return folder


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_calibration_cuts_the_error_of_int8(tmp_path, monkeypatch, norm):
    model = with_outliers(tmp_path / "model", norm)
    sources, targets = np.random.default_rng(0).integers(3, 12, (2, 16, 9)).tolist()

    def log_probs(name, precision):
        export(model, tmp_path / name, precision=precision)
        return forced_log_probs(load(tmp_path / name).backend, sources, targets)

    exact, calibrated = log_probs("exact", "fp32"), log_probs("calibrated", "int8")
    monkeypatch.setattr(bundle, "calibrate", lambda model, *_: model)
    errors = [
        np.abs(own - exact)[exact > -100].mean() for own in (calibrated, log_probs("plain", "int8"))
    ]
    assert 0 < errors[0] < errors[1] / 2


def test_two_exports_are_the_same_and_leave_no_trial_behind(checkpoint, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        export(checkpoint, folder, precision="int8")
    assert (first / "weights.bin").read_bytes() == (second / "weights.bin").read_bytes()
    assert all(path.is_file() for path in first.iterdir())


@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
@pytest.mark.parametrize("writes_them", [False, True])
def test_source_only_pieces_go_unless_the_model_writes_them(data, tmp_path, precision, writes_them):
    lines = (data / "ntrex" / "news.zh").read_text().splitlines()
    write_with_tokenizer(tmp_path, str(data / "hub-files" / "opus-mt-zh-en"), lines, 1, SMALL)
    table = json.loads((tmp_path / "vocab.json").read_text())
    weights = load_file(tmp_path / "model.safetensors")
    # target.spm has only the first of these, and yet gives all but the last.
    biases = {"▁the": 19, "Q": 18, "XXX": 17, "我们": 16 if writes_them else 8}
    weights["final_logits_bias"][0, [table[piece] for piece in biases]] = list(biases.values())
    save_file(weights, tmp_path / "model.safetensors")

    backend = load(tmp_path, device="cpu", precision=precision).backend
    rows = Rows.single(np.array([table["<pad>"]]), 0)
    (best,) = backend.encode([[5, 0]], 1).step(rows, 4).ids
    assert best[:3].tolist() == [table[piece] for piece in ("▁the", "Q", "XXX")]
    assert (best[3] == table["我们"]) == (writes_them or precision == "fp32")
    ((log_prob,),) = backend.encode([[5, 0]], 1).force(rows, np.array([table["我们"]])).log_probs
    assert (log_prob > -20) if writes_them or precision == "fp32" else (log_prob < BANNED / 2)
