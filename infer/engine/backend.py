"""All that the search knows of a network: encode a batch, then step through it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float32]


class Rows(NamedTuple):
    """The live hypotheses of one step, ordered by sentence and then by rank."""

    tokens: Ints  # [rows] the newest token of each
    parents: Ints  # [rows] its row in the step before; at the first step, its sentence
    sentences: Ints  # [rows] its sentence in the batch
    ranks: Ints  # [rows] 0, 1, ... within the sentence
    position: int


class Decoder(Protocol):
    """The state of one batch."""

    def step(self, rows: Rows, k: int) -> tuple[Floats, Ints]:
        """Return each row's k best log-probabilities and their tokens, best first: [rows, k]."""


class Backend(Protocol):
    """A network. Several threads may each decode a batch of their own on it."""

    @property
    def vocabulary_size(self) -> int:
        """The number of target tokens."""

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> Decoder:
        """Run the encoder. No sentence will have more than `beam_size` rows in a step."""

    def release_memory(self) -> None:
        """Give back the memory that earlier batches left unused."""
