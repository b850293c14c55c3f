"""The checks of `make gpu-check`. Those that compare a GPU with the CPU need one."""

import pytest

from sampan.bench.gpu_check import checks
from sampan.bench.random_model import write_random_model
from sampan.models import export
from tests.support.checkpoints import random_lines

SMALL = {"vocab_size": 600, "d_model": 32, "layers": 1, "attention_heads": 2, "ffn_dim": 32}


@pytest.mark.gpu
def test_a_gpu_passes_the_self_check(architecture):
    outcome = checks.check_probe(str(architecture.folder), "cuda", **architecture.languages)
    assert outcome.passed, outcome.text


@pytest.mark.gpu
def test_parity(architecture, tmp_path):
    export(architecture.folder, tmp_path, precision="fp32", **architecture.languages)
    outcome = checks.check_parity(str(tmp_path), "cuda", random_lines(8))
    assert outcome.passed, outcome.text


@pytest.mark.gpu
def test_speed_runs_every_peer(tmp_path):
    lines = write_random_model(tmp_path, 8, SMALL)
    outcome = checks.check_speed(str(tmp_path), "cuda", lines, None)
    assert "| transformers fp16" in outcome.text
    assert "CUDAExecutionProvider" in outcome.text


def test_placement_names_the_nodes_that_are_not_on_a_gpu(checkpoint):
    outcome = checks.check_placement(str(checkpoint), "cpu", ["abc"])
    assert outcome.passed is False
    assert "Attention in the step" in outcome.text


def test_the_null_gpu_is_placed_and_profiled_but_fails_the_probe(null_gpu, checkpoint):
    model = str(checkpoint)
    assert null_gpu.call(checks.check_placement, model, "cuda", ["abc"]).passed
    assert null_gpu.call(checks.check_probe, model, "cuda").passed is False
    table = null_gpu.call(checks.time_operators, model, "cuda", ["abc", "de"]).text
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[4:]]
    assert ["step", "Attention"] in [row[:2] for row in rows]
    shares = [float(row[2].rstrip("%")) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert 50 < sum(shares) < 101
