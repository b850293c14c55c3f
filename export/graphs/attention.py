"""Attention in its forms: plain floats, one fused operator, and u8 keys and values."""

from typing import NamedTuple

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.graphs.builder import CONTRIB, Shape, Value
from sampan.export.graphs.grid import MASKED, Grid
from sampan.export.graphs.int8 import MIDDLE, Int8
from sampan.export.graphs.state import State, pool

_PARTS = ("keys", "values")
_WHOLE_ROW = 1 << 20  # a block of QuantizeLinear that is longer than any row


class Heads(NamedTuple):
    """Queries, keys or values."""

    cells: Value  # [sentences, heads, length, head width]
    scales: Value | None = None  # [sentences, 1, length, 1], for integer cells


class Attention:
    """Attention as two products and a softmax. Hidden states are packed rows.

    Keys and values travel as a list of tensors, which `pools` and `memory` describe.
    """

    def __init__(self, arithmetic: Float32, grid: Grid) -> None:
        self.arithmetic, self.graph, self.grid = arithmetic, arithmetic.graph, grid
        self.heads, self.width, self.dtype = grid.heads, grid.head_width, arithmetic.activation_type
        self.weights: dict[Heads, Value] = {}  # by their queries: [sentences, heads, columns, keys]

    def pools(self, layer: int) -> list[State]:
        """What self-attention keeps of earlier steps."""
        return [pool(f"{part}_{layer}", self.heads, self.width, self.dtype) for part in _PARTS]

    def memory(self, layer: int) -> list[State]:
        """What cross-attention keeps of the source."""
        shape: Shape = ["sentences", self.heads, "source", self.width]
        return [State(f"memory_{part}_{layer}", "sentence", shape, self.dtype) for part in _PARTS]

    def from_rows(self, packed: Value) -> Value:
        """[rows, width] in the layout of hidden states."""
        return packed

    def to_rows(self, hidden: Value) -> Value:
        """Hidden states as [rows, width]."""
        return hidden

    def source_mask(self, mask: Value) -> Value:
        """A mask of [sentences, 1, 1, source], as `attend` takes it."""
        return mask

    def slot_mask(self, mask: Value, bias: Value | None) -> Value:
        """The same of [sentences, 1, columns, slots], plus any [sentences, 1, slots, heads]."""
        g = self.graph
        return g("Add", mask, g("Transpose", bias, perm=[0, 3, 1, 2])) if bias else mask

    def project(self, x: LinearInput, layer: Affine, grid: Grid, parts: int) -> list[Heads]:
        """Queries, keys or values, from a layer that stacks this many of them."""
        return [Heads(cells) for cells in grid.spread(self.arithmetic.linear(x, layer), parts)]

    def to_pools(self, keys: Heads, values: Heads) -> list[Value]:
        """The tensors to append to the pools."""
        return [keys.cells, values.cells]

    def from_pools(self, pools: list[Value]) -> list[Value]:
        """The pools in the layout of the memory, which `attend` reads."""
        return pools

    def to_memory(self, keys: Heads, values: Heads) -> list[Value]:
        """The tensors of the memory."""
        return self.from_pools(self.to_pools(keys, values))

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        """softmax(Q K' + mask) V, as hidden states."""
        g, (keys, values) = self.graph, seen
        scores = g("MatMul", queries.cells, g("Transpose", keys, perm=[0, 1, 3, 2]))
        return grid.pack(g("MatMul", self._softmax(queries, scores, mask), values))

    def _softmax(self, queries: Heads, scores: Value, mask: Value) -> Value:
        self.weights[queries] = self.graph("Softmax", self.graph("Add", scores, mask))
        return self.weights[queries]


class FusedAttention(Attention):
    """ONNX's `Attention` operator, which is one pass on a GPU and slow on the CPU.

    It reads [sentences, length, heads x head width]. Hidden states stay in that layout, empty
    cells and all, which saves four of a layer's six gathers.
    """

    def pools(self, layer: int) -> list[State]:
        return [pool(f"{part}_{layer}", 1, self.heads * self.width, self.dtype) for part in _PARTS]

    def memory(self, layer: int) -> list[State]:
        shape: Shape = ["sentences", "source", self.heads * self.width]
        return [state._replace(shape=shape) for state in super().memory(layer)]

    def from_rows(self, packed: Value) -> Value:
        return self.graph("Gather", packed, self.grid.rows)

    def to_rows(self, hidden: Value) -> Value:
        g = self.graph
        return g("Gather", g("Flatten", hidden, axis=2), g.input("cells", ["rows"]))

    def source_mask(self, mask: Value) -> Value:
        # The operator does not broadcast a mask over queries.
        return self.graph("Expand", mask, self.graph.input("query_shape", [4]))

    def project(self, x: LinearInput, layer: Affine, grid: Grid, parts: int) -> list[Heads]:
        biases = [None] * parts if layer.bias is None else np.split(layer.bias, parts)
        return [
            Heads(self.arithmetic.linear(x, Affine(weight, bias if np.any(bias) else None)))
            for weight, bias in zip(np.split(layer.weight, parts), biases, strict=True)
        ]

    def to_pools(self, keys: Heads, values: Heads) -> list[Value]:
        return [self.graph("Unsqueeze", part.cells, [1]) for part in (keys, values)]

    def from_pools(self, pools: list[Value]) -> list[Value]:
        return [self.graph("Squeeze", part, [1]) for part in pools]

    def to_memory(self, keys: Heads, values: Heads) -> list[Value]:
        return [keys.cells, values.cells]

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        heads = {"q_num_heads": self.heads, "kv_num_heads": self.heads}
        return self.graph("Attention", queries.cells, *seen, mask, scale=1.0, **heads)


