"""A recurrent network's encoder and its step, written into a graph."""

from itertools import chain

import numpy as np

from sampan.export.description import Recurrent
from sampan.export.graphs import cells
from sampan.export.graphs.alignment import add_attention_output
from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.graphs.builder import Graph, Shape, Value, WeightFile
from sampan.export.graphs.grid import Grid, padding_mask
from sampan.export.graphs.precisions import choose_arithmetic
from sampan.export.graphs.ranking import predict
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.options import Precision


class _States:
    """The states of a recurrent network."""

    def __init__(self, network: Recurrent, dtype: type[np.floating]) -> None:
        def per_sentence(name: str, *shape: int | str) -> State:
            return State(name, "sentence", ["sentences", *shape], dtype)

        # Kept without attention too, so that `state.onnx` is never an empty graph.
        self.mask = per_sentence("source_mask", 1, "source")
        self.values = per_sentence("memory_values", "source", network.memory_width)
        self.keys = per_sentence("memory_keys", 1, "source", network.attention_width)
        shape: Shape = ["hypotheses", network.width]
        self.layers = [
            [State(f"{part}_{layer}", "hypothesis", shape, dtype) for part in network.state_parts]
            for layer in range(network.layers)
        ]
        memory = {"none": [], "dot": [self.values], "additive": [self.values, self.keys]}
        self.all = [self.mask, *memory[network.attention], *chain(*self.layers)]


def add_encoder(g: Graph, model: Model, file: WeightFile, precision: Precision) -> list[State]:
    """Add the encoder, and return the states that it starts. Its cells are always fp32."""
    network, weights = model.network, model.weights
    assert isinstance(network, Recurrent)
    tokens = g.input("tokens", ["rows"])
    grid = g.input("grid", ["sentences", "columns"])
    lengths = g.input("lengths", ["sentences"], np.int32)
    floats, arithmetic = (
        Float32(g, file, tokens),
        choose_arithmetic(precision, network)(g, file, tokens),
    )
    states = _States(network, dtype := arithmetic.activation_type)
    states.mask.start(g, g("Unsqueeze", padding_mask(g, grid, dtype), [1]))

    def start(state: State, value: Value) -> None:
        state.start(g, g.cast(value, np.float32, dtype))

    x = g.cast(_embed(arithmetic, model, "encoder", tokens), dtype, np.float32)
    x = g("Gather", x, g("Transpose", grid))  # [source, sentences, width]
    for layer, carried in enumerate(states.layers):
        x, last = cells.encoder_layer(floats, network, weights, layer, x, lengths)
        for part, state, value in zip(network.state_parts, carried, last, strict=True):
            if network.bridge != "none":
                value = _linear(floats, model, f"bridge.{part}", value)
            start(state, g("Tanh", value) if network.bridge == "tanh" else value)

    if network.attention != "none":
        start(states.values, values := g("Transpose", x, perm=[1, 0, 2]))
    if network.attention == "additive":
        projection = g.weight(file.write([weights["attention.key.weight"].T]))
        start(states.keys, g("Unsqueeze", g("MatMul", values, projection), [1]))
    return states.all


def add_step(g: Graph, model: Model, file: WeightFile, precision: Precision) -> None:
    """Add one step of the decoder."""
    network, weights = model.network, model.weights
    assert isinstance(network, Recurrent)
    tokens, parents = g.input("tokens", ["rows"]), g.input("parents", ["rows"])
    arithmetic = choose_arithmetic(precision, network)(g, file, tokens)
    states = _States(network, arithmetic.activation_type)
    old = [[g("Gather", state.read(g), parents) for state in carried] for carried in states.layers]

    x = _embed(arithmetic, model, "decoder", tokens)
    if network.attention == "additive":
        query = _linear(arithmetic, model, "attention.query", old[-1][0])
        x = g("Concat", x, _attend(g, model, states, query), axis=1)
    for layer, carried in enumerate(states.layers):
        new = cells.decoder_step(arithmetic, network.cell, weights, layer, x, old[layer])
        for state, value in zip(carried, new, strict=True):
            state.update(g, value)
        x = new[0]
    if network.attention == "dot":
        both = g("Concat", _attend(g, model, states, x), x, axis=1)
        x = g("Tanh", _linear(arithmetic, model, "attention.combine", both))
    predict(arithmetic, LinearInput(x), model).declare(arithmetic)


def _attend(g: Graph, model: Model, states: _States, query: Value) -> Value:
    """[rows, query width] to [rows, memory width]. A sentence's hypotheses share its memory."""
    network, dtype = model.network, states.values.dtype
    assert isinstance(network, Recurrent)
    grid = Grid.from_inputs(g, 1, network.memory_width)
    values, queries = states.values.read(g), g("Gather", query, grid.rows)
    if network.attention == "dot":
        scores = g("MatMul", queries, g("Transpose", values, perm=[0, 2, 1]))
        scores = g("Mul", scores, np.array(network.dot_scale, dtype))
    else:  # [sentences, columns, source, attention width]
        pairs = g("Tanh", g("Add", g("Unsqueeze", queries, [2]), states.keys.read(g)))
        scorer = model.weights["attention.score.weight"].T.astype(dtype)
        scores = g("Squeeze", g("MatMul", pairs, scorer), [3])
    weights = g("Softmax", g("Add", scores, states.mask.read(g)))
    add_attention_output(g, weights, dtype)
    return grid.pack(g("MatMul", weights, values))


def _embed(arithmetic: Float32, model: Model, stack: str, tokens: Value) -> Value:
    table = Affine.table(model, f"{stack}.embedding")
    return arithmetic.embed(table, tokens, model.network.embedding_scale)


def _linear(arithmetic: Float32, model: Model, name: str, x: Value) -> Value:
    return arithmetic.linear(LinearInput(x), Affine.named(model.weights, name))
