"""Between packed rows, which linear layers see, and the grid that attention sees."""

import numpy as np

from sampan.export.graphs.builder import Graph, Value

MASKED = -30000.0  # added to a hidden key's score; twice this still fits fp16


class Grid:
    """Each row has a cell in [sentences, columns]: a token's position, or a hypothesis's rank."""

    def __init__(self, graph: Graph, heads: int, head_width: int) -> None:
        self.graph, self.heads, self.head_width = graph, heads, head_width
        self.rows = graph.input("grid", ["sentences", "columns"])  # -1 in an empty cell
        self.places = graph.input("places", ["rows"])
        self.columns = graph.input("columns", ["rows"])
        self.width = graph.input("width", [])

        self._cell_indices: dict[tuple[int, int], Value] = {}
        first_heads = graph("Unsqueeze", graph("Mul", self.places, heads), [1])
        lines = graph("Mul", graph("Add", first_heads, np.arange(heads)), self.width)
        self._row_indices = graph("Add", lines, graph("Unsqueeze", self.columns, [1]))

    def spread(self, packed: Value, parts: int) -> list[Value]:
        """[rows, parts x heads x head width] to parts of [sentences, heads, columns, head width].

        One Gather each splits, pads and transposes.
        """
        vectors = self.graph("Reshape", packed, [-1, self.head_width])
        return [self.graph("Gather", vectors, self._indices(part, parts)) for part in range(parts)]

    def pack(self, cells: Value) -> Value:
        """[sentences, heads, columns, head width] to [rows, heads x head width]."""
        vectors = self.graph("Reshape", cells, [-1, self.head_width])
        return self.graph("Flatten", self.graph("Gather", vectors, self._row_indices))

    def _indices(self, part: int, parts: int) -> Value:
        g = self.graph
        if (part, parts) not in self._cell_indices:
            firsts = g("Unsqueeze", g("Mul", self.rows, parts * self.heads), [1])
            offsets = part * self.heads + np.arange(self.heads)[:, None]
            self._cell_indices[part, parts] = g("Add", firsts, offsets)
        return self._cell_indices[part, parts]


def empty_cells(graph: Graph, grid: Value) -> Value:
    """A mask that hides the empty cells: [sentences, columns]."""
    return graph("Where", graph("Less", grid, 0), MASKED, 0.0)
