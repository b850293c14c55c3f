"""Ways to look inside a back end."""

import numpy as np

from sampan.infer.engine.backend import Prediction, Rows


def by_token(log_probs, ids, attention=None):
    """Undo the ranking of a step that was asked for every token."""
    return np.take_along_axis(log_probs, ids.argsort(axis=1), axis=1)


def forced_log_probs(backend, sources, targets):
    """Step through targets of one length: [sentences, length, vocabulary]."""
    decoder, everyone = backend.encode(sources, 1), np.arange(len(sources))
    steps = [
        decoder.step(
            Rows(tokens, everyone, everyone, 0 * everyone, position), backend.vocabulary_size
        )
        for position, tokens in enumerate(np.array(targets).T)
    ]
    return np.stack([by_token(*step) for step in steps], axis=1)


class SideBySide:
    """Lets the oracle lead a search, and records how far the other back end strays."""

    def __init__(self, oracle, other):
        self.backends = oracle, other
        self.vocabulary_size = oracle.vocabulary_size
        self.errors = []

    def encode(self, sources, beam_size):
        self.decoders = [backend.encode(sources, beam_size) for backend in self.backends]
        return self

    def step(self, rows, k):
        expected, found = (decoder.step(rows, self.vocabulary_size) for decoder in self.decoders)
        allowed = by_token(*expected) > -1000
        assert (allowed == (by_token(*found) > -1000)).all()
        self.errors.append(np.abs(by_token(*expected) - by_token(*found))[allowed].max())
        return Prediction(expected.log_probs[:, :k], expected.ids[:, :k])
