"""A tensor that the encoder starts, and that the runtime carries from step to step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sampan.export.graphs.builder import Graph, Shape, Value
from sampan.infer.engine.graphs import NEXT, StateKind


class State(NamedTuple):
    """A state's name, kind, shape and type."""

    name: str
    kind: StateKind
    shape: Shape
    dtype: DTypeLike = np.float32

    def read(self, graph: Graph) -> Value:
        """Declare it as an input."""
        return graph.input(self.name, self.shape, self.dtype)

    def start(self, graph: Graph, value: Value) -> None:
        """Give its first value, as an output of the encoder."""
        graph.output(self.name, value, self.shape, self.dtype)

    def update(self, graph: Graph, value: Value) -> None:
        """Give its next value, as an output."""
        shape = [f"next_{size}" if isinstance(size, str) else size for size in self.shape]
        graph.output(NEXT + self.name, value, shape, self.dtype)


def pool(name: str, heads: int, width: int, dtype: DTypeLike = np.float32) -> State:
    """A state with slots that steps append to."""
    return State(name, "append_only", ["sentences", heads, "slots", width], dtype)
