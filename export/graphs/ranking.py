"""The end of a step graph: from logits to each row's best tokens, and those that it is given."""

import math
from typing import NamedTuple

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.graphs.builder import Value
from sampan.export.model import Model
from sampan.infer.engine.graphs import LOGITS_BLOCK
from sampan.infer.engine.search import BANNED, MOST_SPARE_CANDIDATES
from sampan.infer.options import MAX_BEAM_SIZE

_LEAST_BLOCKS = MAX_BEAM_SIZE + MOST_SPARE_CANDIDATES  # as many as any k


class Predictions(NamedTuple):
    """What a step says of each row's next token."""

    log_probs: Value  # [rows, k], best first
    ids: Value  # [rows, k]
    of_given: Value  # [rows, given], log-probabilities

    def declare(self, arithmetic: Float32) -> None:
        """Make them the outputs `log_probs`, `ids` and `given_log_probs`."""
        g, dtype = arithmetic.graph, arithmetic.activation_type
        g.output("log_probs", self.log_probs, ["rows", "k"], dtype)
        g.output("ids", self.ids, ["rows", "k"], np.int64)
        g.output("given_log_probs", self.of_given, ["rows", "given"], dtype)


def predict(arithmetic: Float32, x: LinearInput, model: Model) -> Predictions:
    """Add the output layer, and rank its tokens."""
    g, dtype, layer = arithmetic.graph, arithmetic.activation_type, Affine.table(model, "output")
    vocabulary = len(layer.weight)
    written = np.delete(np.arange(vocabulary), [*model.unwritten_ids])
    if model.unwritten_ids:
        layer = layer.only(written)
    if block := _block_size(len(written), dtype):
        layer = layer._replace(padding=-len(written) % block)
    log_probs = g("LogSoftmax", arithmetic.linear(x, layer))
    best, ids = _best_tokens(arithmetic, log_probs, len(written) + layer.padding, block)

    given = g.input("given", ["rows", "given"])  # a search gives none, so this costs it nothing
    if model.unwritten_ids:
        ids = g("Gather", written, ids)
        places, bans = np.zeros(vocabulary, np.int64), np.full(vocabulary, BANNED, dtype)
        places[written], bans[written] = np.arange(len(written)), 0
        of_given = g("GatherElements", log_probs, g("Gather", places, given), axis=1)
        of_given = g("Add", of_given, g("Gather", bans, given))
    else:
        of_given = g("GatherElements", log_probs, given, axis=1)
    return Predictions(best, ids, of_given)


def _best_tokens(
    arithmetic: Float32, log_probs: Value, outputs: int, block: int | None
) -> list[Value]:
    """Each row's k best log-probabilities, and their places."""
    g = arithmetic.graph
    k = g.input("k", [1])
    if not block:
        return g.node("TopK", [log_probs, k], 2)
    # TopK is slow for each element, and the k best tokens lie in the k blocks with the best peaks.
    members = np.arange(outputs).reshape(-1, block)
    peaks = arithmetic.peaks(g("Reshape", log_probs, [-1, *members.shape]))
    _, best_blocks = g.node("TopK", [peaks, k], 2, sorted=0)
    tokens = g("Flatten", g("Gather", members, best_blocks))  # [rows, k x block]
    best, places = g.node("TopK", [g("GatherElements", log_probs, tokens, axis=1), k], 2)
    return [best, g("GatherElements", tokens, places, axis=1)]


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
