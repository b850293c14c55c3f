"""The two halves of any network, as a bundle's graphs or for the standalone one."""

from pathlib import Path

from sampan.export.description import Network, Recurrent
from sampan.export.graphs import recurrent, transformer
from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.cache import AppendOnlyCache, Cache, build_state_graph
from sampan.export.graphs.precisions import choose_arithmetic
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine import graphs
from sampan.infer.options import Precision


def write_graphs(
    model: Model, folder: Path, precision: Precision, watched: bool = False
) -> graphs.GraphSpec:
    """Write a bundle's three graphs and their weights. If `watched`, they are for calibration."""
    with (folder / graphs.WEIGHTS).open("wb") as file:
        weights, encoder, decoder = WeightFile(file), Graph(), Graph()
        states = add_encoder(encoder, model, weights, precision, AppendOnlyCache)
        add_step(decoder, model, weights, precision, AppendOnlyCache)
    for graph in (encoder, decoder) if watched else ():
        for name, value in graph.watched.items():
            graph.output(name, value, None)
    encoder.save(folder / graphs.ENCODER)
    decoder.save(folder / graphs.DECODER)
    build_state_graph(states).save(folder / graphs.STATE)
    network = model.network
    return graphs.GraphSpec(
        precision,
        network.source_vocabulary,
        network.target_vocabulary,
        model.text.max_positions,
        {state.name: state.kind for state in states},
        choose_arithmetic(precision, network).alignment,
        _widths(network),
    )


def add_encoder(
    graph: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> list[State]:
    """Add the encoder, and return the states that it starts."""
    if isinstance(model.network, Recurrent):
        return recurrent.add_encoder(graph, model, file, precision)
    return transformer.add_encoder(graph, model, file, precision, cache)


def add_step(
    graph: Graph, model: Model, file: WeightFile, precision: Precision, cache: type[Cache]
) -> None:
    """Add one step of the decoder."""
    if isinstance(model.network, Recurrent):
        recurrent.add_step(graph, model, file, precision)
    else:
        transformer.add_step(graph, model, file, precision, cache)


def _widths(network: Network) -> graphs.Widths:
    if isinstance(network, Recurrent):
        gates = 4 * max(network.width, network.memory_width)
        hidden = max(gates, network.source_embedding, network.decoder_input_width)
        return graphs.Widths(hidden, heads=0, scorer=max(1, network.attention_width))
    hidden = max(network.width, network.feed_forward, 3 * network.heads * network.head_width)
    return graphs.Widths(hidden, network.heads, scorer=network.heads)
