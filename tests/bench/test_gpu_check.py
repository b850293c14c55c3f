"""The steps of `make gpu-check`, on the CPU and on CUDA where there is a GPU."""

import pytest

from sampan.bench.gpu_check import steps
from sampan.bench.random_model import write_random_model
from sampan.models import export
from tests.support.checkpoints import random_lines

SMALL = {"vocab_size": 600, "d_model": 32, "layers": 1, "attention_heads": 2, "ffn_dim": 32}


def test_placement(architecture, device):
    outcome = steps.check_placement(str(architecture.folder), device, **architecture.languages)
    assert outcome.passed, outcome.text


def test_parity(architecture, device, tmp_path):
    export(architecture.folder, tmp_path, precision="fp32", **architecture.languages)
    outcome = steps.check_parity(str(tmp_path), device, random_lines(8))
    assert outcome.passed, outcome.text


@pytest.mark.gpu
def test_speed_runs_every_peer(tmp_path):
    outcome = steps.check_speed(str(tmp_path), "cuda", write_random_model(tmp_path, 8, SMALL), 0)
    assert "| transformers fp16" in outcome.text
    assert "CUDAExecutionProvider" in outcome.text
