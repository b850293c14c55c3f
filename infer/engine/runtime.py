"""A bundle's graphs as a back end of the search. State stays on the device throughout."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from threading import Event

import numpy as np
from numpy.typing import ArrayLike

from sampan.infer.engine import graphs
from sampan.infer.engine.backend import Floats, Ints, Rows
from sampan.infer.engine.session import Binding, OnDevice, Session
from sampan.infer.errors import SampanError


class OnnxBackend:
    def __init__(
        self, folder: Path, spec: graphs.GraphSpec, gpu: int | None = None, threads: int = 1
    ) -> None:
        self.spec, self.vocabulary_size = spec, spec.vocabulary_size
        self.max_positions = spec.max_positions
        tf32 = spec.precision == "fp16"  # for the few products that fp16 would overflow
        short_of_memory = Event()  # each session has an arena, which keeps its peak
        self.encoder = Session(folder / graphs.ENCODER, gpu, threads, tf32, short_of_memory)
        self.decoder = Session(folder / graphs.DECODER, gpu, threads, tf32, short_of_memory)
        self.compactor = Session(folder / graphs.STATE, gpu, 1, tf32, short_of_memory)
        pools = (name for name, kind in spec.states.items() if kind == "append_only")
        self.in_place = {name: graphs.NEXT + name for name in pools}

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> "OnnxDecoder":
        lengths = np.array([len(source) for source in sources])
        tokens = np.fromiter(chain.from_iterable(sources), np.int64)
        positions = np.arange(lengths.max())
        _require_below("source token", tokens, self.spec.source_vocabulary_size)
        _require_below("position", positions, self.max_positions)
        places, columns = np.nonzero(positions < lengths[:, None])
        inputs: dict[str, ArrayLike] = {
            **_layout(places, columns, len(sources)),
            "tokens": tokens,
            "lengths": lengths,
            "positions": positions,
            "pool_shape": [len(sources), 1, _steps_until_compaction(0, beam_size) * beam_size, 1],
        }
        state, _ = Binding(self.encoder).run(inputs, {})
        return OnnxDecoder(self, state, len(sources), beam_size)


class OnnxDecoder:
    def __init__(
        self, backend: OnnxBackend, state: dict[str, OnDevice], sentences: int, beam_size: int
    ) -> None:
        self._backend, self._state = backend, state
        self._binding = Binding(
            backend.decoder, backend.in_place, to_host=("log_probs", "ids", "slots_in_use")
        )
        self._beam_size, self._parent_count = beam_size, sentences
        self._next_compaction = _steps_until_compaction(0, beam_size)
        self._slots = self._next_compaction * beam_size  # the capacity of each sentence's pool
        # A finished sentence keeps its place in the grid until the next compaction.
        self._sentences = np.arange(sentences)  # [places]
        self._fill = np.zeros(sentences, np.int64)  # [places] the first free slot
        self._slots_in_use = self._fill
        self._last_layout: dict[str, Ints] = {}

    def step(self, rows: Rows, k: int) -> tuple[Floats, Ints]:
        _require_below("target token", rows.tokens, self._backend.vocabulary_size)
        _require_below("position", np.asarray(rows.position), self._backend.max_positions)
        _require_below("parent", rows.parents, self._parent_count)
        _require_below("rank", rows.ranks, self._beam_size)
        self._parent_count = len(rows.tokens)
        if rows.position == self._next_compaction:
            steps = _steps_until_compaction(rows.position, self._beam_size)
            self._compact(rows.sentences[rows.ranks == 0], steps * self._beam_size)
            self._next_compaction += steps
        places = self._sentences.searchsorted(rows.sentences)
        self._last_layout = _layout(places, rows.ranks, len(self._sentences))
        inputs: dict[str, ArrayLike] = {
            **self._last_layout,
            "tokens": rows.tokens,
            "parents": rows.parents,
            "position": rows.position,
            "fill": self._fill,
            "k": [k],
        }
        updates, results = self._binding.run(inputs, self._state)
        self._update(updates)
        self._fill = self._fill + np.bincount(places, minlength=len(self._fill))
        self._slots_in_use = results.get("slots_in_use", self._slots_in_use)  # if it has pools
        return results["log_probs"], results["ids"]

    def _compact(self, live_sentences: Ints, free_slots: int) -> None:
        """Drop finished sentences and slots without a descendant, and make room to go on."""
        kept = self._sentences.searchsorted(live_sentences)
        new_places = np.zeros_like(self._sentences)  # a dropped sentence's rows are never read
        new_places[kept] = np.arange(len(kept))
        self._sentences, self._fill = live_sentences, self._slots_in_use[kept]
        kept_slots = int(self._fill.max())
        inputs: dict[str, ArrayLike] = {
            "kept": kept,
            "grid": self._last_layout["grid"][kept],
            "places": new_places[self._last_layout["places"]],
            "old_slots": self._slots,
            "kept_slots": [kept_slots],
            "pads": [0, 0, 0, free_slots],
        }
        self._update(Binding(self._backend.compactor).run(inputs, self._state)[0])
        self._slots = kept_slots + free_slots

    def _update(self, updates: Mapping[str, OnDevice]) -> None:
        self._state |= {name.removeprefix(graphs.NEXT): value for name, value in updates.items()}


def _require_below(what: str, indices: Ints, limit: int) -> None:
    """The CPU refuses an index that is out of range, but CUDA would read zeros and go on."""
    if (highest := indices.view(np.uint64).max()) >= limit:  # a negative one is huge
        raise SampanError(
            f"The {what} {highest.view(np.int64)} is outside the model's {limit}. "
            "Use the tokenizer and the config that were saved with its weights."
        )


def _steps_until_compaction(position: int, beam_size: int) -> int:
    """Attention pays for free slots and a compaction for full ones, so the gap grows with these.

    It ignores the batch, so that a sentence's slots do not depend on its neighbours.
    """
    return max(2, math.isqrt(max(position, 4) * 4 // beam_size))


def _layout(places: Ints, columns: Ints, sentences: int) -> dict[str, Ints]:
    """Tell a graph the cell of each packed row, and the row of each cell."""
    width = columns.max() + 1
    grid = np.full((sentences, width), -1)
    grid[places, columns] = np.arange(len(places))
    return {"grid": grid, "places": places, "columns": columns, "width": np.asarray(width)}
