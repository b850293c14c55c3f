from collections import Counter

import onnx
import pytest
import torch

from sampan.bench.gpu_check.checks import check_fp16
from sampan.bench.samples import zh_en_sample
from sampan.export.graphs import precisions
from sampan.infer import Options, SampanError, SearchOptions
from sampan.infer.bundle import PROBE
from sampan.infer.engine import probe
from sampan.infer.engine.search import beam_search
from sampan.models import load
from sampan.models.loading import bundle_for
from tests.support import hub_models
from tests.support.architectures import ARCHITECTURES
from tests.support.backends import SideBySide
from tests.support.checkpoints import LIKE_FIREFOX, random_checkpoint, random_variant
from tests.support.rounding import really_round

LINES = ["abc def", "The lamp is on, isn't it?", "k"]


def rounding_errors(folder, monkeypatch, **languages):
    """How far fp16 strays from fp32 in log-probability, at each step of a search."""
    full = load(folder, device="cpu", precision="fp32", **languages)
    load(folder, device="cpu", precision="fp16", **languages)  # exported with a true probe
    really_round(monkeypatch)
    half = load(folder, device="cpu", precision="fp16", **languages)
    both, sources = SideBySide(full.backend, half.backend), [full.codec.encode(s)[0] for s in LINES]
    if "lengths" in full.backend.encoder.inputs:  # the evaluator's cells do not skip padding
        sources = [source[:2] for source in sources]
        half.backend.spec = half.backend.spec._replace(alignment=1)
    beam_search(both, sources, [3, 7, 5], full.codec.framing._replace(end=-1), SearchOptions())
    return both.errors


@pytest.mark.parametrize(
    "architecture", sorted({*ARCHITECTURES} - {"ranked-by-blocks"}), indirect=True
)
def test_fp16_follows_fp32_when_it_really_rounds(architecture, monkeypatch):
    errors = rounding_errors(architecture.folder, monkeypatch, **architecture.languages)
    assert 0 < max(errors) < 0.1


@pytest.mark.parametrize(
    "changes",
    [
        {"activation": "gelu_tanh"},
        {"gated": True},
        {"autoregression": "ssru", "norm_kind": "rms", "biases": False},
        {"norm_kind": "rms"},
        {"norm_kind": "rms", "norm_place": "post"},
        {"final_norm": False, "output_scale": 0.5},
        {"heads": 9},  # too many to fold
        {"width": 20, "head_width": 5, "tied_output": True},
    ],
    ids=str,
)
def test_so_does_a_shape_that_no_family_has(checkpoint, tmp_path, monkeypatch, changes):
    assert (
        0 < max(rounding_errors(random_variant(checkpoint, tmp_path, changes), monkeypatch)) < 0.1
    )


def operators(folder, **languages):
    folder = bundle_for(folder, Options(device="cpu", precision="fp16", **languages))
    return Counter(node.op_type for node in onnx.load(folder / "decoder.onnx").graph.node)


def test_a_step_is_fused_and_ranks_a_small_vocabulary_in_one_pass(checkpoint):
    found = operators(checkpoint)
    assert (found["Attention"], found["SkipLayerNormalization"]) == (4, 6)
    assert (found["LogSoftmax"], found["TopK"]) == (1, 1)
    assert found["Cast"] == 1  # of the count of slots


@pytest.mark.parametrize("tied", [False, True])
def test_a_large_vocabulary_is_ranked_by_blocks(tmp_path, device, tied):
    folder = random_checkpoint(tmp_path, vocabulary=19_001, tied=tied)  # the last block is padded
    in_fp32 = probe.read_probe(bundle_for(folder, Options(device="cpu", precision="fp32")) / PROBE)
    with load(folder, device=device, precision="fp16") as translator:
        assert probe.probe_error(translator.backend, in_fp32) < 0.1
    found = operators(folder)
    assert (found["LogSoftmax"], found["ArgMax"], found["TopK"]) == (1, 1, 2)


def test_an_ssru_step_has_no_cache(tmp_path):
    found = operators(random_checkpoint(tmp_path, **LIKE_FIREFOX))
    assert (found["Attention"], found["Sigmoid"], found["SkipLayerNormalization"]) == (2, 2, 6)
    assert found["TensorScatter"] == found["OneHot"] == 0


@pytest.fixture(params=["relu", "gated-gelu"])
def loud_t5(request, tmp_path):
    """A T5 whose feed-forward layers write values far past fp16's 65,504."""
    family = hub_models.saved(hub_models.t5, tmp_path / "t5", kind=request.param)
    peaks = []
    for name, module in family.model.named_modules():
        if name.endswith(".wo"):
            module.weight.data *= 30_000
            module.register_forward_hook(lambda _, __, output: peaks.append(output.abs().max()))
    with torch.no_grad():
        family.model(**family.tokenizer(LINES[1], text_target="Go", return_tensors="pt"))
    assert min(peaks) > 65_504
    family.model.save_pretrained(tmp_path / "t5")
    return tmp_path / "t5"


def test_a_t5_that_passes_the_range_of_fp16_still_matches(loud_t5, monkeypatch):
    assert max(rounding_errors(loud_t5, monkeypatch, source="en", target="de")) < 0.1


def test_an_overflow_is_an_error_that_names_fp32(loud_t5, monkeypatch, cache):
    monkeypatch.setattr(precisions, "MixedFloat16", precisions.Float16)  # all in fp16
    options = {"device": "cpu", "precision": "fp16", "source": "en", "target": "de"}
    with pytest.raises(SampanError, match="precision='fp32'"):
        load(loud_t5, **options)  # the export's probe meets it first
    monkeypatch.setattr(probe, "TOLERANCE", {})  # no probe
    folder = bundle_for(loud_t5, Options(**options))
    really_round(monkeypatch)
    translator = load(folder, **options)
    with pytest.raises(SampanError, match="precision='fp32'"):
        translator.translate(LINES)


def test_the_shipped_model_keeps_its_bleu(device):
    outcome = check_fp16("zh-en-tiny", device, *zh_en_sample())
    assert outcome.passed, outcome.text
