import numpy as np
import pytest

from sampan.infer import SearchOptions
from sampan.infer.engine.backend import Prediction
from sampan.infer.engine.search import Framing, beam_search

STEPS = 20


class FreeModel:
    """Answers from a table, so that only the search takes time."""

    vocabulary_size = 1000

    def __init__(self, rows):
        chance = np.random.default_rng(0)
        self.log_probs = -np.sort(chance.exponential(size=(rows, 5))).astype(np.float32)
        self.ids = chance.integers(2, self.vocabulary_size, size=(rows, 5))

    def encode(self, sources, beam_size):
        return self

    def step(self, rows, k):
        return Prediction(self.log_probs[: len(rows.tokens)], self.ids[: len(rows.tokens)])


@pytest.mark.parametrize("prune", [True, False], ids=["pruned", "unpruned"])
@pytest.mark.parametrize("sentences", [1, 64, 1024])
def test_search_bookkeeping(benchmark, sentences, prune):
    arguments = [[2]] * sentences, [STEPS] * sentences, Framing(0, 1), SearchOptions(prune=prune)
    found = benchmark(beam_search, FreeModel(4 * sentences), *arguments)
    assert [len(best.tokens) for best in found] == [STEPS] * sentences


def test_tokenising(benchmark, codec, lines):
    assert all(benchmark(lambda: [codec.encode(line) for line in lines]))
