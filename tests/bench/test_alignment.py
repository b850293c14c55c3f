import numpy as np
import pytest
import torch
from matplotlib import font_manager
from matplotlib.figure import Figure
from torch.nn import functional

from sampan.bench.alignment import align, draw_attention
from sampan.infer import SampanError
from sampan.infer.text.tokens.tokenizers import SentencePieceTokenizer
from sampan.infer.text.traces import TokenWeights
from sampan.models import load
from sampan.train.networks import load_network, pad
from tests.support.checkpoints import letter_tokenizer, random_checkpoint, random_recurrent


def spy_on_attention(monkeypatch):
    """Collect the weights by which either network really averages values: [heads, 1, keys]."""
    seen, attend, average = [], functional.scaled_dot_product_attention, torch.bmm

    def in_transformer(queries, keys, values, *arguments, **options):
        identity = torch.eye(keys.shape[2]).expand(*keys.shape[:3], -1)
        seen.append(attend(queries, keys, identity, *arguments, **options)[0])
        return attend(queries, keys, values, *arguments, **options)

    def in_recurrent(weights, values):
        seen.append(weights)
        return average(weights, values)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", in_transformer)
    monkeypatch.setattr(torch, "bmm", in_recurrent)
    return seen


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("attention", ["dot", "additive", "transformer"])
@torch.inference_mode()
def test_each_row_is_the_attention_that_wrote_its_token(
    tmp_path, monkeypatch, attention, precision
):
    is_recurrent = attention != "transformer"
    model = (
        random_recurrent(tmp_path, attention=attention)
        if is_recurrent
        else random_checkpoint(tmp_path)
    )
    translator = load(model, device="cpu", precision=precision)
    text, (source, target, weights) = align(translator, "abcd")
    assert text == "".join(target) == translator.translate(["abcd"], raw=True)[0].text
    assert source == [*"abcd"]

    ids = SentencePieceTokenizer(letter_tokenizer()).pieces.index
    network, seen, rows = load_network(model).eval(), spy_on_attention(monkeypatch), []
    state = network.encode(*pad([[*map(ids, [*source, "</s>"])]], torch.device("cpu")))
    for position, token in enumerate(["<s>", *target[:-1]]):
        seen.clear()
        network.decode(torch.tensor([[ids(token)]]), state, position)
        # This network has so few heads over the source that all of them are chosen.
        rows.append(torch.cat(seen if is_recurrent else seen[1::2]).mean(0))
    np.testing.assert_allclose(
        weights, torch.cat(rows)[:, :-1], atol=0.003 if precision == "fp32" else 0.05
    )


def test_the_picture_has_the_source_across_and_the_target_down(tmp_path, monkeypatch):
    figures, weights = [], np.array([[0.1, 0.2, 0.7], [0.6, 0.4, 0.0]])
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    draw_attention(TokenWeights([*"abc"], [*"xy"], weights), tmp_path / "map.png")
    panel = figures[0].axes[0]
    assert panel.images[0].get_array().tolist() == weights.tolist()
    assert [label.get_text() for label in panel.get_xticklabels()] == [*"abc"]
    assert [label.get_text() for label in panel.get_yticklabels()] == [*"xy"]


def test_a_network_without_attention_says_so(tmp_path):
    with pytest.raises(SampanError, match="no attention"):
        align(load(random_recurrent(tmp_path)), "abcd")


@pytest.mark.filterwarnings("error")  # matplotlib warns of each empty box
def test_a_character_is_drawn_in_a_font_that_has_it_or_not_at_all(tmp_path, monkeypatch):
    # STIX has this letter, and DejaVu Sans does not.
    rare = TokenWeights(["ℊ", r"$\x$"], ["a"], np.ones((1, 2)))
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.raises(SampanError, match="no installed font has ℊ"):
        draw_attention(rare, tmp_path / "map.png")
    assert not list(tmp_path.iterdir())

    fonts = [font_manager.findfont("STIXGeneral"), __file__]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: fonts)
    draw_attention(rare, tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
