"""Published weights, where the hub can be reached."""

import pytest
import transformers

from sampan.models import load
from sampan.models.hub import Unreachable

LINES = [
    "The gate is locked.",
    "Bring the spare key to the green house before the rain starts again, please.",
    "Did you pay 3.50 for it?",
    "My sister plays the piano every evening.",
]


def opened(name, **options):
    try:
        return load(name, source="en", target="de", **options)
    except Unreachable as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_fp32_equals_transformers(name):
    results = opened(name, precision="fp32").translate(LINES, prune=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [f"translate English to German: {line}" for line in LINES]
    ids = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).generate(
        **tokenizer(prompts, padding=True, return_tensors="pt"),
        num_beams=4,
        early_stopping=True,
        max_new_tokens=50,
    )
    expected = tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert [result.text for result in results] == expected


def test_the_default_path_translates():
    (result,) = opened("google-t5/t5-small").translate(["The house is wonderful."])
    assert result.text == "Das Haus ist wunderbar."
