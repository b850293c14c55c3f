"""The Transformer's layers, shared by the encoder graph and the step graph."""

from collections.abc import Callable

import numpy as np

from sampan.export.description import Sinusoids
from sampan.export.graphs.arithmetic import Affine, Float32, Pending
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.int8 import Int8
from sampan.export.model import Model
from sampan.infer.options import Precision

KeysValues = tuple[Value, Value]  # each [sentences, heads, length, head width]

_ARITHMETIC: dict[Precision, type[Float32]] = {"fp32": Float32, "int8": Int8}


class Layers:
    """Adds layers to a graph. Hidden states are packed: [rows, width]."""

    def __init__(self, model: Model, file: WeightFile, precision: Precision) -> None:
        self.network, self.weights = model.network, model.weights
        self.max_positions = model.text.max_positions
        self.graph = Graph()
        self.tokens = self.graph.input("tokens", ["rows"])
        self.grid = Grid(self.graph, self.network.heads, self.network.head_width)
        self.arithmetic = _ARITHMETIC[precision](self.graph, file, self.network, self.tokens)

    def table(self, name: str) -> Affine:
        return Affine(self.weights.as_stored(name), key=self.weights.stored_names[name])

    def embed(self, stack: str, positions: Value) -> Value:
        g, network = self.graph, self.network
        x = self.arithmetic.embed(self.table(f"{stack}.embedding.weight"), self.tokens)
        if network.embedding_scale != 1:
            x = g("Mul", x, network.embedding_scale)
        if isinstance(scheme := network.positions, Sinusoids):
            table = self.arithmetic.file.write_once(
                "sinusoids", lambda: [scheme.table(self.max_positions, network.width)]
            )
            x = g("Add", x, g("Gather", g.weight(table), positions))
        return x

    def self_attention(
        self, x: Value, block: str, mask: Value, remember: Callable[[Value, Value], KeysValues]
    ) -> Value:
        """`remember` takes this call's keys and values, and returns all that may be seen."""
        queries, keys, values = self.project(self.enter(x, block), block, "query", "key", "value")
        return self._attend(x, block, queries, remember(keys, values), mask)

    def cross_attention(self, x: Value, block: str, mask: Value, memory: KeysValues) -> Value:
        (queries,) = self.project(self.enter(x, block), block, "query")
        return self._attend(x, block, queries, memory, mask)

    def feed_forward(self, x: Value, block: str) -> Value:
        linear = self.arithmetic.linear
        normed, up = self.enter(x, block), self._affine(f"{block}.up")
        if self.network.gated:
            gate = self._activate(linear(normed, self._affine(f"{block}.gate")))
            hidden = Pending(self.graph("Mul", gate, linear(normed, up)))
        elif self.network.activation == "relu":
            hidden = self.arithmetic.linear_relu(normed, up)
        else:
            hidden = Pending(self._activate(linear(normed, up)))
        return self._leave(x, block, linear(hidden, self._affine(f"{block}.down")))

    def enter(self, x: Value, owner: str, scale: float = 1.0) -> Pending:
        """What the linear layers of a block, or after a stack, read: x, normed if pre-norm."""
        if self.network.norm_place == "post":
            return Pending(x if scale == 1 else self.graph("Mul", x, scale))
        gain, shift = self.weights[f"{owner}.norm.weight"], self.weights.get(f"{owner}.norm.bias")
        shift = None if shift is None else shift * scale
        return self.arithmetic.norm_for_linear(x, gain * scale, shift)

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

    def _leave(self, x: Value, block: str, branch: Value) -> Value:
        x = self.graph("Add", x, branch)
        if self.network.norm_place == "pre":
            return x
        gain, shift = self.weights[f"{block}.norm.weight"], self.weights.get(f"{block}.norm.bias")
        return self.arithmetic.norm(x, gain, shift)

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
        return Affine(self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))
