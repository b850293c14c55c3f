"""Arithmetic: the embeddings, norms and linear layers, which differ between precisions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sampan.export.description import Activation
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.model import Channels, Model, Weights
from sampan.export.tensors import Array, checked, chunks
from sampan.infer.engine.backend import Floats, Ints
from sampan.infer.engine.search import BANNED


class Affine(NamedTuple):
    """A linear layer, or an embedding table."""

    weight: Array  # [outputs, inputs], in any float type
    bias: Floats | None = None
    key: str | None = None  # names a table, which is written once however many layers share it
    banned: Sequence[int] | None = None  # the output layer's tokens that get `BANNED` or less
    padding: int = 0  # banned outputs to add after the last

    @classmethod
    def named(cls, weights: Weights, name: str) -> "Affine":
        """The linear layer of this name."""
        return cls(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    @classmethod
    def table(cls, model: Model, name: str) -> "Affine":
        """A table, left in its stored precision. One that is tied to the output layer is that."""
        weights = model.weights
        table = cls(weights.as_stored(f"{name}.weight"), key=weights.stored_names[f"{name}.weight"])
        is_output = table.key == weights.stored_names["output.weight"]
        if not is_output or (name != "output" and model.unwritten_ids):
            return table
        return table._replace(bias=weights.get("output.bias"), banned=model.text.banned_ids)

    def only(self, outputs: Ints) -> "Affine":
        """The output layer with only these outputs, which are ascending."""
        banned = np.flatnonzero(np.isin(outputs, self.banned or ())).tolist()
        bias = None if self.bias is None else self.bias[outputs]
        return Affine(self.weight[outputs], bias, banned=banned)

    def bans(self, level: float) -> Floats:
        """A vector with `level` for each banned output, and 0 for the others."""
        vector = np.zeros(len(self.weight), np.float32)
        vector[list(self.banned or ())] = level
        return vector

    def bias_with_bans(self) -> Floats:
        """The bias, with `BANNED` added for each banned output."""
        return self.bans(BANNED) if self.bias is None else self.bans(BANNED) + self.bias


class Norm(NamedTuple):
    """A layer norm or an RMS norm."""

    gain: Floats
    shift: Floats | None  # a layer norm has one, and an RMS norm has none
    epsilon: float
    channels: Channels | None = None


class LinearInput(NamedTuple):
    """What a linear layer reads: `value`, with work left that the layer can do more cheaply.

    The true input is (relu(value) or value) x row_scales x gain + shift.
    """

    value: Value  # [rows, width]
    relu: bool = False
    row_scales: Value | None = None  # [rows, 1], positive
    gain: Floats | None = None  # [width]
    shift: Floats | None = None  # [width]
    unit: Floats | None = None  # [width]; its product with every row of `value` is 1


class Residual(NamedTuple):
    """The residual stream, as a sum that the next norm may work out in the same operator."""

    stream: Value
    branch: Value | None = None
    bias: Floats | None = None  # of the branch


class Float32:
    """fp32 arithmetic, which the other precisions override in part."""

    table_type: type[np.floating] = np.float32
    activation_type: type[np.floating] = np.float32  # also of caches and masks
    residual_type: type[np.floating] = np.float32
    alignment = 1  # the multiple to which the runtime should round slots and source widths

    def __init__(self, graph: Graph, file: WeightFile, rows: Value) -> None:
        """`rows` is any int64 tensor of shape [rows]."""
        self.graph, self.file = graph, file

    def embed(self, table: Affine, tokens: Value, scale: float = 1.0) -> Value:
        """The table's rows times `scale`, in the residual's type."""
        x = self.graph.cast(self._look_up(table, tokens), self.table_type, self.residual_type)
        return x if scale == 1 else self.graph("Mul", x, self.residual_type(scale))

    def linear(self, x: LinearInput, layer: Affine) -> Value:
        """x W' + b"""
        bias = layer.bias_with_bans() if layer.banned else layer.bias
        biases = [] if bias is None else [checked(bias, np.float32)]
        y = self.graph("Gemm", x.value, self._table(layer), *biases, transB=1)
        return self.graph("Pad", y, [0, 0, 0, layer.padding], 2 * BANNED) if layer.padding else y

    def activated(self, x: LinearInput, layer: Affine, activation: Activation) -> LinearInput:
        """A linear layer and its activation."""
        return LinearInput(self._activate(self.linear(x, layer), activation))

    def gated(
        self, x: LinearInput, gate: Affine, up: Affine, activation: Activation
    ) -> LinearInput:
        """activation(gate(x)) x up(x)"""
        factors = self._activate(self.linear(x, gate), activation), self.linear(x, up)
        types = self.activation_type, self.residual_type
        return LinearInput(self.graph("Mul", *(self.graph.cast(y, *types) for y in factors)))

    def branch(self, x: LinearInput, layer: Affine) -> tuple[Value, Floats | None]:
        """The last layer of a residual branch, and any bias that is still to be added."""
        return self.linear(x, layer), None

    def total(self, residual: Residual) -> Value:
        """The residual's sum."""
        x, branch, bias = residual
        for term in (branch, None if bias is None else checked(bias, self.residual_type)):
            x = x if term is None else self.graph("Add", x, term)
        return x

    def norm(self, residual: Residual, norm: Norm) -> tuple[Value, Value]:
        """The residual's sum, and its norm."""
        x, gain = self.total(residual), checked(norm.gain, self.residual_type)
        if norm.shift is None:
            return x, self.graph("RMSNormalization", x, gain, epsilon=norm.epsilon)
        shift = checked(norm.shift, self.residual_type)
        return x, self.graph("LayerNormalization", x, gain, shift, epsilon=norm.epsilon)

    def norm_for_linear(self, residual: Residual, norm: Norm) -> tuple[Value, LinearInput]:
        """Like `norm`, where only linear layers read the norm."""
        x, normed = self.norm(residual, norm)
        return x, LinearInput(self.graph.cast(normed, self.residual_type, self.activation_type))

    def post_norm(self, residual: Residual, norm: Norm) -> tuple[Residual, LinearInput]:
        """A norm as the new residual stream, and as linear layers read it."""
        normed = self.norm(residual, norm)[1]
        return Residual(normed), LinearInput(normed)

    def peaks(self, blocks: Value) -> Value:
        """The maximum of each block: [rows, blocks, size] to [rows, blocks]."""
        return self.graph("ReduceMax", blocks, [2], keepdims=0)

    def _activate(self, x: Value, activation: Activation) -> Value:
        match activation:
            case "relu":
                return self.graph("Relu", x)
            case "gelu":
                return self.graph("Gelu", x)
            case "gelu_tanh":
                return self.graph("Gelu", x, approximate="tanh")
            case "silu":  # Swish has no CUDA kernel, and onnxruntime fuses these two
                return self.graph("Mul", x, self.graph("Sigmoid", x))

    def _look_up(self, table: Affine, tokens: Value) -> Value:
        return self.graph("Gather", self._table(table), tokens)

    def _table(self, layer: Affine) -> Value:
        parts = self._table_rows(layer)
        write = partial(self.file.write_once, layer.key) if layer.key else self.file.write
        return self.graph.weight(write(parts))

    def _table_rows(self, layer: Affine) -> Iterator[Array]:
        return (checked(rows, self.table_type) for rows in chunks(layer.weight))
