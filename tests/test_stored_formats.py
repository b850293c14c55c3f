"""Files of every released format must open, and translate as they did. Never rewrite them."""

import json
from pathlib import Path

import pytest

from sampan.infer import Flag, SampanError
from sampan.infer.bundle import PROBE
from sampan.infer.engine.probe import TOLERANCE, probe_error, read_probe
from sampan.models import load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("format-1/checkpoint", "fp32"),
        ("format-1/bundle", "int8"),
        ("format-1/bundle-fp16", "fp16"),
        ("format-2/bundle", "fp16"),
        ("format-3/bundle", "fp16"),
    ],
)
def test_a_stored_model_translates_as_it_did(name, precision):
    expected = json.loads((FIXTURES / "format-1" / "translations.json").read_text())
    with load(FIXTURES / name, device="cpu", precision=precision, raw=True, prune=False) as model:
        assert [result.text for result in model.translate(expected)] == list(expected.values())


@pytest.mark.parametrize("version", ["format-2", "format-3"])
def test_a_stored_probe_still_passes(version):
    folder = FIXTURES / version / "bundle"
    error = probe_error(load(folder, device="cpu").backend, read_probe(folder / PROBE))
    assert error < TOLERANCE["fp16"] / 10


def test_a_bundle_without_attention_keeps_markup_and_says_that_it_cannot_score():
    with load(FIXTURES / "format-2" / "bundle", device="cpu") as model:
        (result,) = model.translate(["ab <b>cd</b> ef"], alignment=True)
        assert (result.text.count("b>"), result.alignment) == (2, ())
        assert {Flag.TAG, Flag.PROTECTED} & set(result.flags)
        with pytest.raises(SampanError, match="Export its model again"):
            model.score(["ab"], ["cd"])
