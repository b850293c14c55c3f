"""A Transformer's encoder and its step, written into a graph."""

import numpy as np

from sampan.export.description import RelativeBias
from sampan.export.graphs.builder import Graph, Value, WeightFile
from sampan.export.graphs.cache import Cache, start_pools
from sampan.export.graphs.grid import padding_mask
from sampan.export.graphs.layers import Layers
from sampan.export.graphs.ranking import add_best_tokens
from sampan.export.graphs.state import State, pool
from sampan.export.model import Model
from sampan.infer.options import Precision

_SLOT_POSITIONS = pool("slot_positions", 1, 1, np.int64)


def add_encoder(
    g: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> list[State]:
    """Add the encoder, and return the states that it starts."""
    layers = Layers(g, model, file, precision, cache)
    grid, network, attention = layers.grid, layers.network, layers.attention
    states, pools = [_source_mask(layers)], []

    mask = g("Unsqueeze", padding_mask(g, grid.rows, attention.dtype), [1, 2])
    _source_mask(layers).start(g, mask)
    mask = attention.source_mask(mask)
    if isinstance(network.positions, RelativeBias):
        mask = g("Add", mask, _encoder_bias(layers, network.positions))
        pools.append(_SLOT_POSITIONS)

    x = layers.embed("encoder", grid.columns)
    for layer in range(network.encoder_layers):
        x = layers.encoder_attention(x, f"encoder.layers.{layer}.self_attention", mask)
        x = layers.feed_forward(x, f"encoder.layers.{layer}.feed_forward")

    encoded = layers.end_stack(x, "encoder")
    for layer in range(network.decoder_layers):
        memory = layers.memory(encoded, f"decoder.layers.{layer}.cross_attention")
        for state, value in zip(attention.memory(layer), memory, strict=True):
            state.start(g, value)
            states.append(state)
        pools += attention.pools(layer)
    size = g.input("pool_shape", [4])  # sentences, 1, slots, 1
    start_pools(g, pools, size)
    return [*states, *cache.start(g, size, attention.dtype), *pools]


def add_step(
    g: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> None:
    """Add one step of the decoder."""
    layers = Layers(g, model, file, precision, cache)
    network, attention, past = (
        layers.network,
        layers.attention,
        cache(layers.grid, layers.attention.dtype),
    )
    position = g.input("position", [])
    source_mask, mask = attention.source_mask(_source_mask(layers).read(g)), past.mask
    if isinstance(network.positions, RelativeBias):
        mask = g("Add", mask, _decoder_bias(layers, network.positions, past, position))

    x = layers.embed("decoder", position)
    for layer in range(network.decoder_layers):
        name, pools = f"decoder.layers.{layer}", attention.pools(layer)
        memory = [state.read(g) for state in attention.memory(layer)]
        x = layers.cached_attention(x, f"{name}.self_attention", mask, past, pools)
        x = layers.cross_attention(x, f"{name}.cross_attention", source_mask, memory)
        x = layers.feed_forward(x, f"{name}.feed_forward")

    last = layers.end_stack(x, "decoder", network.output_scale)
    add_best_tokens(layers.arithmetic, layers.packed(last), model)


def _source_mask(layers: Layers) -> State:
    return State("source_mask", "sentence", ["sentences", 1, 1, "source"], layers.attention.dtype)


def _encoder_bias(layers: Layers, scheme: RelativeBias) -> Value:
    """The relative position bias: [heads, queries, keys]."""
    g, reach = layers.graph, layers.model.text.max_positions + layers.arithmetic.alignment
    buckets = scheme.two_sided(np.arange(-reach, reach))
    by_offset = layers.weights["encoder.position_bias.weight"][buckets].T.astype(
        layers.attention.dtype
    )
    positions = g.input("positions", ["columns"])  # Range would want the width on the host too
    offsets = g("Sub", g("Add", positions, reach), g("Unsqueeze", positions, [1]))
    return g("Gather", by_offset, offsets, axis=1)


def _decoder_bias(layers: Layers, scheme: RelativeBias, cache: Cache, position: Value) -> Value:
    """The relative position bias: [sentences, heads, 1, slots]."""
    g = layers.graph
    buckets = scheme.one_sided(np.arange(layers.model.text.max_positions))
    by_distance = layers.weights["decoder.position_bias.weight"][buckets].astype(
        layers.attention.dtype
    )
    now = g("Unsqueeze", g("Add", g("Mul", cache.grid.rows, 0), position), [1, 3])
    distances = g("Sub", position, g("Squeeze", cache.append(_SLOT_POSITIONS, now), [3]))
    return g("Transpose", g("Gather", by_distance, distances), perm=[0, 3, 1, 2])
