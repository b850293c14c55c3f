"""The operations that differ between precisions: embeddings, norms and linear layers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from sampan.export.description import Transformer
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.tensors import Array
from sampan.infer.engine.backend import Floats
from sampan.infer.errors import SampanError

_CHUNK_ELEMENTS = 1 << 20


class Affine(NamedTuple):
    weight: Array  # [outputs, inputs], in any float type
    bias: Floats | None = None
    key: str | None = None  # names a weight that may also be an embedding


class Pending(NamedTuple):
    """The input of linear layers: `value`, with work that they can do more cheaply."""

    value: Value  # [rows, width]
    relu: bool = False
    gain: Floats | None = None  # [width], still to multiply
    shift: Floats | None = None  # [width], still to add after that


class Float32:
    table_type: type[np.floating] = np.float32

    def __init__(self, graph: Graph, file: WeightFile, network: Transformer, rows: Value) -> None:
        """`rows` is any int64 tensor of shape [rows]."""
        self.graph, self.file, self.network, self.rows = graph, file, network, rows

    def embed(self, table: Affine, tokens: Value) -> Value:
        return self.graph("Gather", self._table(table), tokens)

    def norm(self, x: Value, gain: Floats, shift: Floats | None) -> Value:
        layer = self.network.norm_kind == "layer"
        operator = "LayerNormalization" if layer else "RMSNormalization"
        vectors = [gain] if shift is None else [gain, shift]
        return self.graph(operator, x, *vectors, epsilon=self.network.norm_epsilon)

    def norm_for_linear(self, x: Value, gain: Floats, shift: Floats | None) -> Pending:
        """A norm whose result only linear layers read."""
        return Pending(self.norm(x, gain, shift))

    def linear(self, x: Pending, layer: Affine) -> Value:
        value = self.graph("Relu", x.value) if x.relu else x.value
        bias = [] if layer.bias is None else [layer.bias]
        return self.graph("Gemm", value, self._table(layer), *bias, transB=1)

    def _table(self, layer: Affine) -> Value:
        def parts() -> Iterator[Array]:
            return (checked(rows, self.table_type) for rows in chunks(layer.weight))

        tensor = self.file.write_once(layer.key, parts) if layer.key else self.file.write(parts())
        return self.graph.weight(tensor)


class Int8(Float32):
    """Products of u8 activations and s8 weights, with a scale for each row and each output.

    One activation scale for the whole batch would make a line depend on its neighbours.
    """

    table_type = np.float16

    def __init__(self, graph: Graph, file: WeightFile, network: Transformer, rows: Value) -> None:
        super().__init__(graph, file, network, rows)
        self._quantised: dict[Value, tuple[Value, Value]] = {}
        zeros = graph("Mul", rows, 0)
        self._middles = graph("Cast", graph("Add", zeros, 128), to=TensorProto.UINT8)

    def embed(self, table: Affine, tokens: Value) -> Value:
        return self.graph("Cast", super().embed(table, tokens), to=TensorProto.FLOAT)

    def norm_for_linear(self, x: Value, gain: Floats, shift: Floats | None) -> Pending:
        # Activations and weights each take the root of the gain, which spreads its outliers.
        root = np.sqrt(np.abs(gain))
        return Pending(self.norm(x, np.sign(gain) * root, None), gain=root, shift=shift)

    def linear(self, x: Pending, layer: Affine) -> Value:
        g = self.graph
        if x.value not in self._quantised:
            self._quantised[x.value] = self._quantise(x)
        integers, row_scales = self._quantised[x.value]
        weights, scales = quantise_weights(layer.weight, x.gain)
        zero_point = np.uint8(0 if x.relu else 128)
        stored = g.weight(self.file.write(chunks(weights)))
        # The operator would add its bias before a row's scale, so both are applied after it.
        product = g(
            "MatMulIntegerToFloat",
            *(integers, stored, 1.0, scales, zero_point),
            domain="com.microsoft",
        )
        y = g("Mul", product, row_scales)

        bias = layer.bias
        if x.shift is not None:
            shifted = np.concatenate([rows @ x.shift for rows in chunks(layer.weight)])
            bias = shifted if bias is None else bias + shifted
        return y if bias is None else g("Add", y, bias)

    def _quantise(self, x: Pending) -> tuple[Value, Value]:
        """Return u8 [rows, width] and scales [rows, 1]."""
        g = self.graph
        # With zero point 0, saturation is the ReLU.
        peaks = g("ReduceMax", x.value if x.relu else g("Abs", x.value), [1], keepdims=0)
        scales = g("Div", g("Max", peaks, 1e-20), 255.0 if x.relu else 127.0)
        zero_points = [] if x.relu else [self._middles]
        integers = g("QuantizeLinear", x.value, scales, *zero_points, axis=0)
        return integers, g("Unsqueeze", scales, [1])


def quantise_weights(weight: Array, gain: Floats | None = None) -> tuple[Array, Floats]:
    """Return s8 [inputs, outputs] and scales [outputs] for `weight * gain`.

    An x86 CPU without VNNI adds each two neighbouring u8 x s8 products in 16 bits, and
    saturates. So the scale also keeps each pair's sum within 128: 255 x 128 fits.
    """
    integers = np.empty(weight.shape, np.int8)
    scales, start = [], 0
    for rows in chunks(weight):
        rows = checked(rows, np.float32) if gain is None else checked(rows, np.float32) * gain
        pairs = rows[:, :-1:2] + rows[:, 1::2]
        peaks = np.maximum(np.abs(rows).max(axis=1), np.abs(pairs).max(axis=1, initial=1e-20))
        scales.append(peaks / 127)
        integers[start : start + len(rows)] = np.rint(rows / scales[-1][:, None])
        start += len(rows)
    return integers.T, np.concatenate(scales)


def chunks(matrix: Array) -> Iterator[Array]:
    """Runs of rows, so that temporaries stay small beside a table of a gigabyte."""
    size = max(1, _CHUNK_ELEMENTS // matrix.shape[1])
    return (matrix[start : start + size] for start in range(0, len(matrix), size))


def checked(rows: Array, dtype: type[np.floating]) -> Array:
    with np.errstate(over="ignore"):
        rows = rows.astype(dtype, copy=False)
    if not np.isfinite(rows).all():
        raise SampanError(
            f"The model has weights that are not finite in {rows.dtype}. "
            "Try --precision fp32, or a sound copy of the model."
        )
    return rows
