import subprocess
import sys

import numpy as np
import pytest

from sampan.infer.engine import memory
from sampan.infer.engine.graphs import TensorType, Widths
from sampan.infer.engine.memory import GpuShare, MemoryBudget
from sampan.infer.engine.requests import Request
from sampan.infer.engine.scheduler import Scheduler
from sampan.models import export, load
from tests.support.checkpoints import random_checkpoint

UNDER_A_LIMIT = """
import resource, sys
from sampan.infer import Translator

translator = Translator(sys.argv[1], device="cpu", threads=1, batch_tokens=1 << 20, raw=True)
(expected,) = translator.translate(["ab"])
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (150 << 20),) * 2)
assert [result.text for result in translator.translate(["ab"] * 300)] == [expected.text] * 300
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space as Linux does")
def test_onnxruntime_running_out_of_memory_loses_no_line(tmp_path):
    export(random_checkpoint(tmp_path / "model", vocabulary=40_000), tmp_path / "bundle")
    command = [sys.executable, "-P", "-c", UNDER_A_LIMIT, tmp_path / "bundle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Going on with halves" in result.stderr


@pytest.mark.parametrize(("length", "beam_size"), [(1, 1), (3, 64), (24, 4), (1000, 8)])
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_no_batch_has_a_tensor_past_32_bits(checkpoint, precision, length, beam_size):
    """For the shapes of NLLB 1.3B, whatever the batch in tokens."""
    small = load(checkpoint, device="cpu", precision=precision).backend.spec
    spec = small._replace(vocabulary_size=256_206, widths=Widths(8192, 16, 16))
    pool = TensorType(["sentences", 16, "slots", 64], np.dtype(np.float16))
    steps = 3 * length + 10
    sentences = MemoryBudget(spec, [pool], None).max_sentences(length, steps, beam_size, 1 << 40)
    each = max(beam_size * 256_206, beam_size * steps * 1024, length * 8192, 16 * length**2)
    assert 2**30 < sentences * each < 2**31


def test_the_default_batch_follows_the_model_and_the_beam(checkpoint):
    small = load(checkpoint, device="cpu").backend.spec
    large = small._replace(vocabulary_size=256_206, widths=Widths(4096, 16, 16))
    pools = [TensorType(["sentences", 16, "slots", 64], np.dtype(np.uint8))] * 24

    def sentences(spec, states, beam_size):
        return MemoryBudget(spec, states, None).max_sentences(30, 100, beam_size, 4096)

    assert sentences(small, [], 4) == 256
    assert 256 > sentences(large, pools, 1) > 2 * sentences(large, pools, 4) > 28
    assert sentences(large, pools, 4) * 4 * 256_206 * 4 < memory.CPU_BATCH_BYTES / 2


def test_the_scheduler_keeps_to_that_bound(checkpoint, monkeypatch):
    monkeypatch.setattr(memory, "MAX_ELEMENTS", 20_000)
    translator, sizes = load(checkpoint, device="cpu", batch_tokens=1 << 40, raw=True), []
    encode = translator.backend.encode
    translator.backend.encode = lambda sources, beam: (
        sizes.append(len(sources)) or encode(sources, beam)
    )
    assert len(translator.translate(["abcdefgh"] * 40)) == sum(sizes) == 40
    assert 1 < max(sizes) <= 20_000 // (4 * 28 * 8)  # rows x steps x head width


def test_the_batches_of_all_lanes_fit_one_share_of_a_gpu(checkpoint):
    translator = load(checkpoint, device="cpu", precision="fp16")
    backend, request = translator.backend, Request((3,) * 8, 20, translator.codec.framing)
    budget = MemoryBudget(
        backend.spec, backend.encoder.outputs.values(), GpuShare(8 << 20, 1 << 30)
    )
    scheduler = Scheduler([backend], 1, 1 << 20, budget)
    sizes = [lane.max_sentences(request, 4) for lane in scheduler._lanes]
    assert min(sizes) > 0
    assert 2 * sizes[-1] > budget.max_sentences(8, 20, 4, 1 << 20) >= sum(sizes)
