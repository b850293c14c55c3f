"""The step's output `attention`: the mean weights of the heads that align words.

It has a byte for each cell of the grid and each source token: [sentences, columns x source].
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sampan.export.graphs.attention import Attention, FusedAttention, Heads
from sampan.export.graphs.builder import Graph, Shape, Value
from sampan.export.graphs.state import State
from sampan.export.model import Head
from sampan.infer.engine.backend import FULL_ATTENTION


def add_attention_output(g: Graph, weights: Value, dtype: DTypeLike) -> None:
    """Declare the output, from weights that sum to 1 over the source."""
    scale = np.array(1 / FULL_ATTENTION, dtype)
    integers = g("QuantizeLinear", g("Flatten", weights), scale, np.uint8(0))
    g.output("attention", integers, ["sentences", "cells_by_source"], np.uint8)


class Aligner:
    """Takes the weights that cross-attention has worked out anyway."""

    def __init__(self, attention: Attention, heads: Sequence[Head]) -> None:
        self._attention, self._graph, self._count = attention, attention.graph, len(heads)
        self._by_layer: dict[int, list[int]] = defaultdict(list)
        for layer, head in sorted(heads):
            self._by_layer[layer].append(head)

    def start(self, memories: Sequence[list[Value]]) -> list[State]:
        """Add any states of its own to the encoder, given each layer's memory."""
        return []

    def add_output(self, queries: Sequence[Heads], source_mask: Value) -> None:
        """Add the output to the step, given each layer's queries."""
        g, dtype, means = self._graph, self._attention.dtype, []
        for layer, heads in self._by_layer.items():
            shares = np.zeros((1, self._attention.heads), dtype)
            shares[0, heads] = 1 / self._count
            weights = g("Reshape", self._attention.weights[queries[layer]], [0, 0, -1])
            means.append(g("MatMul", shares, weights))
        add_attention_output(g, g("Sum", *means), dtype)


class FusedAligner(Aligner):
    """Works the weights out again, as a fused operator keeps its own to itself.

    The chosen heads of all layers go side by side, so any number of layers takes seven kernels.
    """

    @property
    def _padded(self) -> int:
        """The number of heads, with repeats that have no share, to suit tensor cores."""
        return self._count + -self._count % self._attention.arithmetic.alignment

    def start(self, memories: Sequence[list[Value]]) -> list[State]:
        g, (keys, shares) = self._graph, self._states()
        chosen = self._chosen([memory[0] for memory in memories])
        keys.start(g, g("Transpose", chosen, perm=[0, 2, 3, 1]))
        # A row for each sentence: to broadcast one, cuBLAS is sent lists of pointers at each step.
        first_row = g("Mul", g.input("lengths", ["sentences"], np.int32), np.int32(0))
        row = np.zeros((1, 1, self._padded), self._attention.dtype)
        row[..., : self._count] = 1 / self._count
        shares.start(g, g("Gather", row, first_row))
        return [keys, shares]

    def add_output(self, queries: Sequence[Heads], source_mask: Value) -> None:
        g, (keys, shares) = self._graph, self._states()
        chosen = g("Transpose", self._chosen([part.cells for part in queries]), perm=[0, 2, 1, 3])
        weights = g("Softmax", g("Add", g("MatMul", chosen, keys.read(g)), source_mask))
        mean = g("MatMul", shares.read(g), g("Reshape", weights, [0, 0, -1]))
        add_attention_output(g, mean, self._attention.dtype)

    def _states(self) -> tuple[State, State]:
        attention = self._attention
        shape: Shape = ["sentences", self._padded, attention.width, "source"]
        return (
            State("alignment_keys", "sentence", shape, attention.dtype),
            State("alignment_shares", "sentence", ["sentences", 1, self._padded], attention.dtype),
        )

    def _chosen(self, of_each_layer: Sequence[Value]) -> Value:
        """Of [sentences, length, heads x head width]: [sentences, length, chosen, head width]."""
        g, attention = self._graph, self._attention
        joined = g("Concat", *(of_each_layer[layer] for layer in self._by_layer), axis=2)
        indices = [
            place * attention.heads + head
            for place, heads in enumerate(self._by_layer.values())
            for head in heads
        ]
        by_head = g("Reshape", joined, [0, 0, -1, attention.width])
        return g("Gather", by_head, np.resize(indices, self._padded), axis=2)


def choose_aligner(attention: Attention, heads: Sequence[Head]) -> Aligner:
    """The aligner that suits a decoder's attention."""
    return (FusedAligner if isinstance(attention, FusedAttention) else Aligner)(attention, heads)
