import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from sampan.export.graphs import int8
from sampan.export.graphs.arithmetic import Affine, LinearInput
from sampan.export.graphs.attention import Heads, Int8Attention
from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.int8 import Int8, quantise_weights
from sampan.infer import SampanError

CHANCE = np.random.default_rng(0)


class MatMulIntegerToFloat(OpRun):
    """As on an x86 CPU without VNNI, where two neighbouring u8 x s8 products meet in 16 bits."""

    op_domain = "com.microsoft"

    def _run(self, a, b, a_scale, b_scale, a_zero, b_zero=0):
        products = a[..., None].astype(int) * b[..., None, :, :]
        pairs = products[..., ::2, :] + products[..., 1::2, :]
        sums = (pairs.clip(-(2**15), 2**15 - 1) if b.dtype == np.int8 else pairs).sum(-2)
        exact = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
        return (np.float32((exact + sums - products.sum(-2)) * a_scale * b_scale),)


def on_onnxruntime(path, feeds):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {value.name: feeds[value.name] for value in session.get_inputs()})[0]


def without_vnni(path, feeds):
    return ReferenceEvaluator(onnx.load(path), new_ops=[MatMulIntegerToFloat]).run(None, feeds)[0]


def int8_linear(folder, x, layer, relu=False, run=on_onnxruntime):
    g = Graph()
    with (folder / "weights.bin").open("wb") as file:
        arithmetic = Int8(g, WeightFile(file), g.input("rows", ["rows"]))
        value = g.input("x", ["rows", x.shape[1]], np.float32)
        y = arithmetic.linear(LinearInput(value, relu), layer)
        g.output("y", y, ["rows", len(layer.weight)])
    g.save(folder / "g.onnx")
    return run(folder / "g.onnx", {"x": x.astype(np.float32), "rows": np.arange(len(x))})


@pytest.mark.parametrize("width", [64, 65])
def test_no_pair_of_products_can_pass_16_bits(width):
    weight = np.vstack([CHANCE.normal(size=(500, width)), np.ones(width), -np.ones(width)])
    integers, scales = quantise_weights([weight], weight.shape)
    pairs = integers[:-1:2].astype(int) + integers[1::2]
    assert np.abs(pairs).max() * 255 < 2**15
    assert (np.abs(integers * scales - weight.T) <= scales * 0.501).all()


@pytest.mark.parametrize("run", [on_onnxruntime, without_vnni])
@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("relu", [False, True])
def test_the_worst_case_for_saturation_is_right(tmp_path, rows, relu, run):
    found = int8_linear(tmp_path, np.ones((rows, 512)), Affine(np.ones((32, 512))), relu, run)
    assert found == pytest.approx(512, rel=0.01)


def test_weights_that_fill_all_eight_bits_would_saturate(tmp_path, monkeypatch):
    full = np.full((512, 32), 127, np.int8), np.full(32, 1 / 127, np.float32)
    monkeypatch.setattr(int8, "quantise_weights", lambda *_: full)
    found = int8_linear(tmp_path, np.ones((1, 512)), Affine(np.ones((32, 512))), True, without_vnni)
    assert (found < 300).all()


@pytest.mark.parametrize("run", [on_onnxruntime, without_vnni])
def test_attention_on_the_largest_integers_does_not_saturate(tmp_path, run):
    g, slots = Graph(), 64
    grid = Grid(g, 1, 64, *(g("Identity", np.array(v)) for v in ([[0]], [0], [0], 1)))
    attention = Int8Attention(Int8(g, None, grid.places), grid)
    cells = np.full((1, 1, slots, 64), 255, np.uint8)
    keys, values, scales = cells.copy(), cells.copy(), np.ones((1, 1, 1, slots), np.float32)
    keys[..., 32:], values[:, :, 32:] = 224, 128  # saturated, all keys would score alike
    queries = Heads(g("Identity", cells[:, :, :1]), g("Identity", 1.0))
    g.output("y", attention.attend(queries, [keys, values, scales, scales], 0.0, grid), [1, 64])
    g.save(tmp_path / "g.onnx")
    assert run(tmp_path / "g.onnx", {}) == pytest.approx(127)


@pytest.mark.parametrize("relu", [False, True])
def test_each_row_has_its_own_scale(tmp_path, relu):
    layer = Affine(CHANCE.normal(size=(24, 64)), CHANCE.normal(size=24).astype(np.float32))
    x = CHANCE.normal(size=(4, 64)) * [[1], [1000], [0], [0.001]]
    together = int8_linear(tmp_path, x, layer, relu)
    for row, found in zip(x, together, strict=True):
        assert (found == int8_linear(tmp_path, row[None], layer, relu)[0]).all()
        product = layer.weight @ (row.clip(0) if relu else row)
        assert np.abs(found - product - layer.bias).max() <= 0.03 * np.abs(product).max()


def test_weights_that_are_not_finite_stop_the_export():
    with pytest.raises(SampanError, match="not finite"):
        quantise_weights([np.array([[1.0, np.nan]])], (1, 2))
