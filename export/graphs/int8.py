"""int8: products of u8 activations and s8 weights, with a scale for each row and each output.

One activation scale for the whole batch would make a line depend on its neighbours.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from onnx import TensorProto

from sampan.export.graphs.arithmetic import Affine, Float32, Norm, Pending
from sampan.export.graphs.builder import Graph, Operand, Value, WeightFile
from sampan.export.tensors import Array, checked, chunks
from sampan.infer.engine.backend import Floats

_OFFSET = 0.25  # small beside a normed row's peak, and large beside its rounding errors
_UNSCALED_BAN = -1e12  # stays far below `BANNED` after any real row's scale


class Int8(Float32):
    table_type = np.float16

    def __init__(self, graph: Graph, file: WeightFile, rows: Value) -> None:
        super().__init__(graph, file, rows)
        self._quantised: dict[Value, tuple[Value, Value]] = {}
        self._middles = graph(
            "Cast", graph("Add", graph("Mul", rows, 0), 128), to=TensorProto.UINT8
        )

    def norm_for_linear(self, x: Value, norm: Norm) -> Pending:
        gain, shift, epsilon = norm
        # Activations and weights each take the root of the gain, which spreads its outliers.
        root = np.sqrt(np.maximum(np.abs(gain), np.abs(gain).mean() / 100 + 1e-20))
        if shift is None:
            return Pending(self.norm(x, Norm(root, None, epsilon)), gain=gain / root)
        # A layer norm's row has mean 0. Offset, it has a known mean, which the next weights can
        # turn into any bias. That saves a pass over their output.
        value, rest = self.norm(x, Norm(root, root * _OFFSET, epsilon)), gain / root
        unit = 1 / (root * _OFFSET * len(root))
        return Pending(value, gain=rest, shift=shift - gain * _OFFSET, unit=unit)

    def linear(self, x: Pending, layer: Affine) -> Value:
        y = self.graph("Mul", *self._product(x, layer))
        return y if _carries_bias(x, layer) else self.graph("Add", y, np.asarray(layer.bias))

    def linear_relu(self, x: Pending, layer: Affine) -> Pending:
        if not _carries_bias(x, layer):
            return Pending(self.linear(x, layer), relu=True)
        product, row_scales = self._product(x, layer)  # a ReLU lets the scale wait
        return Pending(product, relu=True, row_scales=row_scales)

    def _product(self, x: Pending, layer: Affine) -> tuple[Value, Value]:
        """Return [rows, outputs], and the scales [rows, 1] that it still lacks."""
        g = self.graph
        if x.value not in self._quantised:
            self._quantised[x.value] = self._quantise(x)
        integers, row_scales = self._quantised[x.value]
        weights, scales = quantise_weights(_folded(x, layer), layer.weight.shape)
        stored = g.weight(self.file.write(chunks(weights)))
        zero_point = np.uint8(0 if x.relu else 128)
        # The operator's own bias comes before a row's scale, so it is good only for bans.
        bans: list[Operand] = ["", layer.bans(_UNSCALED_BAN)] if layer.banned else []
        operands: list[Operand] = [integers, stored, 1.0, scales, zero_point, *bans]
        return g("MatMulIntegerToFloat", *operands, domain="com.microsoft"), row_scales

    def _quantise(self, x: Pending) -> tuple[Value, Value]:
        """Return u8 [rows, width] and scales [rows, 1]."""
        g = self.graph
        if x.relu:  # with zero point 0, saturation is the ReLU
            peaks = g("Max", g("ReduceMax", x.value, [1], keepdims=0), 1e-20)
            integers = g("QuantizeLinear", x.value, scales := g("Div", peaks, 255.0), axis=0)
        else:  # whatever a row of zeros becomes, its scale of 0 restores it
            scales = g("Div", g("ReduceMax", g("Abs", x.value), [1], keepdims=0), 127.0)
            integers = g("QuantizeLinear", x.value, scales, self._middles, axis=0)
        scales = g("Unsqueeze", scales, [1])
        return integers, g("Mul", scales, x.row_scales) if x.row_scales else scales


def quantise_weights(parts: Iterable[Array], shape: tuple[int, ...]) -> tuple[Array, Floats]:
    """Take [outputs, inputs] in runs of rows, and return s8 [inputs, outputs] and scales [outputs].

    An x86 CPU without VNNI adds each two neighbouring u8 x s8 products in 16 bits, and
    saturates. So the scale also keeps each pair's sum within 128: 255 x 128 fits.
    """
    integers = np.empty(shape, np.int8)
    scales, start = [], 0
    for part in parts:
        rows = checked(part, np.float32)
        pairs = rows[:, :-1:2] + rows[:, 1::2]
        peaks = np.maximum(np.abs(rows).max(axis=1), np.abs(pairs).max(axis=1, initial=1e-20))
        scales.append(peaks / 127)
        integers[start : start + len(rows)] = np.rint(rows / scales[-1][:, None])
        start += len(rows)
    return integers.T, np.concatenate(scales)


def _carries_bias(x: Pending, layer: Affine) -> bool:
    """Whether the product is whole without an Add."""
    return layer.bias is None or x.unit is not None


def _folded(x: Pending, layer: Affine) -> Iterator[Array]:
    """The weight in runs of rows, with the input's gain and shift, and the bias, worked in."""
    start = 0
    for part in chunks(layer.weight):
        rows = part if x.gain is None else part * x.gain
        if x.unit is not None and x.shift is not None:
            bias = 0 if layer.bias is None else layer.bias[start : start + len(part)]
            rows = rows + np.outer(part @ x.shift + bias, x.unit)
        yield rows
        start += len(part)
