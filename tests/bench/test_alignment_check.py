from statistics import mean

from sampan.bench.alignment_check import measure_omissions, measure_tags
from sampan.models import load


def test_the_shipped_model_places_tags_and_notices_omissions(data):
    lines, references = (
        (data / "zh-en" / f"dev.{code}").read_text("utf-8").splitlines() for code in ("zh", "en")
    )
    with load("zh-en-tiny", device="cpu") as translator:
        found = measure_tags(translator, lines[:400], "zh", "en")
        found |= measure_omissions(translator, lines, references)
    rates = {name: mean(outcomes) for name, outcomes in found.items()}
    assert rates["Tagged lines worded as untagged"] >= 0.99
    assert rates["Tags around exactly the right word"] > 0.88
    assert rates["A cut last clause flagged"] > 0.8
    assert rates["Whole references flagged omitted"] < 0.04
    assert rates["Shifted pairs below 97% of right ones"] > 0.7
