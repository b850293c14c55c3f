"""The three graphs of an exported network, and what the engine must know to run them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sampan.infer.options import Precision

ENCODER, DECODER, STATE = "encoder.onnx", "decoder.onnx", "state.onnx"
WEIGHTS = "weights.bin"
NEXT = "next_"  # before a state's name, the output that replaces it

# Two facts of fp16 graphs, which a batch's memory depends on.
MOST_FOLDED_HEADS = 8  # a step with no more has a mask for each pair of heads
LOGITS_BLOCK = 256  # the output layer is padded to a multiple of this

StateKind = Literal["sentence", "hypothesis", "append_only"]


class Widths(NamedTuple):
    """The sizes of a network's largest activations."""

    hidden: int  # of the widest layer, for each token
    heads: int  # scores for each pair of tokens in self-attention
    scorer: int  # activations for each pair of a hypothesis and a source token


class TensorType(NamedTuple):
    """The shape and type of a graph's input or output. A size that varies has a name."""

    shape: Sequence[int | str]
    dtype: np.dtype[Any]

    def sized(self, sizes: Mapping[str, int]) -> list[int]:
        """The shape, given the named sizes."""
        return [sizes[size] if isinstance(size, str) else size for size in self.shape]

    def elements(self, sizes: Mapping[str, int]) -> int:
        """The number of elements, given the named sizes."""
        return math.prod(self.sized(sizes))


class GraphSpec(NamedTuple):
    """The part of a bundle's manifest that describes its graphs."""

    precision: Precision
    source_vocabulary_size: int
    vocabulary_size: int
    max_positions: int
    states: dict[str, StateKind]
    alignment: int  # of source widths and slots, which suits the kernels of attention
    widths: Widths

    def aligned(self, size: int) -> int:
        """A number of slots or source columns, rounded up to suit the graphs."""
        return -(-size // self.alignment) * self.alignment

    def compaction_gap(self, position: int, beam_size: int) -> int:
        """The steps from a compaction to the next.

        Attention pays for free slots and a compaction for full ones, so the gap grows with these.
        It ignores the batch, so that a sentence's slots do not depend on its neighbours.
        """
        if self.precision == "int8":  # fills one or two more blocks of 16 slots
            return max(2, min(16, 32 // beam_size), math.isqrt(position // beam_size))
        gap = max(2, math.isqrt(max(position, 4) * 4 // beam_size))
        return gap if self.alignment == 1 else 4 * gap  # on a GPU, gathering costs more
