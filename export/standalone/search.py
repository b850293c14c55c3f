"""The reference beam search as one graph: the encoder, then a `Loop` around the step.

Every sentence has `beam_size` rows to the end. A row without a hypothesis has the sum `_DEAD`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from onnx import TensorProto

from sampan.export.graphs.builder import Graph, Inlined, Operand, Value, WeightFile
from sampan.export.graphs.cache import PlainCache
from sampan.export.graphs.networks import add_encoder, add_step
from sampan.export.graphs.state import State
from sampan.export.model import Model
from sampan.infer.engine.graphs import NEXT
from sampan.infer.engine.search import BANNED
from sampan.infer.options import Precision, SearchOptions
from sampan.infer.text.tokens.spec import CAP_ALLOWANCE, TextSpec
from sampan.infer.writing.languages import Language

_NOT_FORCED = -1
_DEAD = -1e9


class Scalars(Struct, frozen=True):
    """The graph's optional inputs."""

    beam_size: int
    length_penalty: float
    max_length: int  # 0 gives each sentence its own cap
    forced_id: int

    @classmethod
    def defaults(cls, target: Language) -> Self:
        """The values that the graph uses for a target language when it is given none."""
        search, forced_id = SearchOptions(), next(iter(target.forced_ids), _NOT_FORCED)
        return cls(search.beam_size, search.length_penalty, 0, forced_id)


class _Constants(NamedTuple):
    """What stays the same through the loop."""

    beam_size: Value
    length_penalty: Value
    forced_id: Value
    first_free: Value  # the position of the first token that is not forced
    caps: Value  # [sentences, 1], in free tokens
    positions: Value  # 0, 1, ... up to the longest output
    end_id: int


class _Beams(NamedTuple):
    """What the search carries from step to step."""

    tokens: Value  # [rows]
    parents: Value  # [rows]
    history: Value  # [rows, positions]
    finished: Value  # [sentences, 1], a count
    best_tokens: Value  # [sentences, positions]
    best_lengths: Value  # [sentences, 1], without the end token
    best_scores: Value  # [sentences, 1]
    sums: Value  # [sentences, beam]


_BEAM_TYPES = [np.int64] * 6 + [np.float32] * 2
_Candidates = tuple[Value, Value, Value]  # sums, parent rows and tokens: [sentences, 2 x beam]


def build_search(
    model: Model, file: WeightFile, precision: Precision, defaults: Scalars, unknown_id: int | None
) -> Graph:
    """Build the graph from source ids to target ids, with its weights in `file`."""
    g = Graph()
    ids, lengths = g.input("source_ids", ["batch", "length"]), g.input("source_lengths", ["batch"])
    fixed = _read_constants(g, model.text, lengths, defaults)
    if unknown_id is not None:  # a tokenizer's pieces that the model lacks are past its vocabulary
        ids = g("Where", g("Less", ids, model.network.source_vocabulary), ids, unknown_id)
    encoder = Inlined(g, _encoder_inputs(g, ids, lengths))
    states = add_encoder(encoder, model, file, precision, PlainCache)
    changing = [state for state in states if state.kind != "sentence"]

    layout = _step_layout(g, lengths, fixed.beam_size)
    k = g("Unsqueeze", g("Min", g("Add", fixed.beam_size, 1), model.network.target_vocabulary), [0])
    body = Graph(outer=g)
    position = body.input("position", [])
    body.input("goes_on", [], np.bool_)
    beams = _Beams(*map(body.input, _Beams._fields, [None] * len(_BEAM_TYPES), _BEAM_TYPES))
    carried_inputs = {state.name: body.input(state.name, None, state.dtype) for state in changing}
    given = {"tokens": beams.tokens, "parents": beams.parents, "position": position, "k": k}
    step = Inlined(body, encoder.results | layout | carried_inputs | given)
    add_step(step, model, file, precision, PlainCache)
    candidates = _best_candidates(body, fixed, beams, position, step)
    _close_body(body, _advance(body, fixed, beams, position, candidates), changing, step)

    first = [*_start(g, fixed, model.text, layout), *(encoder.results[s.name] for s in changing)]
    operands: list[Operand] = [g("Size", fixed.positions), np.bool_(True), *first]
    last = g.node("Loop", operands, len(first), body=body.as_body())
    _add_outputs(g, fixed, _Beams(*last[: len(_BEAM_TYPES)]))
    return g


