"""fp16 arithmetic, shaped for a GPU: few kernels, and products that suit its tensor cores."""

from collections.abc import Iterator

import numpy as np

from sampan.export.description import Activation
from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput, Norm, Residual
from sampan.export.graphs.builder import CONTRIB, Operand, Value
from sampan.export.tensors import Array, checked, chunks
from sampan.infer.engine.backend import Floats
from sampan.infer.engine.graphs import LOGITS_BLOCK
from sampan.infer.engine.search import BANNED

_PADDING_LOGIT = 1.5 * BANNED  # so that a padding token ranks after every real one
_BIAS_AND_GELU = {"gelu": "BiasGelu", "gelu_tanh": "FastGelu"}


class Float16(Float32):
    """Everything in half precision. On CUDA a product cannot add a bias, so other nodes do."""

    table_type = activation_type = np.float16
    residual_type: type[np.floating] = np.float16
    alignment = 8  # tensor cores need the rows of a matrix to begin at multiples of 16 bytes

    def linear(self, x: LinearInput, layer: Affine) -> Value:
        g = self.graph
        if layer.banned is not None:  # x W' + b = [x 1] [W b]', which saves a pass over the logits
            padded = g("Pad", x.value, [0, 0, 0, self._bias_columns(layer)], np.float16(1))
            return g("Gemm", padded, self._table(layer), transB=1)
        y = self._product(x.value, layer, np.float16)
        return y if layer.bias is None else g("Add", y, checked(layer.bias, np.float16))

    def activated(self, x: LinearInput, layer: Affine, activation: Activation) -> LinearInput:
        if layer.bias is None or activation == "silu":
            return super().activated(x, layer, activation)
        y, bias = self._product(x.value, layer, np.float16), checked(layer.bias, np.float16)
        if activation == "relu":  # relu(y + b) = max(y, -b) + b
            return LinearInput(self.graph("Max", y, -bias), shift=bias.astype(np.float32))
        return LinearInput(self.graph(_BIAS_AND_GELU[activation], y, bias, domain=CONTRIB))

    def branch(self, x: LinearInput, layer: Affine) -> tuple[Value, Floats | None]:
        bias = layer.bias
        if x.shift is not None:
            bias = layer.weight @ x.shift + (0 if bias is None else bias)
        return self._product(x.value, layer, self.residual_type), bias

    def norm(self, residual: Residual, norm: Norm) -> tuple[Value, Value]:
        x, branch, bias = residual
        if branch is None:
            return super().norm(residual, norm)
        kind = "SkipSimplified" if norm.shift is None else "Skip"
        vectors = (vector for vector in (norm.gain, norm.shift, bias) if vector is not None)
        operands: list[Operand] = [branch, x, *(checked(v, self.residual_type) for v in vectors)]
        normed, total = self.graph.node(
            f"{kind}LayerNormalization", operands, 4, epsilon=norm.epsilon, domain=CONTRIB
        )[::3]
        return total, normed

    def peaks(self, blocks: Value) -> Value:
        # On CUDA, ReduceMax goes through cuDNN, and is several times slower than this.
        g = self.graph
        return g("Flatten", g("GatherElements", blocks, g("ArgMax", blocks, axis=2), axis=2))

    def _product(self, x: Value, layer: Affine, dtype: type[np.floating]) -> Value:
        weight = self.file.write(checked(rows, dtype) for rows in chunks(layer.weight.T))
        return self.graph("MatMul", x, self.graph.weight(weight))

    def _look_up(self, table: Affine, tokens: Value) -> Value:
        rows = super()._look_up(table, tokens)
        if table.banned is None:
            return rows
        return self.graph("Slice", rows, [0], [table.weight.shape[1]], [1])

    def _table_rows(self, layer: Affine) -> Iterator[Array]:
        """The output layer's also hold its bias, and are padded both ways."""
        if layer.banned is None:
            yield from super()._table_rows(layer)
            return
        (tokens, width), start = layer.weight.shape, 0
        padding = np.zeros((-tokens % LOGITS_BLOCK, width), np.float16)
        bias = np.pad(layer.bias_with_bans(), (0, len(padding)), constant_values=_PADDING_LOGIT)
        for rows in (*chunks(layer.weight), padding):
            wide = np.pad(checked(rows, np.float16), [(0, 0), (0, self._bias_columns(layer))])
            wide[:, width] = checked(bias[start : start + len(rows)], np.float16)
            yield wide
            start += len(rows)

    def _bias_columns(self, layer: Affine) -> int:
        return int(self.alignment - layer.weight.shape[1] % self.alignment)


class MixedFloat16(Float16):
    """fp16 with an fp32 residual. T5 was trained in bfloat16, and its residual passes 65,504."""

    residual_type = np.float32

    def branch(self, x: LinearInput, layer: Affine) -> tuple[Value, Floats | None]:
        # The Cast of a gated product, which is fp32 already, is optimised away.
        return super().branch(
            x._replace(value=self.graph.cast(x.value, np.float16, np.float32)), layer
        )
