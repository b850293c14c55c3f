"""The Transformer's layers, shared by the encoder graph and the step graph."""

from collections.abc import Sequence

import numpy as np

from sampan.export.description import PositionTable, Sinusoids, Transformer
from sampan.export.graphs.arithmetic import Affine, Norm, Pending
from sampan.export.graphs.attention import Attention
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.cache import Cache
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.precisions import ARITHMETIC, DECODER_ATTENTION
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine.backend import Floats
from sampan.infer.options import Precision


class Layers:
    """Adds layers to a graph. Hidden states are packed: [rows, width]."""

    def __init__(self, graph: Graph, model: Model, file: WeightFile, precision: Precision) -> None:
        assert isinstance(model.network, Transformer)
        self.graph, self.network, self.weights = graph, model.network, model.weights
        self.max_positions = model.text.max_positions
        self.tokens = graph.input("tokens", ["rows"])
        self.arithmetic = ARITHMETIC[precision](graph, file, self.tokens)
        heads = self.network.heads, self.network.head_width
        self.grid = Grid.from_inputs(graph, *heads)
        self.decoder_attention = DECODER_ATTENTION[precision](self.arithmetic, *heads)

    def embed(self, stack: str, positions: Value) -> Value:
        g, network = self.graph, self.network
        words = Affine.table(self.weights, f"{stack}.embedding.weight")
        x = self.arithmetic.embed(words, self.tokens, network.embedding_scale)
        if isinstance(scheme := network.positions, Sinusoids):
            table = self.arithmetic.file.write_once(
                "sinusoids", lambda: [scheme.table(self.max_positions, network.width)]
            )
            x = g("Add", x, g("Gather", g.weight(table), positions))
        elif isinstance(scheme, PositionTable):
            learnt = Affine.table(self.weights, f"{stack}.positions.weight")
            x = g("Add", x, self.arithmetic.embed(learnt, positions))
        return x

    def encoder_attention(self, x: Value, block: str, mask: Value) -> Value:
        """In floats at every precision, since it reads its keys only once."""
        attention = Attention(self.arithmetic, self.network.heads, self.network.head_width)
        layer = self._projection(block, "query", "key", "value")
        queries, *new = attention.project(self._enter(x, block), layer, self.grid, 3)
        context = attention.attend(queries, attention.kept(*new), mask, self.grid)
        return self._leave_attention(x, block, context)

    def memory(self, encoded: Pending, block: str) -> list[Value]:
        attention, layer = self.decoder_attention, self._projection(block, "key", "value")
        return attention.readable(attention.kept(*attention.project(encoded, layer, self.grid, 2)))

    def cached_attention(
        self, x: Value, block: str, mask: Value, cache: Cache, pools: Sequence[State]
    ) -> Value:
        attention, layer = self.decoder_attention, self._projection(block, "query", "key", "value")
        queries, *new = attention.project(self._enter(x, block), layer, cache.grid, 3)
        seen = attention.readable(list(map(cache.append, pools, attention.kept(*new))))
        return self._leave_attention(x, block, attention.attend(queries, seen, mask, cache.grid))

    def cross_attention(self, x: Value, block: str, mask: Value, memory: list[Value]) -> Value:
        attention, layer = self.decoder_attention, self._projection(block, "query")
        (queries,) = attention.project(self._enter(x, block), layer, self.grid, 1)
        return self._leave_attention(x, block, attention.attend(queries, memory, mask, self.grid))

    def feed_forward(self, x: Value, block: str) -> Value:
        linear = self.arithmetic.linear
        normed, up = self._enter(x, block), self._affine(f"{block}.up")
        if self.network.gated:
            gate = self._activate(linear(normed, self._affine(f"{block}.gate")))
            hidden = Pending(self.graph("Mul", gate, linear(normed, up)))
        elif self.network.activation == "relu":
            hidden = self.arithmetic.linear_relu(normed, up)
        else:
            hidden = Pending(self._activate(linear(normed, up)))
        return self._leave(x, block, linear(hidden, self._branch_end(f"{block}.down")))

    def end_stack(self, x: Value, stack: str, scale: float = 1.0) -> Pending:
        """What the linear layers after a stack read."""
        if self.network.ends_with_norm:
            return self.arithmetic.norm_for_linear(x, self._norm(stack, scale))
        return Pending(x if scale == 1 else self.graph("Mul", x, scale))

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

    def _leave_attention(self, x: Value, block: str, context: Value) -> Value:
        output = self._branch_end(f"{block}.output")
        if output.bias is not None:  # attention weights sum to 1
            passed_on = output.weight @ self.weights[f"{block}.value.bias"]
            output = output._replace(bias=output.bias + passed_on)
        output = output._replace(weight=output.weight * self._sizes(block, "value"))
        return self._leave(x, block, self.arithmetic.linear(Pending(context), output))

    def _sizes(self, block: str, part: str) -> Floats:
        """The relative size of each output, as a power of two: floats divide by it exactly."""
        norms = np.linalg.norm(self.weights[f"{block}.{part}.weight"], axis=1) + 1e-20
        sizes: Floats = np.exp2(np.log2(norms / norms.mean()).round().clip(-4, 4))
        return sizes

    def _branch_end(self, name: str) -> Affine:
        """T5 was trained in bfloat16, and its residual grows past fp16's range."""
        return self._affine(name)._replace(overflows=self.network.norm_kind == "rms")

    def _enter(self, x: Value, block: str) -> Pending:
        if self.network.norm_place == "post":
            return Pending(x)
        return self.arithmetic.norm_for_linear(x, self._norm(block))

    def _leave(self, x: Value, block: str, branch: Value) -> Value:
        x = self.graph("Add", x, branch)
        return x if self.network.norm_place == "pre" else self.arithmetic.norm(x, self._norm(block))

    def _norm(self, owner: str, scale: float = 1.0) -> Norm:
        gain, shift = self.weights[f"{owner}.norm.weight"], self.weights.get(f"{owner}.norm.bias")
        shift = None if shift is None else shift * scale
        return Norm(gain * scale, shift, self.network.norm_epsilon)

    def _activate(self, x: Value) -> Value:
        match self.network.activation:
            case "relu":
                return self.graph("Relu", x)
            case "gelu":
                return self.graph("Gelu", x)
            case "gelu_tanh":
                return self.graph("Gelu", x, approximate="tanh")
            case "silu":  # Swish has no CUDA kernel
                return self.graph("Mul", x, self.graph("Sigmoid", x))

    def _affine(self, name: str) -> Affine:
        return Affine.named(self.weights, name)