class FoldedAttention(FusedAttention):
    """Fused attention for a step, with the heads folded into the sequence.

    The kernel works on tiles of 64 queries by 64 keys, of which a beam fills only a few rows. So
    each pair of a position and a head becomes a position of one head, and the mask keeps a query
    to its own head's keys. No data moves.
    """

    def source_mask(self, mask: Value) -> Value:
        return self.slot_mask(super().source_mask(mask), None)

    def slot_mask(self, mask: Value, bias: Value | None) -> Value:
        g = self.graph
        mask = g("Unsqueeze", mask, [3, 5])  # [sentences, 1, columns, 1, keys, 1]
        if bias:
            mask = g("Add", mask, g("Unsqueeze", bias, [2, 3]))
        other_heads = (MASKED * (1 - np.eye(self.heads))).astype(self.dtype)
        mask = g("Add", mask, other_heads[:, None])  # [sentences, 1, columns, heads, keys, heads]
        # A Reshape can work out only one size, so keys and queries are folded in turn.
        mask = g("Reshape", mask, [0, 0, 0, 0, -1])
        return g("Squeeze", g("Reshape", mask, [0, 0, -1, 1, 0]), [3])

    def from_pools(self, pools: list[Value]) -> list[Value]:
        return pools  # folding drops their axis of one head

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        g, one_head = self.graph, {"q_num_heads": 1, "kv_num_heads": 1}
        folded = (g("Reshape", part, [0, -1, self.width]) for part in (queries.cells, *seen))
        context = g("Attention", *folded, mask, scale=1.0, **one_head)
        return g("Reshape", context, [0, -1, self.heads * self.width])


class Int8Attention(Attention):
    """Attention on u8 keys and values. A step's waits on memory, so this is three times as fast.

    A token's heads share one scale. Both sides of a product are u8, which no CPU saturates.
    """

    arithmetic: Int8

    def pools(self, layer: int) -> list[State]:
        cells = [state._replace(dtype=np.uint8) for state in super().pools(layer)]
        return [*cells, pool(f"key_scales_{layer}", 1, 1), pool(f"value_scales_{layer}", 1, 1)]

    def memory(self, layer: int) -> list[State]:
        keys, values = (state._replace(dtype=np.uint8) for state in super().memory(layer))
        scales = (
            State(f"memory_{part}_scales_{layer}", "sentence", ["sentences", 1, 1, "source"])
            for part in ("key", "value")
        )
        transposed: Shape = ["sentences", self.heads, self.width, "source"]
        return [keys._replace(shape=transposed), values, *scales]

    def project(self, x: LinearInput, layer: Affine, grid: Grid, parts: int) -> list[Heads]:
        integers, scales = self.arithmetic.linear_in_integers(x, layer, parts)
        return list(map(Heads, grid.spread(integers, parts), grid.spread_scalars(scales, parts)))

    def to_pools(self, keys: Heads, values: Heads) -> list[Value]:
        assert keys.scales
        assert values.scales
        return [keys.cells, values.cells, keys.scales, values.scales]

    def from_pools(self, pools: list[Value]) -> list[Value]:
        # Transposing a pool at each step costs no more than appending to a transposed one.
        g, (keys, values, *scales) = self.graph, pools
        rows = [g("Reshape", column, [0, 1, 1, -1]) for column in scales]
        return [g("Transpose", keys, perm=[0, 1, 3, 2]), values, *rows]

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        g, (keys, values, key_scales, value_scales) = self.graph, seen
        assert queries.scales
        scores = self._product(queries.cells, keys, 1.0, MIDDLE)
        scores = g("Mul", scores, g("Mul", queries.scales, key_scales))
        weights = g("Mul", self._softmax(queries, scores, mask), value_scales)
        scales = g("Div", g("ReduceMax", weights, [3]), 255.0)
        integers = g("QuantizeLinear", weights, scales, axis=3, block_size=_WHOLE_ROW)
        return grid.pack(self._product(integers, values, scales, np.uint8(0)))

    def _product(self, left: Value, right: Value, scales: Value | float, zero: np.uint8) -> Value:
        return self.graph(
            "MatMulIntegerToFloat", left, right, scales, 1.0, zero, MIDDLE, domain=CONTRIB
        )
