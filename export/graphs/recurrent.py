"""A recurrent network's encoder and its step, written into a graph."""

import numpy as np

from sampan.export.description import Recurrent
from sampan.export.graphs import cells
from sampan.export.graphs.arithmetic import Affine, Float32, Pending
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.grid import Grid, empty_cells
from sampan.export.graphs.precisions import ARITHMETIC
from sampan.export.graphs.ranking import add_best_tokens
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.options import Precision

# Kept without attention too, so that `state.onnx` is never an empty graph.
_SOURCE_MASK = State("source_mask", "sentence", ["sentences", 1, "source"])


def _states(network: Recurrent) -> list[State]:
    layers = [state for layer in range(network.layers) for state in _layer_states(network, layer)]
    memory = {"none": [], "dot": [_values(network)], "additive": [_values(network), _keys(network)]}
    return [_SOURCE_MASK, *memory[network.attention], *layers]


def add_encoder(g: Graph, model: Model, file: WeightFile, precision: Precision) -> list[State]:
    network, weights = model.network, model.weights
    assert isinstance(network, Recurrent)
    tokens = g.input("tokens", ["rows"])
    grid = g.input("grid", ["sentences", "columns"])
    lengths = g.input("lengths", ["sentences"], np.int32)
    floats = Float32(g, file, tokens)
    _SOURCE_MASK.start(g, g("Unsqueeze", empty_cells(g, grid), [1]))

    x = _embed(ARITHMETIC[precision](g, file, tokens), model, "encoder", tokens)
    x = g("Gather", x, g("Transpose", grid))  # [source, sentences, width]
    for layer in range(network.layers):
        x, last = cells.encoder_layer(floats, network, weights, layer, x, lengths)
        layer_states = _layer_states(network, layer)
        for part, state, value in zip(network.state_parts, layer_states, last, strict=True):
            if network.bridge != "none":
                value = _linear(floats, model, f"bridge.{part}", value)
            state.start(g, g("Tanh", value) if network.bridge == "tanh" else value)

    if network.attention != "none":
        _values(network).start(g, values := g("Transpose", x, perm=[1, 0, 2]))
    if network.attention == "additive":
        projection = g.weight(file.write([weights["attention.key.weight"].T]))
        _keys(network).start(g, g("Unsqueeze", g("MatMul", values, projection), [1]))
    return _states(network)


def add_step(g: Graph, model: Model, file: WeightFile, precision: Precision) -> None:
    network, weights = model.network, model.weights
    assert isinstance(network, Recurrent)
    tokens, parents = g.input("tokens", ["rows"]), g.input("parents", ["rows"])
    arithmetic = ARITHMETIC[precision](g, file, tokens)
    old = [
        [g("Gather", state.read(g), parents) for state in _layer_states(network, layer)]
        for layer in range(network.layers)
    ]

    x = _embed(arithmetic, model, "decoder", tokens)
    if network.attention == "additive":
        query = _linear(arithmetic, model, "attention.query", old[-1][0])
        x = g("Concat", x, _attend(g, model, network, query), axis=1)
    for layer in range(network.layers):
        new = cells.decoder_step(arithmetic, network.cell, weights, layer, x, old[layer])
        for state, value in zip(_layer_states(network, layer), new, strict=True):
            state.update(g, value)
        x = new[0]
    if network.attention == "dot":
        both = g("Concat", _attend(g, model, network, x), x, axis=1)
        x = g("Tanh", _linear(arithmetic, model, "attention.combine", both))

    output = Affine.table(weights, "output.weight")
    output = output._replace(bias=weights["output.bias"], banned=model.text.banned_ids)
    add_best_tokens(g, arithmetic.linear(Pending(x), output), network.target_vocabulary)


def _attend(g: Graph, model: Model, network: Recurrent, query: Value) -> Value:
    """[rows, query width] to [rows, memory width]. A sentence's hypotheses share its memory."""
    grid = Grid.from_inputs(g, 1, network.memory_width)
    values, queries = _values(network).read(g), g("Gather", query, grid.rows)
    if network.attention == "dot":
        scores = g("MatMul", queries, g("Transpose", values, perm=[0, 2, 1]))
        scores = g("Mul", scores, network.dot_scale)
    else:  # [sentences, columns, source, attention width]
        pairs = g("Tanh", g("Add", g("Unsqueeze", queries, [2]), _keys(network).read(g)))
        scores = g("Squeeze", g("MatMul", pairs, model.weights["attention.score.weight"].T), [3])
    return grid.pack(g("MatMul", g("Softmax", g("Add", scores, _SOURCE_MASK.read(g))), values))


def _embed(arithmetic: Float32, model: Model, stack: str, tokens: Value) -> Value:
    table = Affine.table(model.weights, f"{stack}.embedding.weight")
    return arithmetic.embed(table, tokens, model.network.embedding_scale)


def _linear(arithmetic: Float32, model: Model, name: str, x: Value) -> Value:
    return arithmetic.linear(Pending(x), Affine.named(model.weights, name))


def _layer_states(network: Recurrent, layer: int) -> list[State]:
    shape: list[int | str] = ["hypotheses", network.width]
    return [State(f"{part}_{layer}", "hypothesis", shape) for part in network.state_parts]


def _values(network: Recurrent) -> State:
    return State("memory_values", "sentence", ["sentences", "source", network.memory_width])


def _keys(network: Recurrent) -> State:
    return State("memory_keys", "sentence", ["sentences", 1, "source", network.attention_width])
