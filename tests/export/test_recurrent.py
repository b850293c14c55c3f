from itertools import product

import numpy as np
import pytest
import torch

from sampan.infer import SearchOptions
from sampan.infer.engine.search import beam_search
from sampan.models import load
from sampan.train.eager import load_eager
from sampan.train.networks import pad
from tests.support.backends import SideBySide, forced_log_probs
from tests.support.checkpoints import random_lines, random_recurrent

COMBINATIONS = product(["rnn", "gru", "lstm"], [False, True], ["none", "dot", "additive"], [1, 2])


@pytest.fixture(scope="module", params=COMBINATIONS, ids=lambda values: "-".join(map(str, values)))
def model(request, tmp_path_factory):
    settings = dict(
        zip(["cell", "bidirectional", "attention", "layers"], request.param, strict=True)
    )
    if settings["layers"] == 2:
        settings |= {"tied_output": False, "embedding": 10}
    return random_recurrent(tmp_path_factory.mktemp("recurrent"), **settings)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("int8", 0.15)])
def test_onnx_follows_pytorch_through_a_search_of_mixed_lengths(model, precision, tolerance):
    eager = load_eager(model)
    both = SideBySide(eager.backend, load(model, precision=precision).backend)
    sources = [eager.codec.encode(line)[0] for line in random_lines(7, 1, 12)]
    endless = eager.codec.framing._replace(end=-1)  # so sentences leave one by one, at their caps
    caps = [len(source) for source in sources]
    beam_search(both, sources, caps, endless, SearchOptions(beam_size=3))
    assert len(both.errors) == max(caps)
    # A random plain RNN is chaotic: it blows rounding errors up, step by step.
    assert max(both.errors if precision == "fp32" else both.errors[:2]) < tolerance


def test_a_padded_batch_equals_single_sentences(model):
    sources = [[8, 2], [3, 4, 5, 6, 7, 9, 2], [9, 3, 2]]
    targets = np.random.default_rng(0).integers(3, 12, size=(3, 6)).tolist()
    eager = load_eager(model).backend
    for backend in (eager, *(load(model, precision=p).backend for p in ("fp32", "int8"))):
        alone = [forced_log_probs(backend, [s], [t]) for s, t in zip(sources, targets, strict=True)]
        together = forced_log_probs(backend, sources, targets)
        np.testing.assert_allclose(together[..., 2:], np.vstack(alone)[..., 2:], atol=1e-4)

    network = eager.network  # and training's pass over whole targets equals those steps
    hidden = network.decode(torch.tensor(targets), network.encode(*pad(sources, eager.device)))
    whole = network.logits(hidden)[..., 2:].log_softmax(2).detach()
    np.testing.assert_allclose(forced_log_probs(eager, sources, targets)[..., 2:], whole, atol=1e-4)
