"""A small way to write ONNX graphs whose weights go straight to one shared file."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import TensorProto, helper, numpy_helper

from sampan.export.tensors import Array
from sampan.infer.engine.bundle import WEIGHTS

OPSET = 24
IR_VERSION = 12  # onnx's default is newer than onnxruntime 1.30 accepts

Value = str  # the name of a tensor in a graph
Shape = Sequence[int | str]
Operand = Value | float | Sequence[int] | Array | np.generic  # all but a Value become constants

_ALIGNMENT = 4096  # lets onnxruntime map a weight instead of copying it


class WeightFile:
    """External data for all graphs of a bundle."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._shared: dict[str, TensorProto] = {}

    def write(self, parts: Iterable[Array]) -> TensorProto:
        """Store one tensor, given in parts along its first axis."""
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        offset, rows = self._file.tell(), 0
        for part in parts:
            self._file.write(np.ascontiguousarray(part).view(np.uint8).data)
            rows += len(part)
        tensor = TensorProto(
            name=f"weight_{offset}",
            data_type=helper.np_dtype_to_tensor_dtype(part.dtype),
            dims=(rows, *part.shape[1:]),
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": WEIGHTS, "offset": offset, "length": self._file.tell() - offset}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor

    def write_once(self, key: str, parts: Callable[[], Iterable[Array]]) -> TensorProto:
        if key not in self._shared:
            self._shared[key] = self.write(parts())
        return self._shared[key]


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._initializers: dict[object, TensorProto] = {}
        self._output_names: dict[Value, str] = {}

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.int64) -> Value:
        self._inputs.append(_declare(name, shape, dtype))
        return name

    def output(self, name: str, value: Value, shape: Shape, dtype: DTypeLike = np.float32) -> None:
        # Renamed, since an Identity node would copy it.
        self._output_names[value] = name
        self._outputs.append(_declare(name, shape, dtype))

    def weight(self, tensor: TensorProto) -> Value:
        self._initializers[tensor.name] = tensor
        return tensor.name

    def __call__(self, operator: str, *inputs: Operand, **attributes: Any) -> Value:
        return self.node(operator, inputs, 1, **attributes)[0]

    def node(
        self, operator: str, inputs: Sequence[Operand], outputs: int, **attributes: Any
    ) -> list[Value]:
        name = f"{operator}_{len(self._nodes)}"
        values = [f"{name}:{index}" for index in range(outputs)]
        operands = [self._value(operand) for operand in inputs]
        self._nodes.append(helper.make_node(operator, operands, values, name, **attributes))
        return values

    def save(self, path: Path) -> None:
        for node in self._nodes:
            for values in (node.input, node.output):
                values[:] = [self._output_names.get(value, value) for value in values]
        used = {value for node in self._nodes for value in node.input}
        inputs = [declared for declared in self._inputs if declared.name in used]
        initializers = list(self._initializers.values())
        graph = helper.make_graph(self._nodes, path.stem, inputs, self._outputs, initializers)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="sampan"
        )
        path.write_bytes(model.SerializeToString())

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._initializers:
            name = f"constant_{len(self._initializers)}"
            self._initializers[key] = numpy_helper.from_array(array, name)
        return self._initializers[key].name


def _declare(name: str, shape: Shape, dtype: DTypeLike) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, list(shape))
