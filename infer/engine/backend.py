"""All that the search knows of a network: encode a batch, then step through it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Attention = NDArray[np.uint8]  # weights over a source's tokens, in parts of `FULL_ATTENTION`

FULL_ATTENTION = 255


class Rows(NamedTuple):
    """The live hypotheses of one step, ordered by sentence and then by rank."""

    tokens: Ints  # [rows] the newest token of each
    parents: Ints  # [rows] its row in the step before; at the first step, its sentence
    sentences: Ints  # [rows] its sentence in the batch
    ranks: Ints  # [rows] 0, 1, ... within the sentence
    position: int

    @classmethod
    def single(cls, tokens: Ints, position: int) -> "Rows":
        """One row for each sentence of a batch."""
        everyone = np.arange(len(tokens))
        return cls(tokens, everyone, everyone, 0 * everyone, position)


class Prediction(NamedTuple):
    """What the network says of each row's next token."""

    log_probs: Floats  # [rows, candidates]
    ids: Ints  # [rows, candidates]
    attention: Attention | None = None  # [rows, source]: what that token translates, if it knows


class Decoder(Protocol):
    """The state of one batch."""

    def step(self, rows: Rows, k: int) -> Prediction:
        """Take a step. Each row's candidates are its k best tokens, best first."""

    def force(self, rows: Rows, tokens: Ints) -> Prediction:
        """Take a step. Each row has one candidate, which is given: [rows]."""


class Backend(Protocol):
    """A network. Several threads may each decode a batch of their own on it."""

    @property
    def vocabulary_size(self) -> int:
        """The number of target tokens."""

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> Decoder:
        """Run the encoder. No sentence will have more than `beam_size` rows in a step."""

    def release_memory(self) -> None:
        """Give back the memory that earlier batches left unused."""
