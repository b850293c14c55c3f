"""Between packed rows, which linear layers see, and the grid that attention sees."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sampan.export.graphs.builder import Graph, Value

MASKED = -30000.0  # added to a hidden key's score; twice this still fits fp16


@dataclass
class Grid:
    """The cell of each row in [sentences, columns]: a token's position, or a hypothesis's rank."""

    graph: Graph
    heads: int
    head_width: int
    rows: Value  # [sentences, columns]; an empty cell has -1, or in a step another row
    places: Value  # [rows]
    columns: Value  # [rows]
    width: Value  # the number of columns
    _cell_indices: dict[tuple[int, int, int], Value] = field(default_factory=dict)

    @classmethod
    def from_inputs(cls, graph: Graph, heads: int, head_width: int) -> Self:
        """The grid that the runtime feeds."""
        rows = graph.input("grid", ["sentences", "columns"])
        places, columns = graph.input("places", ["rows"]), graph.input("columns", ["rows"])
        return cls(graph, heads, head_width, rows, places, columns, graph.input("width", []))

    def with_rows(self, name: str, columns: str) -> Self:
        """A grid to `spread` into, with more empty cells. The runtime feeds it under this name."""
        rows = self.graph.input(name, ["sentences", columns])
        return replace(self, rows=rows, _cell_indices={})

    def spread(self, packed: Value, parts: int) -> list[Value]:
        """[rows, parts x heads x head width] to parts of [sentences, heads, columns, head width].

        One Gather each splits, pads and transposes.
        """
        return self._spread(packed, parts, self.heads, self.head_width)

    def spread_scalars(self, packed: Value, parts: int) -> list[Value]:
        """[rows, parts] to parts of [sentences, 1, columns, 1]."""
        return self._spread(packed, parts, 1, 1)

    def pack(self, cells: Value) -> Value:
        """[sentences, heads, columns, head width] to [rows, heads x head width]."""
        vectors = self.graph("Reshape", cells, [-1, self.head_width])
        return self.graph("Flatten", self.graph("Gather", vectors, self._row_indices))

    def _spread(self, packed: Value, parts: int, heads: int, width: int) -> list[Value]:
        g = self.graph
        vectors = g("Reshape", packed, [-1, width])
        return [g("Gather", vectors, self._indices(part, parts, heads)) for part in range(parts)]

    def _indices(self, part: int, parts: int, heads: int) -> Value:
        g = self.graph
        if (part, parts, heads) not in self._cell_indices:
            firsts = g("Unsqueeze", g("Mul", self.rows, parts * heads), [1])
            offsets = part * heads + np.arange(heads)[:, None]
            self._cell_indices[part, parts, heads] = g("Add", firsts, offsets)
        return self._cell_indices[part, parts, heads]

    @cached_property
    def _row_indices(self) -> Value:
        g = self.graph
        first_heads = g("Unsqueeze", g("Mul", self.places, self.heads), [1])
        lines = g("Mul", g("Add", first_heads, np.arange(self.heads)), self.width)
        return g("Add", lines, g("Unsqueeze", self.columns, [1]))


def padding_mask(graph: Graph, grid: Value, dtype: type[np.floating]) -> Value:
    """A mask that hides the empty cells of the encoder's grid: [sentences, columns]."""
    return graph("Where", graph("Less", grid, 0), dtype(MASKED), dtype(0))
