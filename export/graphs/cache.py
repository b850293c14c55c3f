"""The self-attention caches, and `state.onnx`, which keeps all state compact."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto

from sampan.export.graphs.builder import Graph, Value
from sampan.export.graphs.grid import MASKED, Grid
from sampan.export.graphs.state import State

_ANCESTORS = "ancestors"


class Cache(Protocol):
    """How a step keeps keys and values, and lets each hypothesis see its own."""

    grid: Grid  # of self-attention
    mask: Value  # adds to [sentences, heads, columns, slots]

    def __init__(self, grid: Grid, dtype: type[np.floating]) -> None: ...

    @staticmethod
    def start(graph: Graph, pool_shape: Value, dtype: type[np.floating]) -> list[State]:
        """Add the cache's own states to the encoder's outputs."""

    def append(self, state: State, cells: Value) -> Value:
        """Add [sentences, heads, columns, width] to the pool, and return all of it."""


def start_pools(graph: Graph, pools: Sequence[State], pool_shape: Value) -> None:
    """Add the empty pools to the encoder's outputs. They are zeroed: a masked NaN still spreads."""
    for state in pools:
        _, heads, _, width = state.shape
        zeros = np.zeros((1, int(heads), 1, int(width)), state.dtype)
        state.start(graph, graph("Expand", zeros, pool_shape))


class PlainCache:
    """A pool for each hypothesis, which a step copies, since a `Loop` cannot write in place."""

    def __init__(self, grid: Grid, dtype: type[np.floating]) -> None:
        self.graph = g = grid.graph
        self._parents = g.input("parents", ["rows"])
        rows = g("Reshape", grid.rows, [-1])  # the grid has no empty cell
        alone = g("Unsqueeze", rows, [1]), rows, g("Mul", rows, 0), g("Identity", 1)
        self.grid = Grid(g, grid.heads, grid.head_width, *alone)
        self.mask = g("Identity", dtype(0))

    @staticmethod
    def start(graph: Graph, pool_shape: Value, dtype: type[np.floating]) -> list[State]:
        return []

    def append(self, state: State, cells: Value) -> Value:
        g = self.graph
        updated = g("Concat", g("Gather", state.read(g), self._parents), cells, axis=2)
        state.update(g, updated)
        return updated


class AppendOnlyCache:
    """A pool of slots for each sentence. A step writes into the next free ones, in place.

    `ancestors` masks the slots that are not a hypothesis's own past, so reordering the beam moves
    only that mask.
    """

    def __init__(self, grid: Grid, dtype: type[np.floating]) -> None:
        self.graph = g = grid.graph
        self.grid = grid
        self._fill = g.input("fill", ["sentences"])
        state, hidden_or_seen = _ancestors(dtype), np.array([MASKED, 0], dtype)
        inherited = g("Gather", state.read(g), g.input("parents", ["rows"]))
        newest = g("OneHot", g.input("own_slots", ["rows"]), g.input("slots", []), hidden_or_seen)
        ancestors = g("Max", inherited, newest)
        state.update(g, ancestors)

        cells = g("Gather", ancestors, grid.rows)
        self.mask = g("Unsqueeze", cells, [1])  # [sentences, 1, columns, slots]
        # Tells the host how large the pools must stay. It asks only before a compaction.
        counted = g("Gather", ancestors, g.input("counted_grid", ["counted", "columns"]))
        counts = g("ReduceSum", _slots_in_use(g, counted, dtype), [1], keepdims=0)
        g.output("slots_in_use", counts, ["counted"])

    @staticmethod
    def start(graph: Graph, pool_shape: Value, dtype: type[np.floating]) -> list[State]:
        state = _ancestors(dtype)
        state.start(graph, graph("Flatten", graph("Expand", dtype(MASKED), pool_shape)))
        return [state]

    def append(self, state: State, cells: Value) -> Value:
        updated = self.graph("TensorScatter", state.read(self.graph), cells, self._fill, axis=2)
        state.update(self.graph, updated)
        return updated


def build_state_graph(states: Sequence[State]) -> Graph:
    """`state.onnx`. It leaves recurrent state alone, since each step gathers its parents'."""
    g = Graph()
    kept = g.input("kept", ["kept"])
    for state in states:
        if state.kind == "sentence":
            state.update(g, g("Gather", state.read(g), kept))
    if pools := [state for state in states if state.kind == "append_only"]:
        ancestors = next(state for state in states if state.name == _ANCESTORS)
        _compact_pools(g, ancestors, pools, kept)
    return g


def _compact_pools(g: Graph, ancestors: State, pools: Sequence[State], kept: Value) -> None:
    """Keep the slots in use, in order, and add free ones."""
    grid = g.input("grid", ["kept", "columns"])  # of the last step
    places = g.input("places", ["hypotheses"])  # of the last step's rows, among the kept
    old_slots = g.input("old_slots", [])
    pads = g.input("pads", [4])  # 0, 0, 0, free slots

    masks = ancestors.read(g)
    in_use = _slots_in_use(g, g("Gather", masks, grid), ancestors.dtype)
    _, order = g.node("TopK", [in_use, g.input("kept_slots", [1])], 2)  # [kept, kept slots]
    moved = g("GatherElements", masks, g("Gather", order, places), axis=1)
    ancestors.update(g, g("Pad", moved, pads, np.array(MASKED, ancestors.dtype)))

    # A free slot may hold anything finite, so it copies slot 0. CUDA pads only floats.
    padded = g("Pad", g("Cast", order, to=TensorProto.FLOAT), pads)
    slots = g("Unsqueeze", g("Cast", padded, to=TensorProto.INT64), [1])
    indices: dict[int, Value] = {}
    for state in pools:
        heads, width = int(state.shape[1]), int(state.shape[3])
        if heads not in indices:
            first_heads = g("Unsqueeze", g("Mul", kept, heads), [1, 2])
            lines = g("Add", first_heads, np.arange(heads)[:, None])
            indices[heads] = g("Add", g("Mul", lines, old_slots), slots)
        state.update(g, g("Gather", g("Reshape", state.read(g), [-1, width]), indices[heads]))


def _ancestors(dtype: DTypeLike) -> State:
    return State(_ANCESTORS, "hypothesis", ["hypotheses", "slots"], dtype)


def _slots_in_use(g: Graph, cell_masks: Value, dtype: DTypeLike) -> Value:
    """1.0 where a slot has a descendant, else 0.0: [sentences, slots]."""
    visible = g("Greater", g("ReduceMax", cell_masks, [1], keepdims=0), np.array(MASKED / 2, dtype))
    return g("Cast", visible, to=TensorProto.FLOAT)
