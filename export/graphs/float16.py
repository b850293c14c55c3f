"""fp16: products in half precision, and everything between them in fp32."""

import numpy as np
from onnx import TensorProto

from sampan.export.graphs.arithmetic import Affine, Float32, Pending
from sampan.export.graphs.builder import Graph, Value, WeightFile


class Float16(Float32):
    """A result that only further products read is never widened: its Cast is left unused."""

    table_type = product_type = np.float16

    def __init__(self, graph: Graph, file: WeightFile, rows: Value) -> None:
        super().__init__(graph, file, rows)
        self._full = Float32(graph, file, rows)
        self._halves: dict[Value, Value] = {}

    def operand(self, x: Value) -> Value:
        if x not in self._halves:
            self._halves[x] = self.graph("Cast", x, to=TensorProto.FLOAT16)
        return self._halves[x]

    def result(self, x: Value) -> Value:
        self._halves[full := self.graph("Cast", x, to=TensorProto.FLOAT)] = x
        return full

    def linear(self, x: Pending, layer: Affine) -> Value:
        return self._full.linear(x, layer) if layer.overflows else super().linear(x, layer)
