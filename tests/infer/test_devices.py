import os
import sys
import threading
from types import SimpleNamespace

import pytest

from sampan.infer import Options, SampanError, Translator
from sampan.infer.engine import cuda, devices, runtime, session
from sampan.models import export, load
from sampan.models.facts import installation_facts
from tests.support.checkpoints import random_lines
from tests.support.command import refusal, succeeds

CARD = cuda.Gpu("A card", 24 << 30, (8, 6))
without_gpu = pytest.mark.skipif(cuda.has_gpu(), reason="needs a machine without a GPU")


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


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A machine with two usable GPUs, until a test breaks something."""
    parts = SimpleNamespace(
        driver=cuda.Driver((CARD, CARD._replace(memory=9 << 30)), 13),
        wheels={"onnxruntime-gpu": "1"},
        missing="none",
    )
    for name, text in {"vendor": "0x10de\n", "class": "0x030200\n"}.items():
        (tmp_path / "pci" / "slot").mkdir(parents=True, exist_ok=True)
        (tmp_path / "pci" / "slot" / name).write_text(text)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(cuda, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(cuda, "driver", lambda: parts.driver)
    monkeypatch.setattr(cuda, "wheels", lambda: parts.wheels)
    monkeypatch.setattr(cuda, "_loads", lambda file: parts.missing not in file)
    monkeypatch.setattr(session, "preload_cuda_libraries", lambda: 13)
    return parts


def test_auto_settles_the_device_then_the_precision_and_the_batch(machine):
    device = devices.choose_device("auto", "auto")
    assert (str(device), devices.choose_precision(Options())) == ("cuda:0", "fp16")
    assert devices.choose_device("auto", "int8") == devices.CPU
    assert devices.settle(Options(), device).batch_tokens == 32768
    assert devices.settle(Options(batch_tokens=50), device).batch_tokens == 50
    assert installation_facts()["cuda:1"] == "A card, 9 GiB"


@pytest.mark.parametrize("request_", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"driver": cuda.Driver()}, "no NVIDIA driver. Install"),
        ({"driver": cuda.Driver((), 13, 803)}, "error 803. Reboot"),
        ({"driver": cuda.Driver((), 13, 100)}, "sees no GPU"),
        ({"driver": cuda.Driver((CARD,), 12)}, "runs CUDA 12, and onnxruntime needs 13"),
        ({"driver": cuda.Driver((CARD._replace(capability=(7, 0)),), 13)}, "capability 7.0"),
        ({"wheels": {"onnxruntime": "1"}}, "CPU wheel is installed. Run: pip uninstall"),
        ({"wheels": {"onnxruntime": "1", "onnxruntime-gpu": "1"}}, "both onnxruntime wheels"),
        ({"missing": "cublas"}, "cublas"),
        ({"missing": "cudnn"}, "pip install '.[cuda]'"),
    ],
)
def test_an_unusable_gpu_stops_the_job_before_any_export(machine, cache, request_, fault, message):
    vars(machine).update(fault)
    with pytest.raises(SampanError, match="--device cpu") as caught:
        load("zh-en-tiny", device=request_)
    assert message in str(caught.value)
    assert message in installation_facts()["CUDA"]
    assert not cache.exists()


def test_an_int8_bundle_never_asks_for_the_gpu(machine, checkpoint, tmp_path):
    machine.driver = cuda.Driver()
    export(checkpoint, tmp_path / "int8")
    assert load(tmp_path / "int8").device == devices.CPU


def test_a_gpu_that_the_user_hid_is_not_missed(machine, monkeypatch):
    machine.driver = cuda.Driver((), 13, 100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.choose_device("auto", "auto") == devices.CPU


@pytest.mark.parametrize(
    ("device", "precision", "message"),
    [("cuda:0,2", "auto", "cuda:2: the driver sees 2 GPUs"), ("cuda", "int8", "--precision fp16")],
)
def test_what_cuda_cannot_do_is_refused(machine, device, precision, message):
    with pytest.raises(SampanError, match=message):
        devices.choose_device(device, precision)


@without_gpu
def test_a_session_that_falls_back_to_the_cpu_is_an_error(machine, bundle, capfd):
    with pytest.raises(SampanError, match="--device cpu"):
        Translator(bundle)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("precision", "tf32"), [("fp32", False), ("fp16", True)])
def test_several_gpus_each_take_whole_batches(machine, checkpoint, monkeypatch, precision, tf32):
    opened, used, both_busy = set(), set(), threading.Barrier(2)

    class OnTheCpu(session.Session):
        def __init__(self, path, gpu, threads, tf32, short_of_memory):
            super().__init__(path)
            self.gpu = gpu
            opened.add((gpu, tf32))

    def encode(self, *arguments, original=runtime.OnnxBackend.encode):
        if self.encoder.gpu not in used:
            used.add(self.encoder.gpu)
            both_busy.wait(30)
        return original(self, *arguments)

    lines, options = random_lines(40), {"precision": precision, "batch_tokens": 40}
    expected = load(checkpoint, device="cpu", **options).translate(lines)
    monkeypatch.setattr(runtime, "Session", OnTheCpu)
    monkeypatch.setattr(runtime.OnnxBackend, "encode", encode)
    assert load(checkpoint, device="cuda:0,1", **options).translate(lines) == expected
    assert opened == {(0, tf32), (1, tf32)}


@without_gpu
def test_the_command_without_a_gpu(checkpoint, tmp_path):
    stderr = succeeds("translate", "-m", checkpoint, stdin="abc").stderr
    assert "Running on cpu in int8" in stderr
    assert "onnxruntime" not in stderr
    arguments = "translate", "-m", checkpoint, "-o", tmp_path / "out"
    assert "no NVIDIA driver" in refusal(*arguments, "--device", "cuda", stdin="abc")
    assert "--device cpu" in refusal(*arguments, "--precision", "fp16", stdin="abc")
    assert not list(tmp_path.iterdir())
