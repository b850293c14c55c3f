"""int8 arithmetic: products of u8 activations and s8 weights, with scales for rows and outputs.

One activation scale for the whole batch would make a line depend on its neighbours.

Work is folded into the weights where that saves a pass. For a norm with gain g and shift h, whose
normalised row is n, and a layer W x + b after it, with r = sqrt(|g|):

    gain     W (g n) = (W g / r) (r n), so activations and weights share the gain's outliers
    bias     A layer norm has mean(n) = 0. It is made to give v = r (n + c) for a constant c, and
             then u . v = 1 for u = 1 / (r c width). So W (g n + h) + b = W' v, where
             W' = W g / r + (W (h - g c) + b) u'
    ReLU     relu(s y) = s relu(y) for s > 0, so a row's scale s can wait for the next layer
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from onnx import TensorProto

from sampan.export.description import Activation
from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput, Norm, Residual
from sampan.export.graphs.builder import CONTRIB, Graph, Operand, Value, WeightFile
from sampan.export.tensors import Array, checked, chunks
from sampan.infer.engine.backend import Floats

MIDDLE = np.uint8(128)  # the zero point of signed values

_OFFSET = 0.25  # c: small beside a normed row's peak, and large beside its rounding errors
_UNSCALED_BAN = -1e12  # stays far below `BANNED` after any real row's scale


class Int8(Float32):
    """int8 linear layers. Everything between them is fp32, and embeddings are stored in fp16."""

    table_type = np.float16
    alignment = 16  # onnxruntime packs whole blocks of 16 keys twice as fast as a part of one

    def __init__(self, graph: Graph, file: WeightFile, rows: Value) -> None:
        super().__init__(graph, file, rows)
        self._inputs: dict[Value, tuple[Value, Value]] = {}
        self._zeros = graph("Unsqueeze", graph("Mul", rows, 0), [1])
        self._middles: dict[int, Value] = {}

    def norm_for_linear(self, residual: Residual, norm: Norm) -> tuple[Value, LinearInput]:
        gain, shift, epsilon = norm
        root = np.sqrt(np.maximum(np.abs(gain), np.abs(gain).mean() / 100 + 1e-20))
        x, value = self.norm(
            residual, Norm(root, None if shift is None else root * _OFFSET, epsilon)
        )
        if shift is None:
            return x, LinearInput(value, gain=gain / root)
        unit = 1 / (root * _OFFSET * len(root))
        return x, LinearInput(value, gain=gain / root, shift=shift - gain * _OFFSET, unit=unit)

    def linear(self, x: LinearInput, layer: Affine) -> Value:
        y = self._product(x, layer, self._row_scales(x, layer))
        if layer.bias is None or _carries_bias(x, layer):
            return y
        return self.graph("Add", y, np.pad(layer.bias, (0, layer.padding)))

    def activated(self, x: LinearInput, layer: Affine, activation: Activation) -> LinearInput:
        if activation != "relu":
            return super().activated(x, layer, activation)
        if not _carries_bias(x, layer):
            return LinearInput(self.linear(x, layer), relu=True)
        return LinearInput(
            self._product(x, layer), relu=True, row_scales=self._row_scales(x, layer)
        )

    def linear_in_integers(self, x: LinearInput, layer: Affine, parts: int) -> tuple[Value, Value]:
        """A linear layer as u8 [rows, outputs], and a scale for each equal part: [rows, parts]."""
        if not _carries_bias(x, layer):
            return self._signed(self.linear(x, layer), len(layer.weight), parts)
        integers, scales = self._signed(self._product(x, layer), len(layer.weight), parts)
        return integers, self.graph("Mul", scales, self._row_scales(x, layer))

    def _product(self, x: LinearInput, layer: Affine, row_scales: Value | float = 1.0) -> Value:
        g, (integers, _) = self.graph, self._quantised(x, layer)
        outputs, inputs = layer.weight.shape
        parts = chain(_folded(x, layer), [np.zeros((layer.padding, inputs), np.float32)])
        weights, scales = quantise_weights(parts, (outputs + layer.padding, inputs))
        stored = g.weight(self.file.write(chunks(weights)))
        zero_point = np.uint8(0) if x.relu else MIDDLE
        # The operator's own bias comes before a row's scale, so it is good only for bans.
        levels = np.pad(
            layer.bans(_UNSCALED_BAN), (0, layer.padding), constant_values=_UNSCALED_BAN
        )
        bans: list[Operand] = ["", levels] if levels.any() else []
        operands: list[Operand] = [integers, stored, row_scales, scales, zero_point, *bans]
        return g("MatMulIntegerToFloat", *operands, domain=CONTRIB)

    def _row_scales(self, x: LinearInput, layer: Affine) -> Value:
        return self._quantised(x, layer)[1]

    def _quantised(self, x: LinearInput, layer: Affine) -> tuple[Value, Value]:
        if x.value not in self._inputs:
            self._inputs[x.value] = self._quantise(x, layer.weight.shape[1])
        return self._inputs[x.value]

    def _quantise(self, x: LinearInput, width: int) -> tuple[Value, Value]:
        """Return u8 [rows, width] and scales [rows, 1]."""
        g = self.graph
        if x.relu:  # with zero point 0, saturation is the ReLU
            scales = g("Div", g("Max", g("ReduceMax", x.value, [1]), 1e-20), 255.0)
            integers = g("QuantizeLinear", x.value, scales, axis=1, block_size=width)
        else:
            integers, scales = self._signed(x.value, width, 1)
        return integers, g("Mul", scales, x.row_scales) if x.row_scales else scales

    def _signed(self, x: Value, width: int, parts: int) -> tuple[Value, Value]:
        """Whatever a row of zeros becomes, its scale of 0 restores it."""
        g, block = self.graph, width // parts
        if parts not in self._middles:
            middles = g("Add", self._zeros, [int(MIDDLE)] * parts)
            self._middles[parts] = g("Cast", middles, to=TensorProto.UINT8)
        if parts == 1:
            peaks = g("ReduceMax", g("Abs", x), [1])
        else:
            peaks = g("ReduceMax", g("Reshape", g("Abs", x), [-1, parts, block]), [2], keepdims=0)
        scales = g("Div", peaks, 127.0)
        return g(
            "QuantizeLinear", x, scales, self._middles[parts], axis=1, block_size=block
        ), scales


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


def _carries_bias(x: LinearInput, layer: Affine) -> bool:
    """Whether the product is whole without an Add."""
    return layer.bias is None or x.unit is not None


def _folded(x: LinearInput, layer: Affine) -> Iterator[Array]:
    """The weight in runs of rows, with the input's gain and shift, and the bias, worked in."""
    start = 0
    for part in chunks(layer.weight):
        rows = part if x.gain is None else part * x.gain
        if x.unit is not None and x.shift is not None:
            bias = 0 if layer.bias is None else layer.bias[start : start + len(part)]
            rows = rows + np.outer(part @ x.shift + bias, x.unit)
        yield rows
        start += len(part)
