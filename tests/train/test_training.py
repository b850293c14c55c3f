import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import filelock
import pytest
import safetensors.numpy
import torch

from sampan.infer import SampanError
from sampan.infer.text.tokens import words
from sampan.models import load
from sampan.train import trainer
from sampan.train.corpus import read_corpora
from sampan.train.networks import load_network, pad
from sampan.train.recipe import Recipe, RecurrentSection, Side, Training, read_recipe_file
from sampan.train.record import read_record
from sampan.train.run import train
from tests.support.checkpoints import random_lines
from tests.support.command import succeeds
from tests.support.stubs import stub

RECIPE = """
source = { language = "xx", tokenizer = "characters" }
target = { language = "zh-Latn", tokenizer = "characters" }
[network]
width = 48
feed_forward = 96
encoder_layers = 1
decoder_layers = 1
dropout = 0.02
[training]
epochs = 12
batch_tokens = 400
learning_rate = 6e-3
warmup_steps = 40
"""
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
PAIRS = [(line, line) for line in random_lines(120, 4, 8)]


@pytest.fixture
def recipe_file(tmp_path):
    (tmp_path / "copy.toml").write_text(RECIPE)
    return tmp_path / "copy.toml"


@pytest.fixture
def run(recipe_file):
    def start(folder, *overrides, pairs=PAIRS, dev=PAIRS[:10]):
        (variant,) = read_recipe_file(str(recipe_file), ["training.epochs=3", *overrides]).variants
        return train(variant.recipe, pairs, dev, folder)

    return start


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_a_model_learns_to_copy_and_runs_from_the_command_line_without_torch(recipe_file, tmp_path):
    lines = list(dict.fromkeys(random_lines(3200, 3, 8)))
    unseen, seen = lines[:100], lines[100:]
    (tmp_path / "train.tsv").write_text("".join(f"{line}\t{line}\n" for line in seen))
    succeeds("train", recipe_file, "--train", tmp_path / "train.tsv", "-o", tmp_path / "model")

    absent = ["torch", "transformers"]
    succeeds("export", tmp_path / "model", "-o", tmp_path / "bundle", without=absent)
    result = succeeds(
        "translate", "-m", tmp_path / "bundle", stdin="\n".join(unseen), without=[*absent, "onnx"]
    )
    copies = result.stdout.splitlines()
    assert sum(copy == line for copy, line in zip(copies, unseen, strict=True)) >= 95


def test_a_recipe_trains_an_ssru_decoder(run, tmp_path):
    lines = list(dict.fromkeys(random_lines(3200, 3, 6)))
    unseen, pairs = lines[:100], [(line, line) for line in lines[100:]]
    run(tmp_path / "model", "network.autoregression=ssru", "training.epochs=6", pairs=pairs)
    translator = load(tmp_path / "model", raw=True)
    assert translator.manifest.architecture == "Transformer with an SSRU decoder"
    copies = [result.text for result in translator.translate(unseen)]
    assert sum(copy == line for copy, line in zip(copies, unseen, strict=True)) >= 90


