import os
import sys

import pytest

from sampan.infer import Options, SampanError, Translator
from sampan.infer.engine import devices


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(("quota", "cores"), [("max 100000", 8), ("250000 100000", 3), ("1 10", 1)])
def test_workers_follow_the_affinity_mask_and_the_quota(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(devices, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    assert devices.usable_cores() == cores


@pytest.mark.parametrize(
    ("gpus", "device", "precision"), [(0, "cpu", "int8"), (1, "cuda:0", "fp32")]
)
def test_auto_settles_the_device_and_then_the_precision(monkeypatch, gpus, device, precision):
    monkeypatch.setattr(devices, "gpu_count", lambda: gpus)
    assert str(devices.choose_device("auto", "auto")) == device
    assert devices.choose_precision(Options()) == precision
    assert devices.choose_device("auto", "int8") == devices.CPU


@pytest.mark.skipif(devices.gpu_count() > 0, reason="needs a machine without a GPU")
def test_a_gpu_that_cannot_be_used_is_an_error_and_never_the_cpu(bundle, monkeypatch, capfd):
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    with pytest.raises(SampanError, match=r"\[cuda\].*--device cpu"):
        Translator(bundle)
    assert capfd.readouterr().out == ""
