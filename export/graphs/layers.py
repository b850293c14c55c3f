"""The Transformer's layers, shared by the encoder graph and the step graph."""

from collections.abc import Callable

import numpy as np

from sampan.export.description import PositionTable, Sinusoids, Transformer
from sampan.export.graphs.arithmetic import Affine, Norm, Pending
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.precisions import ARITHMETIC
from sampan.export.model import Model
from sampan.infer.options import Precision

KeysValues = tuple[Value, Value]  # each [sentences, heads, length, head width]


class Layers:
    """Adds layers to a graph. Hidden states are packed: [rows, width]."""

    def __init__(self, model: Model, file: WeightFile, precision: Precision) -> None:
        assert isinstance(model.network, Transformer)
        self.network, self.weights = model.network, model.weights
        self.max_positions = model.text.max_positions
        self.graph = Graph()
        self.tokens = self.graph.input("tokens", ["rows"])
        self.grid = Grid(self.graph, self.network.heads, self.network.head_width)
        self.arithmetic = ARITHMETIC[precision](self.graph, file, self.tokens)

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

    def self_attention(
        self, x: Value, block: str, mask: Value, remember: Callable[[Value, Value], KeysValues]
    ) -> Value:
        """`remember` takes this call's keys and values, and returns all that may be seen."""
        queries, keys, values = self.project(self._enter(x, block), block, "query", "key", "value")
        return self._attend(x, block, queries, remember(keys, values), mask)

    def cross_attention(self, x: Value, block: str, mask: Value, memory: KeysValues) -> Value:
        (queries,) = self.project(self._enter(x, block), block, "query")
        return self._attend(x, block, queries, memory, mask)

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
        return self._leave(x, block, linear(hidden, self._affine(f"{block}.down")))

    def end_stack(self, x: Value, stack: str, scale: float = 1.0) -> Pending:
        """What the linear layers after a stack read."""
        if self.network.ends_with_norm:
            return self.arithmetic.norm_for_linear(x, self._norm(stack, scale))
        return Pending(x if scale == 1 else self.graph("Mul", x, scale))

    def project(self, x: Pending, block: str, *parts: str) -> list[Value]:
        """Apply several projections as one product, and lay each out in the grid.

        Only queries get their bias: softmax cancels the keys', and `_attend` adds the values'.
        """
        weight = np.concatenate([self.weights[f"{block}.{part}.weight"] for part in parts])
        bias, inner = None, len(weight) // len(parts)
        if parts[0] == "query":
            scale = self.network.head_width**-0.5 if self.network.scaled_attention else 1.0
            weight[:inner] *= scale
            if (own := self.weights.get(f"{block}.query.bias")) is not None:
                bias = np.pad(own * np.float32(scale), (0, len(weight) - inner))
        return self.grid.spread(self.arithmetic.linear(x, Affine(weight, bias)), len(parts))

    def _attend(self, x: Value, block: str, queries: Value, seen: KeysValues, mask: Value) -> Value:
        g, (keys, values), output = self.graph, seen, self._affine(f"{block}.output")
        if output.bias is not None:  # attention weights sum to 1, so the values' bias passes on
            passed_on = output.weight @ self.weights[f"{block}.value.bias"]
            output = output._replace(bias=output.bias + passed_on)
        scores = g("MatMul", queries, g("Transpose", keys, perm=[0, 1, 3, 2]))
        context = g("MatMul", g("Softmax", g("Add", scores, mask)), values)
        branch = self.arithmetic.linear(Pending(self.grid.pack(context)), output)
        return self._leave(x, block, branch)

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
