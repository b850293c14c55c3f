import os
import sys

import pytest

from sampan.infer import Options, SampanError
from sampan.infer.engine import cuda, devices, driver, session
from sampan.models import load
from tests.support.command import refusal, succeeds

without_gpu = pytest.mark.skipif(driver.has_gpu(), reason="needs a machine without a GPU")


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1 10"}, 1),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("2:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_threads_follow_the_affinity_mask_and_the_quota(
    tmp_path, monkeypatch, membership, files, expected
):
    for name, text in (files | {"membership": f"3:memory:/x\n{membership}"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(devices, "CGROUPS", tmp_path)
    monkeypatch.setattr(devices, "MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    assert devices.usable_cores() == expected


def test_a_gpu_has_three_workers_and_a_larger_batch_unless_told_otherwise():
    two = devices.Device((0, 1))
    settled = (
        devices.settle(Options(), two),
        devices.settle(Options(batch_tokens=50, threads=1), two),
    )
    assert [(own.threads, own.batch_tokens) for own in settled] == [(6, 32768), (2, 50)]


@pytest.fixture
def driverless_gpu(monkeypatch, tmp_path):
    (tmp_path / "pci" / "slot").mkdir(parents=True)
    for name, text in {"vendor": "0x10de\n", "class": "0x030200\n"}.items():
        (tmp_path / "pci" / "slot" / name).write_text(text)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(driver, "PCI_DEVICES", tmp_path / "pci")


@without_gpu
def test_with_the_extra_a_gpu_without_a_driver_stops_the_job(driverless_gpu, cache, monkeypatch):
    monkeypatch.setattr(cuda, "has_extra", lambda: True)
    with pytest.raises(SampanError, match=r"no NVIDIA driver\. Install.*device='cpu'"):
        load("zh-en-tiny")
    assert not cache.exists()


@without_gpu
def test_without_the_extra_it_does_not(driverless_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "has_extra", lambda: False)
    assert devices.choose_device("auto", "auto") == devices.CPU
    for request, precision in (("cuda", "auto"), ("auto", "fp16")):
        with pytest.raises(SampanError, match="no NVIDIA driver"):
            devices.choose_device(request, precision)


def test_an_int8_model_or_a_hidden_gpu_means_the_cpu(driverless_gpu, monkeypatch):
    assert devices.choose_device("auto", "int8") == devices.CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.choose_device("auto", "auto") == devices.CPU


def test_int8_is_refused_on_cuda():
    with pytest.raises(SampanError, match="precision='fp16'"):
        devices.choose_device("cuda", "int8")


@without_gpu
def test_a_session_that_falls_back_to_the_cpu_is_an_error(bundle, capfd, monkeypatch):
    monkeypatch.setattr(session, "arena_region_bytes", lambda gpu: 1 << 30)
    with pytest.raises(SampanError, match="device='cpu'"):
        session.Session(bundle / "state.onnx", session.SessionSettings(gpu=0))
    assert capfd.readouterr().out == ""


@without_gpu
def test_the_command_without_a_gpu(checkpoint, tmp_path):
    stderr = succeeds("translate", "-m", checkpoint, stdin="abc").stderr
    assert "Running on cpu in int8" in stderr
    assert "onnxruntime" not in stderr
    arguments = "translate", "-m", checkpoint, "-o", tmp_path / "out"
    assert "no NVIDIA driver" in refusal(*arguments, "--device", "cuda", stdin="abc")
    assert "--device cpu" in refusal(*arguments, "--precision", "fp16", stdin="abc")
    assert not list(tmp_path.iterdir())
