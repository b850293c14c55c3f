"""The two halves of any network, for a bundle's graphs and for the standalone one."""

from sampan.export.description import Recurrent
from sampan.export.graphs import recurrent, transformer
from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.cache import Cache
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.options import Precision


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
