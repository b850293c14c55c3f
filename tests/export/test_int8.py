import numpy as np
import onnxruntime
import pytest

from sampan.export.graphs.arithmetic import Affine, Pending
from sampan.export.graphs.attention import Heads, Int8Attention
from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.grid import Grid
from sampan.export.graphs.int8 import Int8, quantise_weights
from sampan.infer import SampanError

CHANCE = np.random.default_rng(0)


def int8_linear(folder, x, layer, relu=False):
    g = Graph()
    with (folder / "weights.bin").open("wb") as file:
        arithmetic = Int8(g, WeightFile(file), g.input("rows", ["rows"]))
        value = g.input("x", ["rows", x.shape[1]], np.float32)
        g.output("y", arithmetic.linear(Pending(value, relu), layer), ["rows", len(layer.weight)])
    return run(g, folder, x=x.astype(np.float32), rows=np.arange(len(x)))


def run(g, folder, **feeds):
    g.save(folder / "g.onnx")
    session = onnxruntime.InferenceSession(folder / "g.onnx", providers=["CPUExecutionProvider"])
    return session.run(None, {value.name: feeds[value.name] for value in session.get_inputs()})[0]


@pytest.mark.parametrize("width", [64, 65])
def test_no_pair_of_products_can_pass_16_bits(width):
    weight = np.vstack([CHANCE.normal(size=(500, width)), np.ones(width), -np.ones(width)])
    integers, scales = quantise_weights([weight], weight.shape)
    pairs = integers[:-1:2].astype(int) + integers[1::2]
    assert np.abs(pairs).max() * 255 < 2**15
    assert (np.abs(integers * scales - weight.T) <= scales * 0.501).all()


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("relu", [False, True])
def test_the_worst_case_for_saturation_is_right_under_default_options(tmp_path, rows, relu):
    found = int8_linear(tmp_path, np.ones((rows, 512)), Affine(np.ones((32, 512))), relu)
    assert found == pytest.approx(512, rel=0.01)


def test_attention_on_the_largest_integers_does_not_saturate(tmp_path):
    g, slots = Graph(), 64
    grid = Grid(g, 1, 64, *(g("Identity", np.array(v)) for v in ([[0]], [0], [0], 1)))
    attention = Int8Attention(Int8(g, None, grid.places), 1, 64)
    cells = np.full((1, 1, slots, 64), 255, np.uint8)
    keys, values, scales = cells.copy(), cells.copy(), np.ones((1, 1, 1, slots), np.float32)
    keys[..., 32:], values[:, :, 32:] = 224, 128  # saturated, all keys would score alike
    queries = Heads(g("Identity", cells[:, :, :1]), g("Identity", 1.0))
    g.output("y", attention.attend(queries, [keys, values, scales, scales], 0.0, grid), [1, 64])
    assert run(g, tmp_path) == pytest.approx(127)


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
