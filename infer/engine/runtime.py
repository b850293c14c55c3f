"""A bundle's graphs as a back end of the search. State stays on the device throughout."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan.infer.engine import graphs
from sampan.infer.engine.backend import Ints, Prediction, Rows
from sampan.infer.engine.session import Binding, OnDevice, Session, SessionSettings
from sampan.infer.errors import SampanError

_TO_HOST = ("log_probs", "ids", "given_log_probs", "attention", "slots_in_use")
_CHUNK_TOKENS = 512  # that the CPU encodes at once, so that their activations stay in its cache


class OnnxBackend:
    """The three graphs of a bundle, loaded on one device."""

    def __init__(self, folder: Path, spec: graphs.GraphSpec, settings: SessionSettings) -> None:
        self.spec, self.vocabulary_size = spec, spec.vocabulary_size
        # TF32 is for the few products of an fp16 network that are in fp32.
        settings = settings._replace(tf32=spec.precision == "fp16")
        self.encoder = Session(folder / graphs.ENCODER, settings)
        self.decoder = Session(folder / graphs.DECODER, settings)
        self.compactor = Session(folder / graphs.STATE, settings._replace(threads=1))
        pools = (name for name, kind in spec.states.items() if kind == "append_only")
        self.in_place = {name: graphs.NEXT + name for name in pools}
        is_on_cpu = settings.gpu is None and not settings.brief
        self._encodes_in_chunks = is_on_cpu and "memory_grid" in self.encoder.inputs

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> "OnnxDecoder":
        self.encoder, self.decoder = self.encoder.usable(), self.decoder.usable()
        slots = self.spec.aligned(self.spec.compaction_gap(0, beam_size) * beam_size)
        width = self.spec.aligned(max(map(len, sources)))
        chunks = _chunks(sources) if self._encodes_in_chunks else []
        if len(chunks) > 1:
            state = self._encode_in_chunks(sources, chunks, width, slots)
        else:
            state, _ = Binding(self.encoder).run(self._encoder_inputs(sources, width, slots), {})
        return OnnxDecoder(self, state, len(sources), beam_size, slots)

    def release_memory(self) -> None:
        """Have the arena give back what is not in use."""
        least = self.spec.aligned(1)
        self.encoder.shrink_arena(self._encoder_inputs([[0]], least, least))

    def _encode_in_chunks(
        self, sources: Sequence[Sequence[int]], chunks: Sequence[slice], width: int, slots: int
    ) -> dict[str, OnDevice]:
        """Each chunk writes its own sentences of every state."""
        count, binding = len(sources), Binding(self.encoder)
        sizes = {"sentences": count, "hypotheses": count, "source": width, "slots": slots}
        state = binding.allocate_outputs(sizes)
        views = {name: value.numpy() for name, value in state.items()}
        for chunk in chunks:
            inputs = self._encoder_inputs(sources[chunk], width, slots)
            binding.run_into(inputs, {name: view[chunk] for name, view in views.items()})
        return state

    def _encoder_inputs(
        self, sources: Sequence[Sequence[int]], memory_width: int, slots: int
    ) -> dict[str, ArrayLike]:
        lengths = np.array([len(source) for source in sources])
        tokens = np.fromiter(chain.from_iterable(sources), np.int64)
        _require_below("source token", tokens, self.spec.source_vocabulary_size)
        _require_below("position", lengths - 1, self.spec.max_positions)
        positions = np.arange(self.spec.aligned(lengths.max()))
        places, columns = np.nonzero(positions < lengths[:, None])
        grid = np.full((len(sources), memory_width), -1)
        grid[places, columns] = np.arange(len(tokens))
        return {
            **_layout(grid[:, : len(positions)], places, columns),
            "memory_grid": grid,
            "tokens": tokens,
            "lengths": lengths,
            "positions": positions,
            "pool_shape": [len(sources), 1, slots, 1],
        }


class OnnxDecoder:
    """The state of one batch, on the device."""

    def __init__(
        self,
        backend: OnnxBackend,
        state: dict[str, OnDevice],
        sentences: int,
        beam_size: int,
        slots: int,
    ) -> None:
        self._backend, self._spec, self.state = backend, backend.spec, state
        self._binding = Binding(backend.decoder, backend.in_place, _TO_HOST)
        self._beam_size, self._parent_count = beam_size, sentences
        self._next_compaction = self._spec.compaction_gap(0, beam_size)
        self._slots = slots  # the capacity of each sentence's pool
        # A finished sentence keeps its place in the grid until the next compaction.
        self._sentences = np.arange(sentences)  # [places]
        self._places = np.arange(sentences)  # [sentences]; that of a dropped one is never read
        self._fill = np.zeros(sentences, np.int64)  # [places] the first free slot
        self._slots_in_use = self._fill
        self._last_grid = self._last_places = self._fill

    def step(self, rows: Rows, k: int) -> Prediction:
        results = self._step(rows, k, given=np.empty((len(rows.tokens), 0), np.int64))
        log_probs = results["log_probs"].astype(np.float32, copy=False)
        return Prediction(log_probs, results["ids"], results.get("attention"))

    def force(self, rows: Rows, tokens: Ints) -> Prediction:
        if "given" not in self._backend.decoder.inputs:
            raise SampanError(
                "This bundle was exported by a Sampan that gave no scores. Export its model again."
            )
        _require_below("target token", tokens, self._spec.vocabulary_size)
        results = self._step(rows, 1, given=tokens[:, None])
        log_probs = results["given_log_probs"].astype(np.float32, copy=False)
        return Prediction(log_probs, tokens[:, None], results.get("attention"))

    def _step(self, rows: Rows, k: int, given: Ints) -> dict[str, NDArray[Any]]:
        _require_below("target token", rows.tokens, self._spec.vocabulary_size)
        _require_below("position", np.asarray(rows.position), self._spec.max_positions)
        _require_below("parent", rows.parents, self._parent_count)
        _require_below("rank", rows.ranks, self._beam_size)
        self._parent_count = len(rows.tokens)
        if rows.position == self._next_compaction:
            steps = self._spec.compaction_gap(rows.position, self._beam_size)
            self._compact(rows.sentences[rows.ranks == 0], steps * self._beam_size)
            self._next_compaction += steps
        places = self._places[rows.sentences]
        counts = np.bincount(places, minlength=len(self._fill))
        ends = counts.cumsum()[:, None]
        # An empty cell repeats the row before it, so the graphs need not mask it.
        grid = np.minimum(ends - counts[:, None] + np.arange(counts.max()), ends - 1)
        layout = _layout(grid, places, rows.ranks)
        inputs: dict[str, ArrayLike] = {
            **layout,
            "tokens": rows.tokens,
            "parents": rows.parents,
            "position": rows.position,
            "fill": self._fill,
            "own_slots": self._fill[places] + rows.ranks,
            "slots": self._slots,
            "counted_grid": grid if rows.position + 1 == self._next_compaction else grid[:0],
            "k": [k],
            "given": given,
        }
        updates, results = self._binding.run(inputs, self.state)
        self._update(updates)
        self._fill, self._last_grid, self._last_places = self._fill + counts, grid, places
        self._slots_in_use = results.get("slots_in_use", self._slots_in_use)  # if it has pools
        if "attention" in results:
            results["attention"] = results["attention"].reshape(grid.size, -1)[layout["cells"]]
        return results

    def _compact(self, live_sentences: Ints, free_slots: int) -> None:
        """Drop finished sentences and slots without a descendant, and make room to go on."""
        kept = self._places[live_sentences]
        self._places[:] = 0
        self._places[live_sentences] = np.arange(len(kept))
        self._fill = self._slots_in_use[kept].astype(np.int64)
        kept_slots = int(self._fill.max())
        slots = self._spec.aligned(kept_slots + free_slots)
        inputs: dict[str, ArrayLike] = {
            "kept": kept,
            "grid": self._last_grid[kept],
            "places": self._places[self._sentences[self._last_places]],
            "old_slots": self._slots,
            "kept_slots": [kept_slots],
            "pads": [0, 0, 0, slots - kept_slots],
        }
        self._update(Binding(self._backend.compactor).run(inputs, self.state)[0])
        self._sentences, self._slots = live_sentences, slots

    def _update(self, updates: Mapping[str, OnDevice]) -> None:
        self.state |= {name.removeprefix(graphs.NEXT): value for name, value in updates.items()}


def _chunks(sources: Sequence[Sequence[int]]) -> list[slice]:
    """Runs of sources with about equal numbers of tokens."""
    ends = np.cumsum([len(source) for source in sources])
    count = -(-ends[-1] // _CHUNK_TOKENS)
    cuts = ends.searchsorted(np.linspace(0, ends[-1], count + 1), side="right")
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist()) if start < stop]


def _require_below(what: str, indices: Ints, limit: int) -> None:
    """The CPU refuses an index that is out of range, but CUDA would read zeros and go on."""
    if (highest := indices.view(np.uint64).max()) >= limit:  # a negative one is huge
        raise SampanError(
            f"The {what} {highest.view(np.int64)} is outside the model's {limit}. "
            "Use the tokenizer and the config that were saved with its weights."
        )


def _layout(grid: Ints, places: Ints, columns: Ints) -> dict[str, Any]:
    """The inputs that tell a graph the row of each cell, and the cell of each row."""
    width = grid.shape[1]
    return {
        "grid": grid,
        "places": places,
        "columns": columns,
        "cells": places * width + columns,
        "width": width,
        "query_shape": [1, 1, width, 1],
    }
