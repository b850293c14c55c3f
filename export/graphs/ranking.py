"""The end of a step graph: from logits to each row's best tokens."""

import math

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.model import Model
from sampan.infer.engine.graphs import LOGITS_BLOCK
from sampan.infer.engine.search import MOST_SPARE_CANDIDATES
from sampan.infer.options import MAX_BEAM_SIZE

_LEAST_BLOCKS = MAX_BEAM_SIZE + MOST_SPARE_CANDIDATES  # as many as any k


def add_best_tokens(arithmetic: Float32, x: LinearInput, model: Model) -> None:
    """Add the output layer, and the outputs `log_probs` and `ids`."""
    g, dtype, layer = arithmetic.graph, arithmetic.activation_type, Affine.table(model, "output")
    k, written = g.input("k", [1]), np.delete(np.arange(len(layer.weight)), [*model.unwritten_ids])
    if model.unwritten_ids:
        layer = layer.only(written)
    # TopK is slow for each element, and the k best tokens lie in the k blocks with the best peaks.
    if block := _block_size(len(written), dtype):
        layer = layer._replace(padding=-len(written) % block)
        log_probs = g("LogSoftmax", arithmetic.linear(x, layer))
        members = np.arange(len(written) + layer.padding).reshape(-1, block)
        peaks = arithmetic.peaks(g("Reshape", log_probs, [-1, *members.shape]))
        _, best_blocks = g.node("TopK", [peaks, k], 2, sorted=0)
        tokens = g("Flatten", g("Gather", members, best_blocks))  # [rows, k x block]
        best, places = g.node("TopK", [g("GatherElements", log_probs, tokens, axis=1), k], 2)
        ids = g("GatherElements", tokens, places, axis=1)
    else:
        best, ids = g.node("TopK", [g("LogSoftmax", arithmetic.linear(x, layer)), k], 2)
    if model.unwritten_ids:
        ids = g("Gather", written, ids)
    g.output("log_probs", g.cast(best, dtype, np.float32), ["rows", "k"])
    g.output("ids", ids, ["rows", "k"], np.int64)


def _block_size(vocabulary: int, dtype: type[np.floating]) -> int | None:
    """A size that keeps both top-ks short, if the vocabulary is large enough. A divisor is best."""
    ideal = 0.7 * vocabulary**0.5
    allowed = [LOGITS_BLOCK] if dtype == np.float16 else range(16, 513)
    sizes = [size for size in allowed if vocabulary // size >= _LEAST_BLOCKS]
    return min(
        sizes,
        key=lambda size: abs(math.log2(size / ideal)) + bool(vocabulary % size),
        default=None,
    )
