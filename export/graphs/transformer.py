"""A Transformer's encoder and its step, written into a graph."""

from collections.abc import Callable

import numpy as np

from sampan.export.description import RelativeBias
from sampan.export.graphs.alignment import choose_aligner
from sampan.export.graphs.builder import WATCHED_ATTENTION, Graph, Shape, Value, WeightFile
from sampan.export.graphs.cache import Cache, start_pools
from sampan.export.graphs.copying import start_copies, with_copies
from sampan.export.graphs.grid import Grid, padding_mask
from sampan.export.graphs.layers import Layers, Stream
from sampan.export.graphs.ranking import predict
from sampan.export.graphs.state import State, pool
from sampan.export.model import Model
from sampan.infer.options import Precision

_SLOT_POSITIONS = pool("slot_positions", 1, 1, np.int64)

_FirstBlock = Callable[[Stream, int], Stream]  # adds that of a decoder layer, given its number


def add_encoder(
    g: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> list[State]:
    """Add the encoder, and return the states that it starts."""
    layers = Layers(g, model, file, precision, cache)
    grid, network, attention = layers.grid, layers.network, layers.attention
    states = [_source_mask(layers)]

    # On the CPU a batch is encoded in chunks, each as narrow as it can be, into one wider memory.
    memory_grid = grid.with_rows("memory_grid", "source") if precision == "int8" else grid
    _source_mask(layers).start(g, _padding(layers, memory_grid))
    mask = layers.source_attention.source_mask(_padding(layers, grid))
    if isinstance(network.positions, RelativeBias):
        mask = g("Add", mask, _encoder_bias(layers, network.positions))

    x = layers.embed("encoder", grid.columns)
    for layer in range(network.encoder_layers):
        x = layers.encoder_attention(x, f"encoder.layers.{layer}.self_attention", mask)
        x = layers.feed_forward(x, f"encoder.layers.{layer}.feed_forward")

    encoded = layers.end_stack(x, "encoder")
    memories = [
        layers.memory(encoded, f"decoder.layers.{layer}.cross_attention", memory_grid)
        for layer in range(network.decoder_layers)
    ]
    for layer, memory in enumerate(memories):
        for state, value in zip(attention.memory(layer), memory, strict=True):
            state.start(g, value)
            states.append(state)
    if model.alignment_heads:
        states += choose_aligner(attention, model.alignment_heads).start(memories)
    if model.copies_source and model.unwritten_ids:
        states += start_copies(layers.arithmetic, model, layers.tokens, memory_grid)
    return states + (_start_cells(layers) if network.has_ssru else _start_cache(layers, cache))


def add_step(
    g: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> None:
    """Add one step of the decoder."""
    layers = Layers(g, model, file, precision, cache)
    network, attention = layers.network, layers.attention
    position = g.input("position", [])
    padding = _source_mask(layers).read(g)
    source_mask = attention.source_mask(padding)
    first_block = _ssru(layers) if network.has_ssru else _self_attention(layers, cache, position)

    x, every_query = layers.embed("decoder", position), []
    for layer in range(network.decoder_layers):
        name = f"decoder.layers.{layer}"
        memory = [state.read(g) for state in attention.memory(layer)]
        x = first_block(x, layer)
        x, queries = layers.cross_attention(x, f"{name}.cross_attention", source_mask, memory)
        x = layers.feed_forward(x, f"{name}.feed_forward")
        every_query.append(queries)
        if weights := attention.weights.get(queries):
            g.watched[f"{WATCHED_ATTENTION}{layer}"] = weights

    if model.alignment_heads:
        choose_aligner(attention, model.alignment_heads).add_output(every_query, padding)
    last = layers.packed(layers.end_stack(x, "decoder", network.output_scale))
    predictions = predict(layers.arithmetic, last, model)
    if model.copies_source and model.unwritten_ids:
        predictions = with_copies(layers.arithmetic, model, last, layers.grid, predictions)
    predictions.declare(layers.arithmetic)


def _start_cache(layers: Layers, cache: type[Cache]) -> list[State]:
    """Start what self-attention keeps of earlier steps."""
    g, network, attention = layers.graph, layers.network, layers.attention
    pools = [_SLOT_POSITIONS] if isinstance(network.positions, RelativeBias) else []
    for layer in range(network.decoder_layers):
        pools += attention.pools(layer)
    size = g.input("pool_shape", [4])  # sentences, 1, slots, 1
    start_pools(g, pools, size)
    return [*cache.start(g, size, attention.dtype), *pools]


def _self_attention(layers: Layers, cache: type[Cache], position: Value) -> _FirstBlock:
    past = cache(layers.grid, layers.attention.dtype)
    bias = None
    if isinstance(scheme := layers.network.positions, RelativeBias):
        bias = _decoder_bias(layers, scheme, past, position)
    mask = layers.attention.slot_mask(past.mask, bias)

    def add_block(x: Stream, layer: int) -> Stream:
        block = f"decoder.layers.{layer}.self_attention"
        return layers.cached_attention(x, block, mask, past, layers.attention.pools(layer))

    return add_block


def _start_cells(layers: Layers) -> list[State]:
    """Start each SSRU with a row of zeros for each sentence."""
    g, network = layers.graph, layers.network
    zeros = np.zeros((1, network.width), layers.attention.dtype)
    first_row = g("Mul", g.input("lengths", ["sentences"], np.int32), np.int32(0))
    cells = [_cell(layers, layer) for layer in range(network.decoder_layers)]
    for state in cells:
        state.start(g, g("Gather", zeros, first_row))
    return cells


def _ssru(layers: Layers) -> _FirstBlock:
    g, attention = layers.graph, layers.attention
    # In the layout of hidden states, so that one Gather both reorders a cell and lays it out.
    parents = attention.from_rows(g.input("parents", ["rows"]))

    def add_block(x: Stream, layer: int) -> Stream:
        state = _cell(layers, layer)
        previous = g("Gather", state.read(g), parents)
        x, cell = layers.ssru(x, f"decoder.layers.{layer}.ssru", previous)
        state.update(g, attention.to_rows(cell))
        return x

    return add_block


def _cell(layers: Layers, layer: int) -> State:
    shape: Shape = ["hypotheses", layers.network.width]
    return State(f"cell_{layer}", "hypothesis", shape, layers.attention.dtype)


def _source_mask(layers: Layers) -> State:
    return State("source_mask", "sentence", ["sentences", 1, 1, "source"], layers.attention.dtype)


def _padding(layers: Layers, grid: Grid) -> Value:
    """A mask of the grid's empty cells: [sentences, 1, 1, columns]."""
    g = layers.graph
    return g("Unsqueeze", padding_mask(g, grid.rows, layers.attention.dtype), [1, 2])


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
    """The relative position bias: [sentences, 1, slots, heads]."""
    g = layers.graph
    buckets = scheme.one_sided(np.arange(layers.model.text.max_positions))
    by_distance = layers.weights["decoder.position_bias.weight"][buckets].astype(
        layers.attention.dtype
    )
    now = g("Unsqueeze", g("Add", g("Mul", cache.grid.rows, 0), position), [1, 3])
    distances = g("Sub", position, g("Squeeze", cache.append(_SLOT_POSITIONS, now), [3]))
    return g("Gather", by_distance, distances)
