"""Calibration: a short trial of the network at export, which tells what its weights do not.

The trial needs no text. Its sources are arbitrary common tokens, and its translations are sampled.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sampan.export.description import Transformer
from sampan.export.graphs.networks import WATCHED, write_graphs
from sampan.export.model import Channels, Model
from sampan.infer.engine.backend import Floats, Rows
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.session import SessionSettings
from sampan.infer.options import Precision

_COMMON_TOKENS = 2000  # vocabularies put them first
_LENGTHS, _STEPS, _CANDIDATES = range(4, 36), 16, 8
_LEAST_SOURCE_ONLY = 1000  # fewer are not worth leaving out
_NEGLIGIBLE = 0.001  # of all probability; one token that is surely written is twice this


class _Trial(NamedTuple):
    """What a trial saw."""

    source_only_share: float  # of all probability
    norm_inputs: dict[str, list[Floats]]  # by the norm's owner: [rows, width] of each run


def calibrate(model: Model, precision: Precision, folder: Path) -> Model:
    """The model with what its precision needs of a trial, whose graphs go into `folder` briefly."""
    may_shorten = precision != "fp32" and len(model.source_only_ids) >= _LEAST_SOURCE_ONLY
    if not isinstance(model.network, Transformer) or not (may_shorten or precision == "int8"):
        return model
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        share, inputs = _run_trial(model, Path(scratch))
    weights, is_centred = model.weights, model.network.norm_kind == "layer"
    return replace(
        model,
        open_weights=lambda: weights,
        # A model that was fine-tuned with its source's tokenizer on both sides does write them.
        unwritten_ids=model.source_only_ids if may_shorten and share < _NEGLIGIBLE else (),
        channels={owner: _channels(np.vstack(rows), is_centred) for owner, rows in inputs.items()},
    )


def arbitrary_sources(model: Model, lengths: Iterable[int]) -> list[list[int]]:
    """Sources of so many common tokens, which are the same at every export."""
    text, size = model.text, min(model.network.source_vocabulary, _COMMON_TOKENS)
    prefix, suffix = text.source_framing(text.source_languages[0], text.target_languages[0])
    tokens = (97 * number % size for number in count(1))
    return [
        [*prefix, *islice(tokens, length), *suffix][: text.max_source_length] for length in lengths
    ]


def _run_trial(model: Model, folder: Path) -> _Trial:
    spec, text = write_graphs(model, folder, "int8", watched=True), model.text
    backend = OnnxBackend(folder, spec, SessionSettings(threads=usable_cores(), brief=True))
    decoder = backend.encode(arbitrary_sources(model, _LENGTHS), 1)
    everyone, chance = np.arange(len(_LENGTHS)), np.random.default_rng(0)
    forced = text.start_id, *text.target_languages[0].forced_ids
    shares, inputs = [], defaultdict(list)
    for position in range(min(_STEPS, spec.max_positions)):
        if position < len(forced):
            tokens = np.full_like(everyone, forced[position])
        rows = Rows(tokens, everyone, everyone, 0 * everyone, position)
        log_probs, ids = decoder.step(rows, min(_CANDIDATES, spec.vocabulary_size))
        shares.append(np.exp(log_probs[np.isin(ids, model.source_only_ids)]).sum() / len(ids))
        for name in [name for name in decoder.state if name.startswith(WATCHED)]:
            inputs[name.removeprefix(WATCHED)].append(decoder.state.pop(name).numpy().copy())
        noisy = np.where(ids == text.end_id, -np.inf, log_probs + chance.gumbel(size=ids.shape))
        tokens = ids[everyone, noisy.argmax(axis=1)]
    return _Trial(float(np.mean(shares)), inputs)


def _channels(rows: Floats, is_centred: bool) -> Channels:
    """Of the rows once normalised. An RMS norm has no shift with which to take a mean away."""
    rows = rows - is_centred * rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.mean(rows**2, axis=1, keepdims=True) + 1e-12)
    mean = is_centred * rows.mean(axis=0)
    return Channels(mean, np.sqrt(np.mean((rows - mean) ** 2, axis=0)))