def _read_constants(g: Graph, text: TextSpec, lengths: Value, defaults: Scalars) -> _Constants:
    beam_size = g.optional_input("beam_size", np.int64(defaults.beam_size))
    length_penalty = g.optional_input("length_penalty", np.float32(defaults.length_penalty))
    max_length = g.optional_input("max_length", np.int64(defaults.max_length))
    forced = g.optional_input("forced_id", np.int64(defaults.forced_id))

    scaled = g("Mul", g("Cast", lengths, to=TensorProto.DOUBLE), np.float64(text.length_ratio))
    rounded_down = g("Cast", scaled, to=TensorProto.INT64)  # Ceil has no double kernel everywhere
    has_rest = g("Greater", scaled, g("Cast", rounded_down, to=TensorProto.DOUBLE))
    own_caps = g("Add", g("Add", rounded_down, _count(g, has_rest)), CAP_ALLOWANCE)
    caps = g("Where", g("Greater", max_length, 0), max_length, own_caps)
    caps = g("Min", caps, text.output_cap(text.max_source_length))
    first_free = _count(g, g("Greater", forced, _NOT_FORCED))
    positions = g("Range", 0, g("Add", g("ReduceMax", caps, keepdims=0), first_free), 1)
    caps = g("Unsqueeze", caps, [1])
    return _Constants(beam_size, length_penalty, forced, first_free, caps, positions, text.end_id)


def _encoder_inputs(g: Graph, ids: Value, lengths: Value) -> dict[str, Value]:
    """What a bundle's runtime works out on the host."""
    width = g("ReduceMax", lengths, keepdims=0)
    positions = g("Range", 0, width, 1)
    filled = g("Less", positions, g("Unsqueeze", lengths, [1]))
    cells = g("NonZero", filled)  # [2, rows]
    firsts = g("Unsqueeze", g("CumSum", lengths, 0, exclusive=1), [1])
    grid = g("Where", filled, g("Add", firsts, positions), -1)
    return {
        "tokens": g("GatherND", ids, g("Transpose", cells)),
        "grid": grid,
        "memory_grid": grid,
        "places": g("Gather", cells, 0),
        "columns": g("Gather", cells, 1),
        "width": width,
        "positions": positions,
        "lengths": g("Cast", lengths, to=TensorProto.INT32),
        "pool_shape": g("Concat", g("Shape", lengths), [1, 0, 1], axis=0),
    }


def _step_layout(g: Graph, lengths: Value, beam_size: Value) -> dict[str, Value]:
    rows = g("Range", 0, g("Mul", g("Size", lengths), beam_size), 1)
    shape = g("Concat", [-1], g("Unsqueeze", beam_size, [0]), axis=0)
    places, columns = g("Div", rows, beam_size), g("Mod", rows, beam_size)
    grid = g("Reshape", rows, shape)
    return {"grid": grid, "places": places, "columns": columns, "cells": rows, "width": beam_size}


def _start(g: Graph, fixed: _Constants, text: TextSpec, layout: dict[str, Value]) -> _Beams:
    row_zeros, zeros = g("Mul", layout["places"], 0), g("Mul", fixed.caps, 0)
    blank = g("Add", g("Mul", fixed.positions, 0), text.end_id)
    is_first = g("Equal", g("Mod", layout["grid"], fixed.beam_size), 0)
    return _Beams(
        tokens=g("Add", row_zeros, text.start_id),
        parents=layout["places"],
        history=g("Add", g("Unsqueeze", row_zeros, [1]), blank),
        finished=zeros,
        best_tokens=g("Add", zeros, blank),
        best_lengths=zeros,
        best_scores=g("Add", g("Cast", zeros, to=TensorProto.FLOAT), -np.inf),
        sums=g("Where", is_first, 0.0, _DEAD),
    )


