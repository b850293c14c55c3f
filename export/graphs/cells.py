"""PyTorch's RNN, GRU and LSTM cells in ONNX: over a whole sentence, and for one step."""

from collections.abc import Sequence

import numpy as np

from sampan.export.description import Cell, Recurrent
from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.graphs.builder import Value
from sampan.export.model import Weights
from sampan.export.tensors import checked

# Where PyTorch keeps each of ONNX's gates.
_GATE_ORDER: dict[Cell, list[int]] = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}


def encoder_layer(
    arithmetic: Float32, network: Recurrent, weights: Weights, layer: int, x: Value, lengths: Value
) -> tuple[Value, list[Value]]:
    """One layer over [source, sentences, inputs]: its outputs, and its last states.

    With `lengths` the operator skips padding in both directions. It stays in floats: the
    quantised LSTM has one scale for a batch, and there is no quantised GRU.
    """
    g = arithmetic.graph

    def operand(*kinds: str) -> Value:
        def gates(direction: str) -> list[np.typing.NDArray[np.float32]]:
            order = _GATE_ORDER[network.cell]
            names = (f"encoder.cell.{kind}_l{layer}{direction}" for kind in kinds)
            return [np.split(weights[name], len(order))[gate] for name in names for gate in order]

        stacked = np.stack([np.concatenate(gates(direction)) for direction in network.directions])
        return g.weight(arithmetic.file.write([checked(stacked, np.float32)]))

    outputs, *last = g.node(
        network.cell.upper(),
        [x, operand("weight_ih"), operand("weight_hh"), operand("bias_ih", "bias_hh"), lengths],
        1 + len(network.state_parts),
        hidden_size=network.encoder_width,
        direction="bidirectional" if network.bidirectional else "forward",
        **({"linear_before_reset": 1} if network.cell == "gru" else {}),
    )
    outputs = g("Reshape", g("Transpose", outputs, perm=[0, 2, 1, 3]), [0, 0, -1])
    return outputs, [g("Flatten", g("Transpose", part, perm=[1, 0, 2])) for part in last]


def decoder_step(
    arithmetic: Float32, cell: Cell, weights: Weights, layer: int, x: Value, old: Sequence[Value]
) -> list[Value]:
    """The new hidden state, and an LSTM's cell. Unlike the operators, products can be int8."""
    g = arithmetic.graph
    input_weight, state_weight, input_bias, state_bias = (
        weights[f"decoder.cell.{kind}_l{layer}"]
        for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )

    def product(value: Value, layer: Affine) -> Value:
        return arithmetic.linear(LinearInput(value), layer)

    def split(value: Value, parts: int) -> list[Value]:
        return g.node("Split", [value], parts, axis=1, num_outputs=parts)

    if cell == "gru":
        x_reset, x_keep, x_new = split(product(x, Affine(input_weight, input_bias)), 3)
        h_reset, h_keep, h_new = split(product(old[0], Affine(state_weight, state_bias)), 3)
        reset = g("Sigmoid", g("Add", x_reset, h_reset))
        keep = g("Sigmoid", g("Add", x_keep, h_keep))
        new = g("Tanh", g("Add", x_new, g("Mul", reset, h_new)))
        return [g("Add", new, g("Mul", keep, g("Sub", old[0], new)))]

    from_input = product(x, Affine(input_weight, input_bias + state_bias))
    gates = g("Add", from_input, product(old[0], Affine(state_weight)))
    if cell == "rnn":
        return [g("Tanh", gates)]
    write, keep, new, read = split(gates, 4)
    written = g("Mul", g("Sigmoid", write), g("Tanh", new))
    memory = g("Add", g("Mul", g("Sigmoid", keep), old[1]), written)
    return [g("Mul", g("Sigmoid", read), g("Tanh", memory)), memory]
