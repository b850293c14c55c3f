"""A small way to write ONNX graphs whose weights go straight to one shared file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import TensorProto, helper, numpy_helper

from sampan.export.tensors import Array
from sampan.infer.engine.graphs import WEIGHTS

OPSET = 24
CONTRIB = "com.microsoft"  # the domain of onnxruntime's own operators
IR_VERSION = 12  # onnx's default is newer than onnxruntime 1.30 accepts

# The outputs of graphs for calibration begin with these.
WATCHED_NORM = "watched_norm_"  # and end with a norm's owner: its input, [rows, width]
WATCHED_ATTENTION = "watched_attention_"  # and a layer: [sentences, heads, columns, source]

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

    def write_once(self, key: str, parts: Iterable[Array]) -> TensorProto:
        """Like `write`, unless a tensor with this key is there already."""
        if key not in self._shared:
            self._shared[key] = self.write(parts)
        return self._shared[key]


class Graph:
    """An ONNX graph under construction. Calling it adds a node, and returns its output."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        """A loop's body has an outer graph, whose values it may read and which holds constants."""
        self._prefix = "body_" if outer else ""
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._initializers: dict[object, TensorProto] = outer._initializers if outer else {}
        self._output_names: dict[Value, str] = {}
        self.watched: dict[str, Value] = {}  # by name, what calibration may make outputs of

    def input(self, name: str, shape: Shape | None, dtype: DTypeLike = np.int64) -> Value:
        """Declare an input. One that no node reads is left out of the saved graph."""
        if name not in {declared.name for declared in self._inputs}:
            self._inputs.append(_declare(name, shape, dtype))
        return name

    def optional_input(self, name: str, default: np.generic) -> Value:
        """Declare a scalar input of ONNX's optional type, and return its value or the default.

        An initializer of the same name would be simpler, but onnxruntime-node never overrides one.
        """
        kind = helper.make_optional_type_proto(_declare(name, [], default.dtype).type)
        self._inputs.append(helper.make_value_info(name, kind))
        given, absent = Graph(self), Graph(self)
        given.output(f"{name}_given", given("OptionalGetElement", name), [], default.dtype)
        absent.output(f"{name}_default", absent("Identity", default), [], default.dtype)
        is_given = self("OptionalHasElement", name)
        return self("If", is_given, then_branch=given.as_body(), else_branch=absent.as_body())

    def output(
        self, name: str, value: Value, shape: Shape | None, dtype: DTypeLike = np.float32
    ) -> None:
        """Declare an output. The value is renamed, since an Identity node would copy it."""
        self._output_names[value] = name
        self._outputs.append(_declare(name, shape, dtype))

    def weight(self, tensor: TensorProto) -> Value:
        """Use a tensor of the weight file."""
        self._initializers[tensor.name] = tensor
        return tensor.name

    def __call__(self, operator: str, *inputs: Operand, **attributes: Any) -> Value:
        return self.node(operator, inputs, 1, **attributes)[0]

    def node(
        self, operator: str, inputs: Sequence[Operand], outputs: int, **attributes: Any
    ) -> list[Value]:
        """Add a node with several outputs."""
        name = f"{self._prefix}{operator}_{len(self._nodes)}"
        values = [f"{name}:{index}" for index in range(outputs)]
        operands = [self._value(operand) for operand in inputs]
        self._nodes.append(helper.make_node(operator, operands, values, name, **attributes))
        return values

    def cast(self, x: Value, source: DTypeLike, target: DTypeLike) -> Value:
        """`x` in another type, with no node if the two are the same."""
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        return x if source == target else self("Cast", x, to=to)

    def as_body(self) -> onnx.GraphProto:
        """The graph as the body of a `Loop`, or a branch of an `If`."""
        return helper.make_graph(self._live_nodes()[0], "body", self._inputs, self._outputs)

    def save(self, path: Path) -> None:
        """Write the graph, without the nodes that no output depends on."""
        nodes, used = self._live_nodes()
        inputs = [declared for declared in self._inputs if declared.name in used]
        initializers = [tensor for tensor in self._initializers.values() if tensor.name in used]
        graph = helper.make_graph(nodes, path.stem, inputs, self._outputs, initializers)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="sampan"
        )
        path.write_bytes(model.SerializeToString())

    def _live_nodes(self) -> tuple[list[onnx.NodeProto], set[Value]]:
        """The nodes that an output depends on, and every value that they read."""
        live, used = [], set(self._output_names.values())
        for node in reversed(self._nodes):
            for values in (node.input, node.output):
                values[:] = [self._output_names.get(value, value) for value in values]
            if used.intersection(node.output):
                live.append(node)
                inner = [step for attribute in node.attribute for step in attribute.g.node]
                used.update(value for step in (node, *inner) for value in step.input)
        return live[::-1], used

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if type(operand) is float else None)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._initializers:
            name = f"constant_{len(self._initializers)}"
            self._initializers[key] = numpy_helper.from_array(array, name)
        return self._initializers[key].name


class Inlined(Graph):
    """A part of a larger graph. Its inputs are values of that graph, and so are its `results`."""

    def __init__(self, host: Graph, given: Mapping[str, Value]) -> None:
        super().__init__(host)
        self._prefix, self._nodes, self._given = host._prefix, host._nodes, given
        self.results: dict[str, Value] = {}

    def input(self, name: str, shape: Shape | None, dtype: DTypeLike = np.int64) -> Value:
        return self._given.get(name, name)  # one that is not given must feed only unused results

    def output(
        self, name: str, value: Value, shape: Shape | None, dtype: DTypeLike = np.float32
    ) -> None:
        self.results[name] = value


def _declare(name: str, shape: Shape | None, dtype: DTypeLike) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, None if shape is None else list(shape))
