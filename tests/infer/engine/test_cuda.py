"""onnxruntime's real CUDA provider, on the null GPU."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from sampan.bench.random_model import OPUS_MT, write_random_model
from sampan.infer import Options
from sampan.infer.engine import cuda
from sampan.infer.engine.session import CUDA
from sampan.models.loading import bundle_for
from tests.support import on_null_gpu
from tests.support.command import refusal, succeeds
from tests.support.null_gpu import libraries
from tests.support.published_shapes import SHAPES, write_shape

GIB = 1 << 10  # in MiB


@pytest.fixture(scope="module")
def shape(checkpoint, tmp_path_factory):
    return cache(lambda name: write_shape(name, checkpoint, tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_every_architecture_stays_on_the_gpu(null_gpu, architecture, precision):
    options = Options(device="cpu", precision=precision, **architecture.languages)
    folder = bundle_for(architecture.folder, options)
    found = null_gpu.call(on_null_gpu.census, folder, architecture.languages)

    assert {run.graph for run in found.nodes} == {"encoder", "step", "compaction"}
    assert {run.provider for run in found.nodes} == {CUDA}
    assert not [run for run in found.nodes if "Memcpy" in run.operator]
    for kind in ("unaligned_product", "allocation", "free", "wait device"):
        assert found.total[kind] == 0, kind
    usual = min(found.steps, key=lambda calls: calls["launch"])  # with no compaction
    assert 0 < usual["launch"] <= {"fp16": 100, "fp32": 135}[precision]
    assert usual["wait"] <= 3
    assert usual["download"] <= 5  # two of these are empty
    assert usual["launch copy"] <= 1  # the pools are written in place


@pytest.mark.parametrize("capability", [75, 86, 90])
def test_a_step_of_opus_mt_is_few_and_aligned_launches(null_gpu, shape, capability):
    arguments = shape("opus-mt"), {}, 256, 24, 47
    found = null_gpu.call(on_null_gpu.census, *arguments, capability=capability)
    assert found.total["launch"] / len(found.steps) <= 175  # with the encoder and compactions
    assert found.total["unaligned_product"] == 0
    fused = [count for line, count in found.steps[0].items() if "attention_kernel_batched" in line]
    assert sum(fused) == 12


@pytest.mark.parametrize(("name", "gib"), [*((name, 8) for name in SHAPES), ("opus-mt", 80)])
def test_the_default_batch_fits_and_fills_the_card(null_gpu, shape, name, gib):
    arguments = on_null_gpu.full_batches, shape(name), [200, 30]
    failures, sizes, free_bytes = null_gpu.call(*arguments, mib=gib * GIB)
    assert failures == 0
    assert len(sizes) == 6  # none was halved
    assert sizes[-1] > 0.95 * 32768 / 30 or free_bytes < 0.6 * (gib << 30)


def test_a_failed_allocation_shrinks_the_arena_once(null_gpu, shape):
    steps = null_gpu.call(on_null_gpu.recovery, shape("opus-mt"))
    assert steps[0].before["failed_allocation"] > 0
    assert not any(step.own["free"] or step.own["failed_allocation"] for step in steps[1:])
    assert not any(step.own["allocation"] for step in steps[10:20])


def test_each_gpu_holds_the_model_and_closing_gives_the_memory_back(null_gpu, shape):
    arguments = shape("opus-mt"), "cuda:0,2", [0, 1, 2]
    before, busy, after = null_gpu.call(on_null_gpu.free_memory_by_stage, *arguments, count=3)
    assert [(a - b) >> 30 > 0 for a, b in zip(before, busy, strict=True)] == [True, False, True]
    assert max(a - b for a, b in zip(before, after, strict=True)) < 64 << 20


def test_a_model_larger_than_the_card_is_a_clear_error(null_gpu, shape):
    assert "does not fit" in null_gpu.call(on_null_gpu.refusal, shape("opus-mt"), "cuda", mib=64)


def test_a_forked_child_gets_a_clear_error(null_gpu, bundle):
    assert null_gpu.call(on_null_gpu.forked, bundle) == 0


def test_a_dask_worker_runs_the_batches_that_suit_its_gpu(null_gpu, bundle):
    options = {"device": "auto", "precision": "fp32", "self_check": False}
    assert null_gpu.call(on_null_gpu.dask_worker_threads, bundle, options, 8) == 3


@pytest.mark.parametrize(
    ("card", "device", "wheels", "message"),
    [
        ({"error": 803}, "auto", None, "error 803. Reboot"),
        ({"count": 0}, "cuda", None, "sees no GPU"),
        ({"count": 2}, "cuda:0,2", None, "cuda:2: the driver sees 2 GPUs"),
        ({"driver": 12}, "auto", None, "runs CUDA 12, and onnxruntime needs 13"),
        ({"capability": 70}, "auto", None, "no kernels for the Null GPU"),
        ({"capability": 100}, "auto", None, "is 10.0. It has them for 7.5, 8.0"),
        ({}, "cuda", {"onnxruntime": "1"}, "CPU wheel is installed. Run: pip uninstall"),
        ({}, "auto", {"onnxruntime": "1", "onnxruntime-gpu": "1"}, "both onnxruntime wheels"),
    ],
)
def test_an_unusable_gpu_is_refused_with_the_cause(null_gpu, bundle, card, device, wheels, message):
    found = null_gpu.call(on_null_gpu.refusal, bundle, device, wheels, **card)
    assert message in found
    assert "device='cpu'" in found


@pytest.mark.parametrize("capability", [87, 120])
def test_a_card_runs_the_kernels_of_its_generation(null_gpu, bundle, capability):
    assert null_gpu.call(on_null_gpu.refusal, bundle, "cuda", capability=capability) is None


def test_every_library_that_the_provider_links_is_checked(null_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "_loads", lambda library: False)
    message = cuda._library_obstacle(driver_major=99)
    assert [name for name in libraries() if name not in message] == ["libcuda.so.1"]  # the driver


def test_without_the_extra_auto_runs_on_the_cpu_and_gives_the_remedy(null_gpu, checkpoint):
    arguments, environment = ("translate", "-m", checkpoint), null_gpu.environment("libcudnn.so.9")
    if cuda.has_extra():
        pytest.skip("needs a machine without NVIDIA's libraries")
    done = succeeds(*arguments, stdin="abc\n", env=environment)
    assert done.stdout.strip()
    assert "Running on cpu in int8" in done.stderr
    assert done.stderr.count("pip install '.[cuda]'") == 1
    assert "cpu, in int8" in succeeds("info", env=environment).stdout
    assert "'.[cuda]'" in refusal(*arguments, "--device", "cuda", stdin="abc\n", env=environment)


def test_the_null_gpu_fails_the_self_check_before_any_output(null_gpu, checkpoint, tmp_path):
    for precision, way_out in (
        ("fp16", "--precision fp32 or --device cpu"),
        ("fp32", "Use --device"),
    ):
        arguments = "translate", "-m", checkpoint, "-o", tmp_path / "out", "--precision", precision
        message = refusal(*arguments, stdin="abc\n", env=null_gpu.environment())
        for part in ("Null GPU", "onnxruntime-gpu 1.", "CUDA 13", way_out, "--no-self-check"):
            assert part in message
        assert not list(tmp_path.iterdir())


def test_a_bundle_of_format_1_runs_with_no_probe(null_gpu):
    folder = Path(__file__).parents[2] / "fixtures" / "format-1" / "bundle-fp16"
    done = succeeds("translate", "-m", folder, stdin="abc\n", env=null_gpu.environment())
    assert "Running on cuda:0 in fp16" in done.stderr


def test_info_describes_the_card(null_gpu):
    facts = succeeds("info", env=null_gpu.environment()).stdout
    assert "Null GPU, 24 GiB" in facts
    assert "cuda:0, in fp16" in facts


def test_a_bulk_job_runs_to_its_end_without_a_word_from_onnxruntime(null_gpu, data, tmp_path):
    """With OPUS-MT's size and its published tokenizer."""
    model, published = tmp_path / "model", data / "hub-files" / "opus-mt-zh-en"
    write_random_model(model, 0, OPUS_MT)
    shutil.copytree(published, model, dirs_exist_ok=True)
    lines = (data / "ntrex" / "news.zh").read_bytes().splitlines(keepends=True)
    (tmp_path / "news.zh").write_bytes(b"".join(lines[:200]))
    arguments = "-m", model, "-i", tmp_path / "news.zh", "-o", tmp_path / "news.en"
    options = "--device", "cuda", "--no-self-check"
    done = succeeds("translate", *arguments, *options, env=null_gpu.environment())
    assert "Running on cuda:0 in fp16" in done.stderr
    assert "onnxruntime" not in done.stderr
    assert len((tmp_path / "news.en").read_text().splitlines()) == 200
    assert "failed_allocation" not in null_gpu.log.read_text()
