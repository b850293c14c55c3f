"""The Transformer's layers, shared by the encoder graph and the step graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sampan.export.description import PositionTable, Sinusoids, Transformer
from sampan.export.graphs.arithmetic import Affine, LinearInput, Norm, Residual
from sampan.export.graphs.attention import Heads
from sampan.export.graphs.builder import WATCHED_NORM, Graph, Value, WeightFile
from sampan.export.graphs.cache import Cache
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.precisions import choose_arithmetic, choose_attention
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine.backend import Floats
from sampan.infer.options import Precision


class Stream(NamedTuple):
    """What passes between blocks: a sum, and the owner of any norm that is still to be applied."""

    residual: Residual
    owner: str | None = None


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
        kinds = choose_attention(precision, cache, self.network.heads)
        self.source_attention, self.attention = (kind(self.arithmetic, self.grid) for kind in kinds)

    def embed(self, stack: str, positions: Value) -> Stream:
        """The tokens' embeddings, with their positions."""
        g, network, arithmetic = self.graph, self.network, self.arithmetic
        x = self._token_vectors(stack, positions)
        if isinstance(scheme := network.positions, Sinusoids):
            values = scheme.table(self.model.text.max_positions, network.width)
            table = arithmetic.file.write_once(
                "sinusoids", [values.astype(arithmetic.residual_type)]
            )
            x = g("Add", x, g("Gather", g.weight(table), positions))
        elif isinstance(scheme, PositionTable):
            learnt = Affine.table(self.model, f"{stack}.positions")
            x = g("Add", x, arithmetic.embed(learnt, positions))
        owner = f"{stack}.embedding" if network.embedding_norm else None
        if owner and network.norm_place == "pre":
            x, owner = arithmetic.norm(Residual(x), self._norm(owner, Residual(x)))[1], None
        return Stream(Residual(self.attention.from_rows(x)), owner)

    def encoder_attention(self, stream: Stream, block: str, mask: Value) -> Stream:
        """The encoder's self-attention block."""
        attention, (x, normed) = self.source_attention, self._enter(stream, block)
        layer = self._projection(block, "query", "key", "value")
        queries, *new = attention.project(normed, layer, self.grid, 3)
        context = attention.attend(queries, attention.to_memory(*new), mask, self.grid)
        return self._leave_attention(x, block, context)

    def memory(self, encoded: LinearInput, block: str, grid: Grid) -> list[Value]:
        """The keys and values that a cross-attention block will read."""
        layer = self._projection(block, "key", "value")
        return self.attention.to_memory(*self.attention.project(encoded, layer, grid, 2))

    def cached_attention(
        self, stream: Stream, block: str, mask: Value, cache: Cache, pools: Sequence[State]
    ) -> Stream:
        """The decoder's self-attention block."""
        attention, (x, normed) = self.attention, self._enter(stream, block)
        layer = self._projection(block, "query", "key", "value")
        queries, *new = attention.project(normed, layer, cache.grid, 3)
        seen = attention.from_pools(list(map(cache.append, pools, attention.to_pools(*new))))
        return self._leave_attention(x, block, attention.attend(queries, seen, mask, cache.grid))

    def ssru(self, stream: Stream, block: str, previous: Value) -> tuple[Stream, Value]:
        """The decoder's SSRU block, and its new cell. Cells have the layout of hidden states."""
        g, arithmetic = self.graph, self.arithmetic
        x, normed = self._enter(stream, block)
        new = arithmetic.linear(normed, self._affine(f"{block}.input"))
        forget = g("Sigmoid", arithmetic.linear(normed, self._affine(f"{block}.forget")))
        cell = g("Add", new, g("Mul", forget, g("Sub", previous, new)))
        branch = g.cast(g("Relu", cell), arithmetic.activation_type, arithmetic.residual_type)
        return self._leave(x, branch, None, block), cell

    def cross_attention(
        self, stream: Stream, block: str, mask: Value, memory: list[Value]
    ) -> tuple[Stream, Heads]:
        """The decoder's attention to the source, and its queries."""
        attention, (x, normed) = self.attention, self._enter(stream, block)
        (queries,) = attention.project(normed, self._projection(block, "query"), self.grid, 1)
        context = attention.attend(queries, memory, mask, self.grid)
        return self._leave_attention(x, block, context), queries

    def feed_forward(self, stream: Stream, block: str) -> Stream:
        """A feed-forward block, which always works on packed rows."""
        arithmetic, activation = self.arithmetic, self.network.activation
        x, normed = self._enter(stream, block)
        rows, up = self.packed(normed), self._affine(f"{block}.up")
        if self.network.gated:
            hidden = arithmetic.gated(rows, self._affine(f"{block}.gate"), up, activation)
        else:
            hidden = arithmetic.activated(rows, up, activation)
        branch, bias = arithmetic.branch(hidden, self._affine(f"{block}.down"))
        return self._leave(x, self.attention.from_rows(branch), bias, block)

    def end_stack(self, stream: Stream, stack: str, scale: float = 1.0) -> LinearInput:
        """What the linear layers after a stack read."""
        residual, owner = stream
        if self.network.ends_with_norm:
            if owner:  # the last block's norm comes first
                residual, _ = self.arithmetic.post_norm(residual, self._norm(owner, residual))
            owner = stack
        if owner:
            return self.arithmetic.norm_for_linear(residual, self._norm(owner, residual, scale))[1]
        x, factor = self.arithmetic.total(residual), self.arithmetic.residual_type(scale)
        return LinearInput(x if scale == 1 else self.graph("Mul", x, factor))

    def packed(self, x: LinearInput) -> LinearInput:
        """Hidden states without the grid's empty cells."""
        return x._replace(value=self.attention.to_rows(x.value))

    def _token_vectors(self, stack: str, positions: Value) -> Value:
        g, network, arithmetic = self.graph, self.network, self.arithmetic
        words = Affine.table(self.model, f"{stack}.embedding")
        if stack == "encoder" or not network.zero_start:
            return arithmetic.embed(words, self.tokens, network.embedding_scale)
        scales = np.full(self.model.text.max_positions, network.embedding_scale)
        scales[0] = 0
        scale = g("Gather", scales.astype(arithmetic.residual_type), positions)
        return g("Mul", arithmetic.embed(words, self.tokens), scale)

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

    def _leave_attention(self, x: Residual, block: str, context: Value) -> Stream:
        output = self._affine(f"{block}.output")
        if output.bias is not None:  # attention weights sum to 1
            passed_on = output.weight @ self.weights[f"{block}.value.bias"]
            output = output._replace(bias=output.bias + passed_on)
        output = output._replace(weight=output.weight * self._sizes(block, "value"))
        return self._leave(x, *self.arithmetic.branch(LinearInput(context), output), block)

    def _sizes(self, block: str, part: str) -> Floats:
        """The relative size of each output, as a power of two: floats divide by it exactly."""
        norms = np.linalg.norm(self.weights[f"{block}.{part}.weight"], axis=1) + 1e-20
        sizes: Floats = np.exp2(np.log2(norms / norms.mean()).round().clip(-4, 4))
        return sizes

    def _enter(self, stream: Stream, block: str) -> tuple[Residual, LinearInput]:
        """The residual stream, and the input of the block's branch."""
        residual, owner = stream
        if self.network.norm_place == "pre":
            x, normed = self.arithmetic.norm_for_linear(residual, self._norm(block, residual))
            return Residual(x), normed
        if owner:
            return self.arithmetic.post_norm(residual, self._norm(owner, residual))
        return residual, LinearInput(residual.stream)

    def _leave(self, x: Residual, branch: Value, bias: Floats | None, block: str) -> Stream:
        if x.bias is not None:
            bias = x.bias if bias is None else x.bias + bias
        owner = block if self.network.norm_place == "post" else None
        return Stream(Residual(x.stream, branch, bias), owner)

    def _norm(self, owner: str, of: Residual, scale: float = 1.0) -> Norm:
        """A norm's weights and calibration. The graph notes its input, for calibration to watch."""
        self.graph.watched[WATCHED_NORM + owner] = self.arithmetic.total(of)
        gain, shift = self.weights[f"{owner}.norm.weight"], self.weights.get(f"{owner}.norm.bias")
        shift = None if shift is None else shift * scale
        return Norm(gain * scale, shift, self.network.norm_epsilon, self.model.channels.get(owner))

    def _affine(self, name: str) -> Affine:
        return Affine.named(self.weights, name)
