"""Whether a graph would run wholly on onnxruntime's CUDA provider, judged without a GPU."""

from typing import NamedTuple

import onnx

FLOATS = frozenset({"float", "float16"})
NUMBERS = FLOATS | {"int32", "int64"}
ANY = NUMBERS | {"bool", "uint8"}


class Kernel(NamedTuple):
    since: int  # a kernel matches only this version of its operator
    types: frozenset  # of the first type parameter
    host_inputs: tuple = ()  # the places of inputs that it reads on the host


# Facts from onnxruntime's list of kernels and its source, for the operators that bundles use.
KERNELS = {
    **dict.fromkeys(["Add", "Mul", "Sub"], Kernel(14, NUMBERS)),
    **dict.fromkeys(["Concat", "Gather", "GatherElements"], Kernel(13, ANY)),
    **dict.fromkeys(["Cast", "Flatten", "TensorScatter", "Transpose"], Kernel(24, ANY)),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze"], Kernel(24, ANY, (1,))),
    **dict.fromkeys(["GRU", "LSTM", "RNN"], Kernel(22, FLOATS, (4,))),
    **dict.fromkeys(["Gemm", "LogSoftmax", "MatMul"], Kernel(13, FLOATS)),
    **dict.fromkeys(["Sigmoid", "Softmax", "Tanh"], Kernel(13, FLOATS)),
    **dict.fromkeys(["Greater", "Less"], Kernel(13, NUMBERS)),
    "Expand": Kernel(13, ANY, (1,)),
    "Gelu": Kernel(20, FLOATS),
    "LayerNormalization": Kernel(17, FLOATS),
    "Pad": Kernel(24, FLOATS, (1, 2, 3)),
    "RMSNormalization": Kernel(23, FLOATS),
    "ReduceMax": Kernel(20, NUMBERS, (1,)),
    "ReduceSum": Kernel(13, NUMBERS, (1,)),
    "Relu": Kernel(14, FLOATS),
    "ScatterElements": Kernel(18, ANY),
    "Split": Kernel(18, ANY, (1,)),
    "TopK": Kernel(24, NUMBERS, (1,)),
    "Where": Kernel(16, NUMBERS),
}

_CELL_ATTRIBUTES = {"direction", "hidden_size", "linear_before_reset"}


def violations(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    declared = [*graph.input, *graph.output, *graph.value_info]
    types = {value.name: value.type.tensor_type.elem_type for value in declared}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    computed = {value for node in graph.node for value in node.output}
    read_on_host, read_on_device, found = set(), set(), []

    if unknown := {
        node.op_type for node in graph.node if node.domain or node.op_type not in KERNELS
    }:
        return [f"{operator} has no kernel" for operator in unknown]  # nor do types follow from it
    for node in graph.node:
        kernel = KERNELS[node.op_type]
        if (
            onnx.defs.get_schema(node.op_type, model.opset_import[0].version).since_version
            != kernel.since
        ):
            found.append(f"{node.op_type} has no kernel at this version")
        typed = [
            node.input[node.op_type == "Where"],
            *(node.output if node.op_type == "Cast" else ()),
        ]
        for name in (onnx.TensorProto.DataType.Name(types[value]).lower() for value in typed):
            if name not in kernel.types:
                found.append(f"{node.op_type} has no kernel for {name}")
        found += _attribute_violations(node, computed)
        for place, value in enumerate(node.input):
            (read_on_host if place in kernel.host_inputs else read_on_device).add(value)

    found += [f"{value} is computed, but read on the host" for value in read_on_host & computed]
    both = read_on_host & read_on_device & {value.name for value in graph.input}
    return found + [f"{value} is read on both sides, so it is copied" for value in both]


def _attribute_violations(node, computed):
    if node.op_type not in ("GRU", "LSTM", "RNN"):
        return []
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    found = [f"{node.op_type} may not have {name}" for name in attributes.keys() - _CELL_ATTRIBUTES]
    if node.op_type == "GRU" and attributes.get("linear_before_reset") != 1:
        found.append("GRU needs linear_before_reset")
    if any(node.input[7:]):
        found.append("LSTM may not have peepholes")
    if computed.intersection(node.input[1:4]):
        found.append(f"{node.op_type} repacks weights that are computed")
    return found
