"""Copying: a piece that the output layer leaves out can still be written if the source has it.

The encoder looks up the output vectors of each sentence's own pieces, and a step scores those
beside the output layer. For a row whose best token there is t, a copy c has the odds

    log P(c) / P(any token of the output layer) = logit(c) - logit(t) + log P(t | output layer)
"""

from typing import NamedTuple

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.graphs.builder import Value
from sampan.export.graphs.grid import Grid, padding_mask
from sampan.export.graphs.ranking import Predictions
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine.search import BANNED


class _Pieces(NamedTuple):
    """The states of each sentence's own pieces."""

    ids: State
    vectors: State
    biases: State  # `BANNED` for padding, a repeat, and a piece that the output layer has

    @classmethod
    def of(cls, layer: Affine) -> "_Pieces":
        return cls(
            State("copy_ids", "sentence", ["sentences", "source"], np.int64),
            State("copy_vectors", "sentence", ["sentences", layer.weight.shape[1], "source"]),
            State("copy_biases", "sentence", ["sentences", 1, "source"]),
        )


def start_copies(arithmetic: Float32, model: Model, tokens: Value, grid: Grid) -> list[State]:
    """Add the states to the encoder, and return them."""
    g, layer = arithmetic.graph, Affine.table(model, "output")
    pieces, ids = _Pieces.of(layer), g("Gather", tokens, grid.rows)
    pieces.ids.start(g, ids)
    pieces.vectors.start(g, g("Transpose", arithmetic.embed(layer, ids), perm=[0, 2, 1]))

    biases = np.full(len(layer.weight), BANNED, np.float32)
    biases[model.unwritten_ids] = layer.bias_with_bans()[model.unwritten_ids]
    is_same = g("Equal", g("Unsqueeze", ids, [2]), g("Unsqueeze", ids, [1]))
    firsts = g("ArgMax", g.cast(is_same, np.bool_, np.float32), axis=2, keepdims=0)
    is_first = g("Equal", g("GatherElements", grid.rows, firsts, axis=1), grid.rows)
    own = g("Where", is_first, g("Gather", biases, ids), BANNED)
    own = g("Add", own, padding_mask(g, grid.rows, np.float32))
    pieces.biases.start(g, g("Unsqueeze", own, [1]))
    return list(pieces)


def with_copies(
    arithmetic: Float32, model: Model, x: LinearInput, grid: Grid, found: Predictions
) -> Predictions:
    """The predictions of the output layer and the copies together. `x` is what that layer read."""
    g, layer, hidden = arithmetic.graph, Affine.table(model, "output"), _worked_out(arithmetic, x)
    pieces = _Pieces.of(layer)
    to_odds = _logits_to_odds(arithmetic, layer, hidden, found)
    products = g("MatMul", g("Gather", hidden, grid.rows), pieces.vectors.read(g))
    cells = g("Flatten", g("Add", products, pieces.biases.read(g)), axis=2)
    odds = g("Add", g("Gather", cells, g.input("cells", ["rows"])), to_odds)  # [rows, source]
    ids = g("Gather", pieces.ids.read(g), grid.places)

    rest = _as_one(layer.only(np.array(model.unwritten_ids)))
    rest_odds = g("Add", g("Gemm", hidden, rest.weight, np.asarray(rest.bias), transB=1), to_odds)
    all_odds = g("Pad", g("Concat", rest_odds, odds, axis=1), [0, 1, 0, 0])  # the layer's own are 1
    log_total = g("ReduceLogSumExp", all_odds, [1])

    candidates = g("Concat", found.log_probs, odds, axis=1)
    best, places = g.node("TopK", [candidates, g.input("k", [1])], 2)
    best_ids = g("GatherElements", g("Concat", found.ids, ids, axis=1), places, axis=1)

    given = g("Unsqueeze", g.input("given", ["rows", "given"]), [2])
    is_given = g("Equal", given, g("Unsqueeze", ids, [1]))  # [rows, given, source]
    as_copy = g("Where", is_given, g("Unsqueeze", odds, [1]), BANNED)
    of_given = g("Max", found.of_given, g("ReduceMax", as_copy, [2], keepdims=0))
    return Predictions(g("Sub", best, log_total), best_ids, g("Sub", of_given, log_total))


def _worked_out(arithmetic: Float32, x: LinearInput) -> Value:
    """A norm's true output."""
    g, hidden = arithmetic.graph, x.value
    if x.gain is not None:
        hidden = g("Mul", hidden, x.gain)
    return hidden if x.shift is None else g("Add", hidden, x.shift)


def _logits_to_odds(arithmetic: Float32, layer: Affine, hidden: Value, found: Predictions) -> Value:
    """log P(t | output layer) - logit(t): [rows, 1]"""
    g = arithmetic.graph
    top_id, top_log_prob = (g("Gather", part, 0, axis=1) for part in (found.ids, found.log_probs))
    product = g("ReduceSum", g("Mul", hidden, arithmetic.embed(layer, top_id)), [1], keepdims=0)
    top_logit = g("Add", product, g("Gather", layer.bias_with_bans(), top_id))
    return g("Unsqueeze", g("Sub", top_log_prob, top_logit), [1])


def _as_one(layer: Affine) -> Affine:
    """One output with about the probability of all of a layer's, if they are about equally likely.

    Label smoothing leaves the pieces that are left out a few percent, which scores should count.
    """
    bias = np.log(len(layer.weight)) + (0 if layer.bias is None else layer.bias.mean())
    vector = layer.weight.mean(axis=0, dtype=np.float32, keepdims=True)
    return Affine(vector, np.array([bias], np.float32))
