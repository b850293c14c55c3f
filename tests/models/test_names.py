"""What a MODEL argument means."""

import pytest

from sampan.infer import SampanError
from sampan.models.names import find


@pytest.mark.parametrize(
    "full",
    [
        "Helsinki-NLP/opus-mt-zh-en",
        "facebook/nllb-200-distilled-600M",
        "google-t5/t5-small@main",
        "quickmt/quickmt-zh-en",
    ],
)
def test_a_hub_model_without_its_owner_suggests_the_full_id(full):
    with pytest.raises(SampanError, match=f"Did you mean {full}\\?"):
        find(full.partition("/")[2])


def test_any_other_name_lists_the_kinds_of_model():
    with pytest.raises(SampanError, match=r"Unknown model 'fierfox'\. Give firefox, zh-en-tiny"):
        find("fierfox")
