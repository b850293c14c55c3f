import numpy as np
import pytest
from matplotlib import font_manager

from sampan.bench.alignment import Alignment, align, draw_attention
from sampan.infer import SampanError
from sampan.train.eager import load_eager
from tests.support.checkpoints import random_checkpoint, random_recurrent


@pytest.mark.parametrize("attention", ["dot", "additive", "transformer"])
def test_attention_has_a_row_for_each_token_written(tmp_path, attention):
    if attention == "transformer":
        model = random_checkpoint(tmp_path)
    else:
        model = random_recurrent(tmp_path, attention=attention)
    text, (source, target, weights) = align(model, "abcd")
    assert text == load_eager(model).translate(["abcd"], raw=True)[0].text
    assert source == [*"abcd", "</s>"]
    assert weights.shape == (len(target), 5)
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-5)


def test_a_network_without_attention_says_so(tmp_path):
    with pytest.raises(SampanError, match="no attention"):
        align(random_recurrent(tmp_path), "abcd")


@pytest.mark.filterwarnings("error")  # matplotlib warns of each empty box
def test_a_character_is_drawn_in_a_font_that_has_it_or_not_at_all(tmp_path, monkeypatch):
    rare = Alignment(
        ["ℊ", r"$\x$"], ["a"], np.ones((1, 2))
    )  # STIX has it, and DejaVu Sans does not
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.raises(SampanError, match="no installed font has ℊ"):
        draw_attention(rare, tmp_path / "map.png")
    assert not list(tmp_path.iterdir())

    fonts = [font_manager.findfont("STIXGeneral"), __file__]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: fonts)
    draw_attention(rare, tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
