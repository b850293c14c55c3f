"""int8 arithmetic: products of u8 activations and s8 weights, with scales for rows and outputs.

One activation scale for the whole batch would make a line depend on its neighbours.

Work is folded into the weights where that saves a pass. Take a norm with gain g and shift h, whose
normalised row n has, by calibration, mean m and spread d in each channel. The norm is made to give
v = r (n - m) + c, with r = |g|^(1/4) / d^(3/4) and a constant c. For a layer W x + b after it:

    scale    W (g n + h) = (W g / r) v + W s, with s = h + g m - g c / r. Activations lose what is
             constant in them, and share their outliers with the weights
    bias     A layer norm has sum(n) = 0, so u . v = 1 for a fixed u that is a multiple of 1 / r.
             Then the whole layer is W' v, where W' = W g / r + (W s + b) u'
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
        return self._rescaled_norm(residual, norm, _OFFSET)

    def post_norm(self, residual: Residual, norm: Norm) -> tuple[Residual, LinearInput]:
        if norm.channels is None:
            return super().post_norm(residual, norm)
        # Biases stay apart here. BART's are so large that some, once folded, drown their weights.
        _, x = self._rescaled_norm(residual, norm, 0.0)
        return Residual(self.graph("Mul", x.value, np.asarray(x.gain)), bias=x.shift), x

    def linear(self, x: LinearInput, layer: Affine) -> Value:
        y = self._product(x, layer, self._row_scales(x, layer))
        if _carries_bias(x, layer):
            return y
        bias = _bias(x, layer.weight, 0 if layer.bias is None else layer.bias)
        return self.graph("Add", y, np.pad(bias, (0, layer.padding)))

    def branch(self, x: LinearInput, layer: Affine) -> tuple[Value, Floats | None]:
        return self.linear(x, layer._replace(bias=None)), layer.bias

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

    def _rescaled_norm(self, residual: Residual, norm: Norm, c: float) -> tuple[Value, LinearInput]:
        """The residual's sum, and v."""
        gain, shift, epsilon, channels = norm
        mean, spread = channels or (np.zeros_like(gain), np.ones_like(gain))
        r = np.asarray(_floored(np.abs(gain)) ** 0.25 / _floored(spread) ** 0.75, np.float32)
        if c and shift is not None:  # a small r has a large u, whose bias would drown the weights
            r = np.maximum(r, np.median(r) / 3)
        r /= np.sqrt(np.mean((r * _floored(spread)) ** 2))
        if shift is None:
            x, v = self.norm(residual, Norm(r, None, epsilon))
            return x, LinearInput(v, gain=gain / r)
        offset = c - r * mean
        x, v = self.norm(residual, Norm(r, offset, epsilon))
        unit = np.reciprocal(r * np.sum(offset / r)) if c else None
        return x, LinearInput(v, gain=gain / r, shift=shift - gain / r * offset, unit=unit)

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


def _floored(sizes: Floats) -> Floats:
    floored: Floats = np.maximum(sizes, sizes.mean() / 100 + 1e-12)
    return floored


def _carries_bias(x: LinearInput, layer: Affine) -> bool:
    """Whether the product is whole without an Add."""
    return x.unit is not None or (layer.bias is None and x.shift is None)


def _bias(x: LinearInput, weight: Array, bias: Floats | int) -> Floats:
    """W s + b"""
    return np.asarray(bias if x.shift is None else weight @ x.shift + bias, np.float32)


def _folded(x: LinearInput, layer: Affine) -> Iterator[Array]:
    """The weight in runs of rows, with the input's gain and shift, and the bias, worked in."""
    # A softmax ignores what all its inputs share, and in an output layer that is much.
    shared = 0 if layer.banned is None else layer.weight.mean(axis=0, dtype=np.float32)
    start = 0
    for stored in chunks(layer.weight):
        part = stored - shared
        rows = part if x.gain is None else part * x.gain
        if x.unit is not None:
            bias = 0 if layer.bias is None else layer.bias[start : start + len(part)]
            rows = rows + np.outer(_bias(x, part, bias), x.unit)
        yield rows
        start += len(part)
