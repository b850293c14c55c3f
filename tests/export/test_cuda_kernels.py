import csv

import onnx
import onnx.parser
import pytest

from sampan.infer import Options
from sampan.models.loading import bundle_for
from tests.support.cuda_rules import KERNELS, violations

CELL = "float[2,1,4] x, float[1,12,4] w, float[1,12,4] r"


def graphs(model, precision, **languages):
    folder = bundle_for(model, Options(device="cpu", precision=precision, **languages))
    return [onnx.load(folder / f"{name}.onnx") for name in ("encoder", "decoder", "state")]


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_every_node_stays_on_cuda(architecture, precision):
    found = graphs(architecture.folder, precision, **architecture.languages)
    assert list(map(violations, found)) == [[], [], []]


def test_int8_would_not(checkpoint):
    assert "MatMulIntegerToFloat has no kernel" in violations(graphs(checkpoint, "int8")[1])


@pytest.mark.parametrize(
    ("opset", "graph", "message"),
    [
        (24, "(float[2] x) => (int64[1,N] y) {y = NonZero(x)}", "NonZero has no kernel"),
        (25, "(float[2,2] x) => (float[2,2] y) {y = Transpose(x)}", "at this version"),
        (24, "(int64[2] x, int64[2] p) => (int64[N] y) {y = Pad(x, p)}", "no kernel for int64"),
        (24, "(bool[2] c) => (bool[2] y) {y = Where(c, c, c)}", "no kernel for bool"),
        (
            24,
            "(float[4] x, int64[1] a) => (float[N] y) {k = Add(a, a) y, i = TopK(x, k)}",
            "k is computed, but read on the host",
        ),
        (
            24,
            "(int64[4] x, int64[1] n) => (int64[N] y) {z = Add(x, n) y = Reshape(z, n)}",
            "n is read on both sides",
        ),
        (
            24,
            f"({CELL}) => (float[2,1,1,4] y) {{y = GRU<hidden_size=4>(x, w, r)}}",
            "needs linear_before_reset",
        ),
        (
            24,
            f"({CELL}) => (float[2,1,1,12] y) "
            '{y = RNN<hidden_size=12, activations=["Relu"]>(x, w, r)}',
            "may not have activations",
        ),
        (
            24,
            f"({CELL}) => (float[2,1,1,3] y) {{y = LSTM<hidden_size=3>(x, w, r, , , , , r)}}",
            "peepholes",
        ),
        (
            24,
            f"({CELL}) => (float[2,1,1,3] y) {{v = Relu(w) y = LSTM<hidden_size=3>(x, v, r)}}",
            "repacks weights",
        ),
    ],
)
def test_the_check_catches_each_broken_rule(opset, graph, message):
    model = onnx.parser.parse_model(f'<ir_version: 12, opset_import: ["": {opset}]> g {graph}')
    (found,) = violations(model)
    assert message in found


def test_our_table_claims_no_more_than_onnxruntime_lists(data):
    listed = {}
    with (data / "cuda-kernels.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            versions = [int(number) for number in row["since_version"].rstrip("+").split("-")]
            types = dict(part.split("=") for part in row["types"].split("; ") if part)
            for version in range(versions[0], versions[-1] + 1):
                listed[row["domain"], row["op"], version] = types.get("T") or types.get("T1")
    for operator, kernel in KERNELS.items():
        assert kernel.types <= set(listed["ai.onnx", operator, kernel.since].split(","))
