import numpy as np
import pytest
import torch

from sampan.train.dropout import Dropout
from sampan.train.eager import load_eager
from sampan.train.networks import pad
from tests.support.backends import forced_log_probs
from tests.support.checkpoints import LIKE_FIREFOX, random_checkpoint


@pytest.mark.parametrize("variant", [{"norm": "pre"}, {"norm": "post"}, LIKE_FIREFOX], ids=str)
def test_cached_steps_on_a_padded_batch_equal_teacher_forcing_alone(tmp_path, variant):
    backend = load_eager(random_checkpoint(tmp_path, **variant)).backend
    sources = [[3, 4, 5, 6, 7, 2], [8, 2], [9, 3, 2]]
    targets = np.random.default_rng(0).integers(3, 12, size=(3, 9)).tolist()
    stepped = forced_log_probs(backend, sources, targets)

    network = backend.network
    for source, target, found in zip(sources, targets, stepped, strict=True):
        state = network.encode(*pad([source], backend.device))
        logits = network.logits(network.decode(torch.tensor([target]), state))[0].detach()
        np.testing.assert_allclose(found[:, 2:], logits[:, 2:].log_softmax(1), atol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, ones = Dropout(0.15), torch.ones(333, 1001)
    dropped = dropout(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.15, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
    assert dropout.eval()(ones).equal(ones)
