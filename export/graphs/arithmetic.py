"""The operations that differ between precisions, here in fp32: embeddings, norms, linear layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.model import Weights
from sampan.export.tensors import Array, checked, chunks
from sampan.infer.engine.backend import Floats
from sampan.infer.engine.search import BANNED


class Affine(NamedTuple):
    weight: Array  # [outputs, inputs], in any float type
    bias: Floats | None = None
    key: str | None = None  # names a weight that may also be an embedding
    banned: Sequence[int] = ()  # outputs that come out at `BANNED` or below
    overflows: bool = False  # its inputs or outputs may pass fp16's range

    @classmethod
    def named(cls, weights: Weights, name: str) -> "Affine":
        return cls(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    @classmethod
    def table(cls, weights: Weights, name: str) -> "Affine":
        """Left in its stored precision, and written once however many layers share it."""
        return cls(weights.as_stored(name), key=weights.stored_names[name])

    def bans(self, level: float) -> Floats:
        vector = np.zeros(len(self.weight), np.float32)
        vector[list(self.banned)] = level
        return vector


class Norm(NamedTuple):
    gain: Floats
    shift: Floats | None  # a layer norm has one, and an RMS norm has none
    epsilon: float


class Pending(NamedTuple):
    """The input of linear layers: `value`, with work that int8 can do more cheaply there."""

    value: Value  # [rows, width]
    relu: bool = False
    row_scales: Value | None = None  # [rows, 1], positive, still to multiply
    gain: Floats | None = None  # [width], still to multiply
    shift: Floats | None = None  # [width], still to add after that
    unit: Floats | None = None  # [width]; its product with every row is 1


class Float32:
    """Every method takes and returns fp32, but for `operand` and `result`."""

    table_type: type[np.floating] = np.float32
    product_type: type[np.floating] = np.float32

    def __init__(self, graph: Graph, file: WeightFile, rows: Value) -> None:
        """`rows` is any int64 tensor of shape [rows]."""
        self.graph, self.file = graph, file

    def operand(self, x: Value) -> Value:
        """From fp32 to the type of float products."""
        return x

    def result(self, x: Value) -> Value:
        """From the type of float products to fp32."""
        return x

    def embed(self, table: Affine, tokens: Value, scale: float = 1.0) -> Value:
        x = self.graph("Gather", self._table(table), tokens)
        if self.table_type != np.float32:
            x = self.graph("Cast", x, to=TensorProto.FLOAT)
        return x if scale == 1 else self.graph("Mul", x, scale)

    def norm(self, x: Value, norm: Norm) -> Value:
        if norm.shift is None:
            return self.graph("RMSNormalization", x, norm.gain, epsilon=norm.epsilon)
        return self.graph("LayerNormalization", x, norm.gain, norm.shift, epsilon=norm.epsilon)

    def norm_for_linear(self, x: Value, norm: Norm) -> Pending:
        """A norm whose result only linear layers read."""
        return Pending(self.norm(x, norm))

    def linear(self, x: Pending, layer: Affine) -> Value:
        bias = layer.bias
        if layer.banned:
            bias = layer.bans(BANNED) if bias is None else layer.bans(BANNED) + bias
        biases = [] if bias is None else [checked(bias, self.product_type)]
        x_in, weight = self.operand(x.value), self._table(layer)
        return self.result(self.graph("Gemm", x_in, weight, *biases, transB=1))

    def linear_relu(self, x: Pending, layer: Affine) -> Pending:
        return Pending(self.result(self.graph("Relu", self.operand(self.linear(x, layer)))))

    def _table(self, layer: Affine) -> Value:
        def parts() -> Iterator[Array]:
            return (checked(rows, self.table_type) for rows in chunks(layer.weight))

        tensor = self.file.write_once(layer.key, parts) if layer.key else self.file.write(parts())
        return self.graph.weight(tensor)
