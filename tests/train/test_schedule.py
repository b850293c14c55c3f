import pytest
import torch

from sampan.train import trainer
from sampan.train.networks import load_network, pad
from sampan.train.recipe import Training
from sampan.train.trainer import mix_in_guesses
from tests.support.checkpoints import random_checkpoint, random_recurrent


@pytest.mark.parametrize(("warmup", "peak"), [(10, 10), (0, 0), (500, 50)])
def test_the_learning_rate_rises_for_at_most_half_the_run_and_falls(warmup, peak):
    settings = Training(learning_rate=1, warmup_steps=warmup)
    rates = [trainer.learning_rate(settings, step, step / 100) for step in range(100)]
    assert rates[: peak + 1] == sorted(rates[: peak + 1])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
    assert (rates[peak], rates[-1]) == pytest.approx((1, 1 / (100 - peak)))


def test_the_nearer_limit_counts():
    both = Training(epochs=10, minutes=2)
    assert [trainer.share_done(both, *at) for at in [(1, 60), (8, 60), (1, 500)]] == [0.5, 0.8, 1]
    assert trainer.share_done(Training(minutes=2), 99, 30) == 0.25


def test_teacher_forcing_is_fixed_or_moves_evenly():
    assert trainer.teacher_forcing(Training(teacher_forcing=0.5), 0.9) == 0.5
    assert trainer.teacher_forcing(Training(final_teacher_forcing=0.6), 0.25) == 0.9


@pytest.mark.parametrize("make", [random_checkpoint, random_recurrent])
def test_without_the_teacher_the_decoder_reads_its_own_greedy_output(tmp_path, make):
    network = load_network(make(tmp_path)).eval()
    state = network.encode(*pad([[3, 4, 5, 2], [6, 2]], torch.device("cpu")))
    truth = torch.randint(3, 12, (2, 7))
    assert mix_in_guesses(network, state, truth, 1.0).equal(truth)
    guesses = mix_in_guesses(network, state, truth, 0.0)
    assert guesses[:, 1:].equal(network.logits(network.decode(guesses, state)).argmax(2)[:, :-1])