def _advance(
    g: Graph, fixed: _Constants, beams: _Beams, position: Value, candidates: _Candidates
) -> _Beams:
    """One turn of `sampan.infer.engine.search`, without pruning."""
    beam_size, end, (sums, parents, tokens) = fixed.beam_size, fixed.end_id, candidates

    def pick(values: Value, columns: Value) -> Value:
        return g("GatherElements", values, columns, axis=1)

    def extend(columns: Value) -> tuple[Value, Value, Value]:
        """The tokens, parents and histories of some candidates, as rows."""
        new, rows = (g("Reshape", pick(values, columns), [-1]) for values in (tokens, parents))
        is_now = g("Equal", fixed.positions, position)
        history = g("Gather", beams.history, rows)
        return new, rows, g("Where", is_now, g("Unsqueeze", new, [1]), history)

    viable, length = g("Greater", sums, BANNED / 2), g("Add", position, 1)
    at_cap = g("LessOrEqual", g("Add", fixed.caps, fixed.first_free), length)
    ends = g("Or", g("Equal", tokens, end), at_cap)
    in_beam = g("Less", g("Range", 0, g("Mul", beam_size, 2), 1), beam_size)
    finishing = g("And", g("And", viable, ends), in_beam)
    finished = g("Add", beams.finished, g("ReduceSum", _count(g, finishing), [1]))

    divisor = g("Pow", g("Cast", length, to=TensorProto.FLOAT), fixed.length_penalty)
    scores = g("Where", finishing, g("Div", sums, divisor), -np.inf)
    score, column = g.node("TopK", [scores, [1]], 2)
    better = g("Greater", score, beams.best_scores)
    own_length = g("Sub", length, _count(g, g("Equal", pick(tokens, column), end)))

    goes_on = g("And", g("And", viable, g("Not", ends)), g("Less", finished, beam_size))
    rivals = g("Where", goes_on, sums, _DEAD)
    kept_sums, kept = g.node("TopK", [rivals, g("Unsqueeze", beam_size, [0])], 2)
    return _Beams(
        *extend(kept),
        finished=finished,
        best_tokens=g("Where", better, extend(column)[2], beams.best_tokens),
        best_lengths=g("Where", better, own_length, beams.best_lengths),
        best_scores=g("Where", better, score, beams.best_scores),
        sums=kept_sums,
    )


def _best_candidates(
    g: Graph, fixed: _Constants, beams: _Beams, position: Value, step: Inlined
) -> _Candidates:
    """Each sentence's best extensions, from the best tokens of each of its rows."""
    log_probs = g("Cast", step.results["log_probs"], to=TensorProto.FLOAT)
    ids, end = step.results["ids"], fixed.end_id
    k = g("Gather", g("Shape", ids), 1)
    is_forced = g("Less", position, fixed.first_free)
    only_first = g("Where", g("Equal", g("Range", 0, k, 1), 0), 0.0, _DEAD)
    log_probs = g("Where", is_forced, only_first, log_probs)
    ids = g("Where", is_forced, fixed.forced_id, ids)
    is_empty = g("And", g("Equal", position, fixed.first_free), g("Equal", ids, end))
    totals = g("Add", g("Reshape", beams.sums, [-1, 1]), g("Where", is_empty, _DEAD, log_probs))

    by_sentence = g("Concat", g("Shape", fixed.caps, end=1), [-1], axis=0)
    count = g("Unsqueeze", g("Mul", fixed.beam_size, 2), [0])
    sums, order = g.node("TopK", [g("Reshape", totals, by_sentence), count], 2)
    first_rows = g("Range", 0, g("Size", beams.sums), fixed.beam_size)
    parents = g("Add", g("Unsqueeze", first_rows, [1]), g("Div", order, k))
    return sums, parents, g("GatherElements", g("Reshape", ids, by_sentence), order, axis=1)


def _close_body(body: Graph, beams: _Beams, states: Sequence[State], step: Inlined) -> None:
    alive = body("Greater", body("ReduceMax", beams.sums, keepdims=0), BANNED / 2)
    body.output(NEXT + "goes_on", alive, [], np.bool_)
    for name, value, dtype in zip(_Beams._fields, beams, _BEAM_TYPES, strict=True):
        body.output(NEXT + name, value, None, dtype)
    for state in states:
        body.output(NEXT + state.name, step.results[NEXT + state.name], None, state.dtype)


def _add_outputs(g: Graph, fixed: _Constants, beams: _Beams) -> None:
    bounds = fixed.first_free, g("ReduceMax", beams.best_lengths, keepdims=0)
    ids = g("Slice", beams.best_tokens, *(g("Unsqueeze", bound, [0]) for bound in bounds), [1])
    lengths = g("Sub", g("Reshape", beams.best_lengths, [-1]), fixed.first_free)
    g.output("target_ids", ids, ["batch", "target_length"], np.int64)
    g.output("target_lengths", lengths, ["batch"], np.int64)
    g.output("scores", g("Reshape", beams.best_scores, [-1]), ["batch"])


def _count(g: Graph, condition: Value) -> Value:
    return g("Cast", condition, to=TensorProto.INT64)
