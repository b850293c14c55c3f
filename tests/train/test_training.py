import filelock
import pytest
import safetensors.numpy

from sampan.infer import SampanError
from sampan.train import trainer
from sampan.train.recipe import read_recipe
from sampan.train.run import train
from tests.support.checkpoints import random_lines
from tests.support.command import succeeds

RECIPE = """
source = { language = "xx", tokenizer = "characters" }
target = { language = "zh", tokenizer = "characters" }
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
PAIRS = [(line, line) for line in random_lines(120, 4, 8)]


@pytest.fixture
def recipe_file(tmp_path):
    (tmp_path / "copy.toml").write_text(RECIPE)
    return tmp_path / "copy.toml"


@pytest.fixture
def run(recipe_file):
    def start(folder, *overrides, pairs=PAIRS):
        recipe = read_recipe(str(recipe_file), ["training.epochs=3", *overrides])
        return train(recipe, pairs, PAIRS[:10], folder)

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


@pytest.mark.parametrize("stop_at", [0, 3, 4])  # before any save, after an epoch, within one
def test_an_interrupted_run_ends_like_an_unbroken_one(run, tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(trainer.Trainer, "_dev_bleu", lambda self: len(self.progress.epochs))
    run(tmp_path / "unbroken")
    steps, update = [], trainer.Trainer._update

    def interrupted_once(self, batch, step, total):
        steps.append(step)
        if steps.count(stop_at) == 1 and step == stop_at:
            raise KeyboardInterrupt
        return update(self, batch, step, total)

    monkeypatch.setattr(trainer.Trainer, "_update", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken")
    run(tmp_path / "broken")
    assert steps == sorted([*range(9), stop_at])
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    assert not (tmp_path / "broken" / "resume.safetensors").exists()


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


def test_the_learning_rate_warms_up_and_decays():
    shares = [trainer.schedule(step, 10, 100) for step in range(100)]
    assert shares[:11] == sorted(shares[:11])
    assert shares[10:] == sorted(shares[10:], reverse=True)
    assert (shares[0], shares[10], shares[-1]) == pytest.approx((1 / 11, 1, 1 / 90))