@pytest.mark.parametrize("stop_at", [0, 3, 4])  # before any save, after an epoch, within one
def test_an_interrupted_run_ends_like_an_unbroken_one(run, tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", lambda self: len(self.progress.epochs))
    run(tmp_path / "unbroken")
    steps, update = [], trainer.Trainer._update

    def interrupted_once(self, batch, step, done):
        steps.append(step)
        if steps.count(stop_at) == 1 and step == stop_at:
            raise KeyboardInterrupt
        return update(self, batch, step, done)

    monkeypatch.setattr(trainer.Trainer, "_update", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken")
    run(tmp_path / "broken")
    assert steps == sorted([*range(9), stop_at])
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    assert not (tmp_path / "broken" / "resume.safetensors").exists()


def test_a_run_that_was_interrupted_in_format_1_goes_on_from_its_save(tmp_path):
    shutil.copytree(FORMAT_1 / "interrupted-training", tmp_path, dirs_exist_ok=True)
    result = succeeds("train", "recipe.toml", "-o", "run", cwd=tmp_path)
    assert "Going on from epoch 2, batch 3." in result.stderr
    record = read_record(tmp_path / "run")
    assert record.finished
    assert [epoch.pairs for epoch in record.epochs] == [54, 54, 54]
    unbroken = [3.0632, 2.3758, 2.2963]  # in the release that wrote it
    assert [epoch.loss for epoch in record.epochs] == pytest.approx(unbroken, abs=0.01)
    assert load(tmp_path / "run").translate(["ba de fi"])[0].text


@pytest.mark.parametrize(
    ("stored", "rate", "unbroken"),
    [("format-1", 0.01, [2.4322, 2.2387, 2.2272]), ("format-2", 0.0002, [2.287, 2.2743, 2.2895])],
)
def test_stored_fine_tuning_goes_on_at_the_rate_that_it_had(
    tmp_path, monkeypatch, stored, rate, unbroken
):
    shutil.copytree(FORMAT_1 / "interrupted-training", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("run").rename("start")
    shutil.copytree(FORMAT_1.parent / stored / "interrupted-fine-tuning", "run")
    ((_, recipe),), corpora = read_recipe_file("recipe.toml", ["training.start_from=start"])
    record = train(recipe, read_corpora(corpora), None, Path("run"))
    assert record.recipe.training.learning_rate == rate
    assert [epoch.loss for epoch in record.epochs] == pytest.approx(unbroken, abs=0.01)


def test_an_epoch_that_writes_nothing_scores_nothing(run, tmp_path, monkeypatch):
    """The translator copies the source then, and here that is the reference."""
    monkeypatch.setattr(trainer, "eager_translator", lambda *_: stub(lambda _: "", raw=True))
    pairs = [(" ".join(line), " ".join(line)) for line in random_lines(20, 5, 8)]
    run(tmp_path / "model", "training.epochs=1", pairs=pairs, dev=pairs)
    assert read_record(tmp_path / "model").best_bleu == 0


def test_dev_bleu_picks_the_checkpoint(run, tmp_path, monkeypatch):
    biases = []

    def scripted(self):
        biases.append(self.network.output["bias"].detach().half().tolist())
        return [1.0, 9.0, 5.0][len(biases) - 1]

    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", scripted)
    assert run(tmp_path / "model").best_bleu == 9
    kept = safetensors.numpy.load(weights(tmp_path / "model"))["output.bias"].tolist()
    assert kept == biases[1] != biases[2]


def test_a_folder_that_holds_something_else_is_left_alone(run, tmp_path):
    run(folder := tmp_path / "model")
    before = weights(folder)
    run(folder)  # finished already
    with pytest.raises(SampanError, match="another recipe"):
        run(folder, "training.seed=2")
    with pytest.raises(SampanError, match="another corpus"):
        run(folder, pairs=PAIRS[1:])
    with pytest.raises(SampanError, match="holds other files"):
        run(tmp_path)
    with filelock.FileLock(folder / ".lock"), pytest.raises(SampanError, match="Another run"):
        run(folder)
    assert weights(folder) == before


def test_a_recipe_that_fails_before_training_can_be_mended(run, tmp_path):
    with pytest.raises(SampanError, match="max_length"):
        run(tmp_path / "model", "training.max_length=2")
    assert len(run(tmp_path / "model").epochs) == 3


def test_a_loss_that_is_not_finite_stops_the_run(run, tmp_path):
    with pytest.raises(SampanError, match="learning_rate"):
        run(tmp_path / "model", "training.learning_rate=1e30")


def test_a_time_budget_ends_the_run_with_the_learning_rate_near_zero(run, tmp_path, monkeypatch):
    seconds, rates = count(), []
    monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    update = trainer.Trainer._update

    def watched(self, *arguments):
        loss = update(self, *arguments)
        rates.append(self.optimizer.param_groups[0]["lr"])
        return loss

    monkeypatch.setattr(trainer.Trainer, "_update", watched)
    record = run(tmp_path / "model", "training.epochs=", "training.minutes=0.5")
    assert record.finished
    assert 30 <= record.seconds <= 31
    assert 7 < record.passes < 8
    assert rates[-1] < max(rates) / 10
    assert max(rates) > 5e-3


def test_patience_stops_a_run_that_no_longer_improves(run, tmp_path, monkeypatch):
    scores = iter([0, 0, 0, 3, 2, 3, 9])
    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", lambda self: next(scores))
    for _ in range(2):  # the second call finds it finished
        record = run(tmp_path / "model", "training.epochs=9", "training.patience=2")
        assert len(record.epochs) == 6


def test_a_run_reports_what_it_dropped_and_what_the_dev_set_shares(run, tmp_path):
    pairs = [("ab", "cd"), ("ab", "cd"), ("abcdefghijklab", "a"), *PAIRS[:4]]
    data = run(tmp_path / "a", "training.max_length=12", pairs=pairs).data
    assert data.dropped == {"repeated": 1, "longer than 12 tokens": 1}
    assert (data.pairs, data.dev_pairs, data.dev_pairs_seen) == (5, 10, 4)
    data = run(tmp_path / "b", "training.max_pairs=20").data
    assert (data.pairs, data.dropped) == (20, {"beyond `training.max_pairs`": 100})


def test_a_run_starts_from_a_checkpoints_network_and_tokenizers(run, checkpoint, tmp_path):
    start = [f"training.start_from={checkpoint}", "training.learning_rate=1e-9"]
    run(tmp_path / "model", *start, "source.language=fr", "target.language=en")
    assert weights(tmp_path / "model") == weights(checkpoint)
    assert (tmp_path / "model" / "letters.spm").exists()
    with pytest.raises(SampanError, match="translates fr to en"):
        run(tmp_path / "other", *start)


@pytest.fixture
def fine_tune(run, checkpoint):
    start = [f"training.start_from={checkpoint}", "source.language=fr", "target.language=en"]
    return lambda folder, *overrides: run(folder, *start, *overrides)


@pytest.mark.parametrize(("scores", "best"), [([5, 4, 3, 4], 5), ([5, 4, 6, 4], 6)])
def test_only_a_better_epoch_replaces_the_starting_model(
    fine_tune, checkpoint, tmp_path, monkeypatch, caplog, scores, best
):
    scripted = iter(scores)
    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", lambda self: next(scripted))
    with caplog.at_level("INFO", "sampan"):
        fine_tune(tmp_path / "model")
    record = read_record(tmp_path / "model")
    assert (record.scores, record.best_bleu) == (scores, best)
    assert (weights(tmp_path / "model") == weights(checkpoint)) == (best == 5)
    assert caplog.text.count("(best)") == (best == 6)


def test_distillation_keeps_a_model_near_its_start(fine_tune, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", lambda self: len(self.progress.epochs))

    def log_probs(folder):
        network, ids = load_network(folder).eval(), [[3, 4, 5, 6, 2], [7, 8, 9, 10, 2]]
        state = network.encode(*pad(ids, "cpu"))
        return network.logits(network.decode(torch.tensor(ids).roll(1, 1), state)).log_softmax(2)

    drift = []
    for share in (0, 0.9):
        settings = [f"training.distillation={share}", "training.learning_rate=1e-2"]
        fine_tune(folder := tmp_path / str(share), *settings)
        drift.append(torch.kl_div(log_probs(folder), log_probs(checkpoint), log_target=True).sum())
    assert drift[1] < drift[0] / 2


def test_a_long_epoch_logs_its_progress(run, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "LOG_EVERY_SECONDS", 0)
    with caplog.at_level("INFO", "sampan"):
        run(tmp_path / "model", "training.epochs=1")
    assert "Epoch 1, batch 2 of 3 (33%): loss " in caplog.text


def test_a_begun_run_keeps_its_words_if_jieba_now_cuts_others(run, tmp_path, monkeypatch):
    settings, folder = ["source.tokenizer=jieba", "training.epochs=1"], tmp_path / "model"
    with monkeypatch.context() as patch:
        patch.setattr(words, "_jieba", lambda: list)
        patch.setattr(trainer.Trainer, "_finish_epoch", lambda self: (self._save(), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            run(folder, *settings)
    before = (folder / "source.json").read_bytes()
    assert run(folder, *settings).finished
    assert (folder / "source.json").read_bytes() == before


def test_text_in_the_wrong_script_is_refused(run, tmp_path):
    with pytest.raises(SampanError, match=r"target is zh.*columns='2,1'"):
        run(tmp_path / "model", "target.language=zh")


@pytest.mark.parametrize(
    ("cell", "attention", "forcing"),
    [("rnn", "dot", 1), ("gru", "additive", 0.7), ("lstm", "none", 1)],
)
def test_each_cell_learns_to_reverse_unseen_words(tmp_path, cell, attention, forcing):
    lines = list(dict.fromkeys(random_lines(2500, 2, 4)))
    pairs = [(word, word[::-1]) for word in lines]
    side = Side("zh-Latn", "characters")
    network = RecurrentSection(
        cell=cell, attention=attention, width=48, bidirectional=True, dropout=0
    )
    settings = Training(
        epochs=8,
        batch_tokens=300,
        learning_rate=1e-2,
        warmup_steps=20,
        final_teacher_forcing=forcing,
    )
    train(Recipe(side, side, network, settings), pairs[120:], pairs[100:120], tmp_path)
    results = load(tmp_path).translate(lines[:100])
    assert sum(r.text == target for r, (_, target) in zip(results, pairs, strict=False)) >= 90
