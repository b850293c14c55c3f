from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from sampan.infer import SampanError
from sampan.models import load
from sampan.train.stock import AdditiveAttention, DotAttention, Vocabulary, write_checkpoint
from tests.support import tutorial_models as models
from tests.support.backends import forced_log_probs

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")

IDS = {"padding_id": 0, "start_id": 1, "end_id": 2, "unknown_id": 3}


def parts(model):
    """What the model's author would pass."""
    common = {
        "source": Vocabulary("de", models.SOURCE_WORDS, lowercase=True, **IDS),
        "target": Vocabulary("en", {w: i for i, w in enumerate(models.TARGET_WORDS)}, **IDS),
        "source_embedding": model.source,
        "target_embedding": model.target,
        "output": model.out,
        "forward": model,
    }
    if isinstance(model, models.TransformerModel):
        return common | {
            "network": model.transformer,
            "source_embedding": lambda ids: model.source(ids) * 4,
            "target_embedding": lambda ids: model.target(ids) * 4,
            "positions": model.pe,
        }
    common["network"] = (model.encoder, model.decoder)
    match model:
        case models.PlainModel():
            return common | {"target_embedding": nn.Sequential(model.target, nn.ReLU())}
        case models.BahdanauModel():
            attention = AdditiveAttention(model.wa, model.ua, model.va)
            return common | {"bridge": nn.Sequential(model.fc, nn.Tanh()), "attention": attention}
        case models.LuongModel():
            return common | {"attention": DotAttention(model.concat, state_first=True)}
    return common | {"bridge": "sum"}


def bare_stacks():
    model = models.TransformerModel(norm_first=True)
    model.transformer.encoder.norm = model.transformer.decoder.norm = None
    return model


def made(make):
    torch.manual_seed(0)
    model = make().eval()
    for weight in model.parameters():  # noise, so that no bias is zero and no gain is one
        weight.data = (weight + 0.1 * torch.randn_like(weight)).half().float().detach()
    return model


@pytest.mark.parametrize(
    "make",
    [
        models.TransformerModel,
        partial(models.TransformerModel, norm_first=True, activation="gelu", bias=False),
        bare_stacks,
        partial(models.PlainModel, nn.RNN, bias=False),
        partial(models.PlainModel, nn.GRU),
        partial(models.PlainModel, nn.LSTM, num_layers=2),
        models.BahdanauModel,
        models.LuongModel,
        models.SummingModel,
    ],
)
def test_a_tutorials_model_gives_its_own_scores_on_onnxruntime(tmp_path, make):
    model = made(make)
    write_checkpoint(tmp_path / "model", **parts(model))
    target = [1, 4, 5, 9, 6]
    allowed = [2, *range(4, 11)]
    for precision, tolerance in [("fp32", 5e-3), ("int8", 0.4)]:
        translator = load(tmp_path / "model", precision=precision)
        (source,) = translator.codec.encode("Ich bin sehr kalt.")
        assert source == (1, 4, 5, 3, 6, 9, 2)
        expected = model(torch.tensor(source), torch.tensor(target)).view(5, -1)[:, allowed]
        found = forced_log_probs(translator.backend, [source], [target])[0][:, allowed]
        np.testing.assert_allclose(found, expected.log_softmax(1).detach(), atol=tolerance)
    assert translator.codec.decode([4, 5, 6, 10]) == "i am cold."
    assert translator.translate(["du bist kalt " * 30])[0].text  # past the table of positions


def test_a_source_without_special_tokens(tmp_path, caplog):
    source = Vocabulary("de", models.SOURCE_WORDS, splitting="spaces", replacements={".": " ."})
    model = made(partial(models.PlainModel, nn.GRU))
    write_checkpoint(tmp_path, **parts(model) | {"source": source})
    assert not caplog.text
    assert load(tmp_path).codec.encode("ich friere.") == [(4, len(models.SOURCE_WORDS), 9)]


def test_a_splitting_that_cuts_the_tokens_apart_is_warned_of(tmp_path, caplog):
    source = Vocabulary("de", models.SOURCE_WORDS, splitting="characters", **IDS)
    write_checkpoint(tmp_path, **parts(made(models.SummingModel)) | {"source": source})
    assert "do not come back whole from the tokenizer, such as 'ich'" in caplog.text


@pytest.mark.parametrize(
    ("make", "changes", "message"),
    [
        (partial(models.PlainModel, nn.RNN, nonlinearity="relu"), {}, "nonlinearity='relu'"),
        (partial(models.PlainModel, nn.LSTM, proj_size=4), {}, "proj_size"),
        (partial(models.TransformerModel, activation=torch.tanh), {}, "the activation"),
        (models.TransformerModel, {"positions": None}, "away from `forward`"),
        (models.TransformerModel, {"network": nn.Linear(1, 1)}, "this network"),
        (models.BahdanauModel, {"attention": None}, r"decoder.cell.weight_ih_l0 of \[24, 16\]"),
        (models.SummingModel, {"bridge": None}, "without `bridge`"),
        (models.SummingModel, {"forward": lambda s, t: torch.rand(len(t), 11)}, r"eval\(\)"),
        (models.SummingModel, {"forward": lambda s, t: torch.ones(11)}, r"returned \[11\]"),
        (models.SummingModel, {"target": Vocabulary("en", ["a"])}, "needs `start_id`"),
        (
            models.SummingModel,
            {"target": Vocabulary("en", [*"abcdefghijkl"], **IDS)},
            "past the 11",
        ),
        (models.SummingModel, {"source": Vocabulary("de", [*"abcdefghijkl"])}, "lacks some"),
        (models.SummingModel, {"source": Vocabulary("cn", ["我"])}, "such as 'zh'"),
    ],
)
def test_what_cannot_be_represented_is_named_and_nothing_is_written(
    tmp_path, make, changes, message
):
    with pytest.raises(SampanError, match=message):
        write_checkpoint(tmp_path / "model", **parts(made(make)) | changes)
    assert not list(tmp_path.iterdir())
