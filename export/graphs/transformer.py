"""A Transformer's encoder graph and step graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sampan.export.description import RelativeBias, Transformer
from sampan.export.graphs.arithmetic import Affine
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.cache import ANCESTORS, AppendOnlyCache, pool, start_cache
from sampan.export.graphs.grid import empty_cells
from sampan.export.graphs.layers import KeysValues, Layers
from sampan.export.graphs.ranking import add_best_tokens
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.options import Precision

_SOURCE_MASK = State("source_mask", "sentence", ["sentences", 1, 1, "source"])
_SLOT_POSITIONS = pool("slot_positions", 1, 1, np.int64)


def states(network: Transformer) -> list[State]:
    found = [_SOURCE_MASK, ANCESTORS]
    for layer in range(network.decoder_layers):
        found += _memory(network, layer) + _pools(network, layer)
    if isinstance(network.positions, RelativeBias):
        found.append(_SLOT_POSITIONS)
    return found


def build_encoder(model: Model, file: WeightFile, precision: Precision) -> Graph:
    layers = Layers(model, file, precision)
    g, grid, network = layers.graph, layers.grid, layers.network

    mask = g("Unsqueeze", empty_cells(g, grid.rows), [1, 2])
    _SOURCE_MASK.start(g, mask)
    if isinstance(network.positions, RelativeBias):
        mask = g("Add", mask, _encoder_bias(layers, network.positions))

    x = layers.embed("encoder", grid.columns)
    for layer in range(network.encoder_layers):
        name = f"encoder.layers.{layer}"
        x = layers.self_attention(x, f"{name}.self_attention", mask, lambda k, v: (k, v))
        x = layers.feed_forward(x, f"{name}.feed_forward")

    encoded = layers.end_stack(x, "encoder")
    for layer in range(network.decoder_layers):
        memory = layers.project(encoded, f"decoder.layers.{layer}.cross_attention", "key", "value")
        for state, value in zip(_memory(network, layer), memory, strict=True):
            state.start(g, value)
    start_cache(g, [state for state in states(network) if state.kind == "append_only"])
    return g


def build_decoder(model: Model, file: WeightFile, precision: Precision) -> Graph:
    layers = Layers(model, file, precision)
    g, network = layers.graph, layers.network
    position = g.input("position", [])
    cache = AppendOnlyCache(g, layers.grid)
    source_mask, mask = _SOURCE_MASK.read(g), cache.mask
    if isinstance(network.positions, RelativeBias):
        mask = g("Add", mask, _decoder_bias(layers, network.positions, cache, position))

    def remember(pools: Sequence[State], keys: Value, values: Value) -> KeysValues:
        return cache.append(pools[0], keys), cache.append(pools[1], values)

    x = layers.embed("decoder", position)
    for layer in range(network.decoder_layers):
        name, pools = f"decoder.layers.{layer}", _pools(network, layer)
        keys, values = (state.read(g) for state in _memory(network, layer))
        x = layers.self_attention(x, f"{name}.self_attention", mask, partial(remember, pools))
        x = layers.cross_attention(x, f"{name}.cross_attention", source_mask, (keys, values))
        x = layers.feed_forward(x, f"{name}.feed_forward")

    output = Affine.table(model.weights, "output.weight")
    output = output._replace(bias=model.weights.get("output.bias"), banned=model.text.banned_ids)
    logits = layers.arithmetic.linear(layers.end_stack(x, "decoder", network.output_scale), output)
    add_best_tokens(g, logits, network.target_vocabulary)
    return g


def _memory(network: Transformer, layer: int) -> list[State]:
    shape: list[int | str] = ["sentences", network.heads, "source", network.head_width]
    return [State(f"memory_{part}_{layer}", "sentence", shape) for part in ("keys", "values")]


def _pools(network: Transformer, layer: int) -> list[State]:
    return [pool(f"{p}_{layer}", network.heads, network.head_width) for p in ("keys", "values")]


def _encoder_bias(layers: Layers, scheme: RelativeBias) -> Value:
    """[heads, queries, keys]"""
    g, reach = layers.graph, layers.max_positions
    buckets = scheme.two_sided(np.arange(-reach, reach))
    by_offset = layers.weights["encoder.position_bias.weight"][buckets].T
    positions = g("Range", 0, layers.grid.width, 1)
    offsets = g("Sub", g("Add", positions, reach), g("Unsqueeze", positions, [1]))
    return g("Gather", by_offset, offsets, axis=1)


def _decoder_bias(
    layers: Layers, scheme: RelativeBias, cache: AppendOnlyCache, position: Value
) -> Value:
    """[sentences, heads, 1, slots]"""
    g = layers.graph
    buckets = scheme.one_sided(np.arange(layers.max_positions))
    by_distance = layers.weights["decoder.position_bias.weight"][buckets]
    now = g("Unsqueeze", g("Add", g("Mul", layers.grid.rows, 0), position), [1, 3])
    distances = g("Sub", position, g("Squeeze", cache.append(_SLOT_POSITIONS, now), [3]))
    return g("Transpose", g("Gather", by_distance, distances), perm=[0, 3, 1, 2])
