"""The Transformer's layers, shared by the encoder graph and the step graph."""

from collections.abc import Sequence

import numpy as np

from sampan.export.description import PositionTable, Sinusoids, Transformer
from sampan.export.graphs.arithmetic import Affine, LinearInput, Norm, Residual
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.cache import Cache
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.precisions import choose_arithmetic, choose_attention
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine.backend import Floats
from sampan.infer.options import Precision


class Layers:
    """The layers of one Transformer, which add themselves to a graph."""

    def __init__(
        self, graph: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
    ) -> None:
        assert isinstance(model.network, Transformer)
        self.graph, self.model, self.network, self.weights = (
            graph,
            model,
            model.network,
            model.weights,
        )
        self.tokens = graph.input("tokens", ["rows"])
        self.arithmetic = choose_arithmetic(precision, self.network)(graph, file, self.tokens)
        self.grid = Grid.from_inputs(graph, self.network.heads, self.network.head_width)
        self._encoder_attention, self.attention = (
            kind(self.arithmetic, self.grid) for kind in choose_attention(precision, cache)
        )

    def embed(self, stack: str, positions: Value) -> Residual:
        """The tokens' embeddings, with their positions."""
        g, network, arithmetic = self.graph, self.network, self.arithmetic
        words = Affine.table(self.model, f"{stack}.embedding")
        x = arithmetic.embed(words, self.tokens, network.embedding_scale)
        if isinstance(scheme := network.positions, Sinusoids):
            values = scheme.table(self.model.text.max_positions, network.width)
            table = arithmetic.file.write_once(
                "sinusoids", [values.astype(arithmetic.residual_type)]
            )
            x = g("Add", x, g("Gather", g.weight(table), positions))
        elif isinstance(scheme, PositionTable):
            learnt = Affine.table(self.model, f"{stack}.positions")
            x = g("Add", x, arithmetic.embed(learnt, positions))
        if network.embedding_norm:
            x = arithmetic.norm(Residual(x), self._norm(f"{stack}.embedding"))[1]
        return Residual(self.attention.from_rows(x))

    def encoder_attention(self, residual: Residual, block: str, mask: Value) -> Residual:
        """The encoder's self-attention block."""
        attention, (x, normed) = self._encoder_attention, self._enter(residual, block)
        layer = self._projection(block, "query", "key", "value")
        queries, *new = attention.project(normed, layer, self.grid, 3)
        context = attention.attend(queries, attention.to_memory(*new), mask, self.grid)
        return self._leave_attention(x, block, context)

    def memory(self, encoded: LinearInput, block: str) -> list[Value]:
        """The keys and values that a cross-attention block will read."""
        layer = self._projection(block, "key", "value")
        return self.attention.to_memory(*self.attention.project(encoded, layer, self.grid, 2))

    def cached_attention(
        self, residual: Residual, block: str, mask: Value, cache: Cache, pools: Sequence[State]
    ) -> Residual:
        """The decoder's self-attention block."""
        attention, (x, normed) = self.attention, self._enter(residual, block)
        layer = self._projection(block, "query", "key", "value")
        queries, *new = attention.project(normed, layer, cache.grid, 3)
        seen = attention.from_pools(list(map(cache.append, pools, attention.to_pools(*new))))
        return self._leave_attention(x, block, attention.attend(queries, seen, mask, cache.grid))

    def cross_attention(
        self, residual: Residual, block: str, mask: Value, memory: list[Value]
    ) -> Residual:
        """The decoder's attention to the source."""
        attention, (x, normed) = self.attention, self._enter(residual, block)
        (queries,) = attention.project(normed, self._projection(block, "query"), self.grid, 1)
        return self._leave_attention(x, block, attention.attend(queries, memory, mask, self.grid))

    def feed_forward(self, residual: Residual, block: str) -> Residual:
        """A feed-forward block, which always works on packed rows."""
        arithmetic, activation = self.arithmetic, self.network.activation
        x, normed = self._enter(residual, block)
        rows, up = self.packed(normed), self._affine(f"{block}.up")
        if self.network.gated:
            hidden = arithmetic.gated(rows, self._affine(f"{block}.gate"), up, activation)
        else:
            hidden = arithmetic.activated(rows, up, activation)
        branch, bias = arithmetic.branch(hidden, self._affine(f"{block}.down"))
        return self._leave(Residual(x, self.attention.from_rows(branch), bias), block)

    def end_stack(self, residual: Residual, stack: str, scale: float = 1.0) -> LinearInput:
        """What the linear layers after a stack read."""
        if self.network.ends_with_norm:
            return self.arithmetic.norm_for_linear(residual, self._norm(stack, scale))[1]
        x, factor = self.arithmetic.total(residual), self.arithmetic.residual_type(scale)
        return LinearInput(x if scale == 1 else self.graph("Mul", x, factor))

    def packed(self, x: LinearInput) -> LinearInput:
        """Hidden states without the grid's empty cells."""
        return x._replace(value=self.attention.to_rows(x.value))

    def _projection(self, block: str, *parts: str) -> Affine:
        """Several projections as one, with keys and values brought to one size in every channel.

        Only queries get their bias: softmax cancels the keys', and the values' passes on.
        """
        scale = self.network.head_width**-0.5 if self.network.scaled_attention else 1.0
        keys, values = self._sizes(block, "key"), self._sizes(block, "value")
        factors = {"query": keys * np.float32(scale), "key": 1 / keys, "value": 1 / values}
        weight = np.concatenate(
            [self.weights[f"{block}.{part}.weight"] * factors[part][:, None] for part in parts]
        )
        bias = self.weights.get(f"{block}.query.bias") if parts[0] == "query" else None
        if bias is None:
            return Affine(weight)
        return Affine(weight, np.pad(bias * factors["query"], (0, len(weight) - len(bias))))

    def _leave_attention(self, x: Value, block: str, context: Value) -> Residual:
        output = self._affine(f"{block}.output")
        if output.bias is not None:  # attention weights sum to 1
            passed_on = output.weight @ self.weights[f"{block}.value.bias"]
            output = output._replace(bias=output.bias + passed_on)
        output = output._replace(weight=output.weight * self._sizes(block, "value"))
        return self._leave(
            Residual(x, *self.arithmetic.branch(LinearInput(context), output)), block
        )

    def _sizes(self, block: str, part: str) -> Floats:
        """The relative size of each output, as a power of two: floats divide by it exactly."""
        norms = np.linalg.norm(self.weights[f"{block}.{part}.weight"], axis=1) + 1e-20
        sizes: Floats = np.exp2(np.log2(norms / norms.mean()).round().clip(-4, 4))
        return sizes

    def _enter(self, residual: Residual, block: str) -> tuple[Value, LinearInput]:
        """The residual stream, and the input of the block's branch."""
        if self.network.norm_place == "post":
            return residual.stream, LinearInput(residual.stream)
        return self.arithmetic.norm_for_linear(residual, self._norm(block))

    def _leave(self, residual: Residual, block: str) -> Residual:
        if self.network.norm_place == "pre":
            return residual
        return Residual(self.arithmetic.norm(residual, self._norm(block))[1])

    def _norm(self, owner: str, scale: float = 1.0) -> Norm:
        gain, shift = self.weights[f"{owner}.norm.weight"], self.weights.get(f"{owner}.norm.bias")
        shift = None if shift is None else shift * scale
        return Norm(gain * scale, shift, self.network.norm_epsilon)

    def _affine(self, name: str) -> Affine:
        return Affine.named(self.weights, name)
