"""Files of every released format must open, and translate as they did. Never rewrite them."""

import json
from pathlib import Path

import pytest

from sampan.models import load

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("name", "precision"), [("checkpoint", "fp32"), ("bundle", "int8"), ("bundle-fp16", "fp16")]
)
def test_format_1(name, precision):
    expected = json.loads((FORMAT_1 / "translations.json").read_text())
    with load(FORMAT_1 / name, device="cpu", precision=precision, raw=True, prune=False) as model:
        assert [result.text for result in model.translate(expected)] == list(expected.values())
