"""Attention's two products, in floats or on u8 keys and values."""

from typing import NamedTuple

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, Pending
from sampan.export.graphs.builder import Shape, Value
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.int8 import MIDDLE, Int8
from sampan.export.graphs.state import State, pool

_WHOLE_ROW = 1 << 20  # a block of QuantizeLinear that is longer than any row


class Heads(NamedTuple):
    """Queries, keys or values."""

    cells: Value  # [sentences, heads, length, head width]
    scales: Value | None = None  # [sentences, 1, length, 1], for integer cells


class Attention:
    """Keys and values travel as a list of tensors, which `pools` and `memory` describe."""

    def __init__(self, arithmetic: Float32, heads: int, width: int) -> None:
        self.arithmetic, self.graph = arithmetic, arithmetic.graph
        self.heads, self.width = heads, width

    def pools(self, layer: int) -> list[State]:
        """What self-attention keeps of earlier steps."""
        dtype = self.arithmetic.product_type
        return [pool(f"{p}_{layer}", self.heads, self.width, dtype) for p in ("keys", "values")]

    def memory(self, layer: int) -> list[State]:
        """What cross-attention keeps of the source."""
        shape: Shape = ["sentences", self.heads, "source", self.width]
        dtype = self.arithmetic.product_type
        return [State(f"memory_{p}_{layer}", "sentence", shape, dtype) for p in ("keys", "values")]

    def project(self, x: Pending, layer: Affine, grid: Grid, parts: int) -> list[Heads]:
        packed = self.arithmetic.operand(self.arithmetic.linear(x, layer))
        return [Heads(cells) for cells in grid.spread(packed, parts)]

    def kept(self, keys: Heads, values: Heads) -> list[Value]:
        """The tensors to append to the pools."""
        return [keys.cells, values.cells]

    def readable(self, kept: list[Value]) -> list[Value]:
        """Turn the pools' layout into the memory's, which `attend` reads."""
        return kept

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        """Return [rows, heads x head width]."""
        g, arithmetic, (keys, values) = self.graph, self.arithmetic, seen
        scores = g("MatMul", queries.cells, g("Transpose", keys, perm=[0, 1, 3, 2]))
        weights = g("Softmax", g("Add", scores, arithmetic.operand(mask)))
        return arithmetic.result(grid.pack(g("MatMul", weights, values)))


class Int8Attention(Attention):
    """A step's attention waits on memory, so a quarter of the bytes is three times as fast.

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
        turned: Shape = ["sentences", self.heads, self.width, "source"]
        return [keys._replace(shape=turned), values, *scales]

    def project(self, x: Pending, layer: Affine, grid: Grid, parts: int) -> list[Heads]:
        integers, scales = self.arithmetic.linear_in_integers(x, layer, parts)
        return list(map(Heads, grid.spread(integers, parts), grid.spread_scalars(scales, parts)))

    def kept(self, keys: Heads, values: Heads) -> list[Value]:
        assert keys.scales
        assert values.scales
        return [keys.cells, values.cells, keys.scales, values.scales]

    def readable(self, kept: list[Value]) -> list[Value]:
        # Turning a pool at each step costs no more than appending to one that is stored turned.
        g, (keys, values, *scales) = self.graph, kept
        rows = [g("Reshape", column, [0, 1, 1, -1]) for column in scales]
        return [g("Transpose", keys, perm=[0, 1, 3, 2]), values, *rows]

    def attend(self, queries: Heads, seen: list[Value], mask: Value, grid: Grid) -> Value:
        g, (keys, values, key_scales, value_scales) = self.graph, seen
        assert queries.scales
        scores = self._product(queries.cells, keys, 1.0, MIDDLE)
        scores = g("Mul", scores, g("Mul", queries.scales, key_scales))
        weights = g("Mul", g("Softmax", g("Add", scores, mask)), value_scales)
        scales = g("Div", g("ReduceMax", weights, [3]), 255.0)
        integers = g("QuantizeLinear", weights, scales, axis=3, block_size=_WHOLE_ROW)
        return grid.pack(self._product(integers, values, scales, np.uint8(0)))

    def _product(self, left: Value, right: Value, scales: Value | float, zero: np.uint8) -> Value:
        return self.graph(
            "MatMulIntegerToFloat", left, right, scales, 1.0, zero, MIDDLE, domain="com.microsoft"
        )
