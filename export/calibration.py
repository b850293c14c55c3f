"""Calibration: a short trial of the network at export, which tells what its weights do not.

The trial needs no text. Its sources are common tokens at random, and its translations are sampled.
"""

import tempfile
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from sampan.export.graphs.networks import write_graphs
from sampan.export.model import Model
from sampan.infer.engine.backend import Floats, Ints, Rows
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.session import SessionSettings
from sampan.infer.options import Precision

_COMMON_TOKENS = 2000  # vocabularies put them first
_LENGTHS = (*range(4, 36),)
_STEPS, _CANDIDATES = 16, 8
_LEAST_SOURCE_ONLY = 1000  # fewer are not worth leaving out
_NEGLIGIBLE = 0.001  # of all probability; one token that is surely written is twice this


def calibrate(model: Model, precision: Precision, folder: Path) -> Model:
    """The model with what a trial shows. `folder` needs room for its graphs in int8."""
    may_shorten = precision != "fp32" and len(model.source_only_ids) >= _LEAST_SOURCE_ONLY
    if not may_shorten:
        return model
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        log_probs, ids = _trial(model, Path(scratch))
    # A model that was fine-tuned with its source's tokenizer on both sides does write them.
    writes_them = np.exp(log_probs[np.isin(ids, model.source_only_ids)]).sum() > _NEGLIGIBLE * len(
        ids
    )
    weights = model.weights
    unwritten = () if writes_them else model.source_only_ids
    return replace(model, open_weights=lambda: weights, unwritten_ids=unwritten)


def arbitrary_sources(model: Model, lengths: tuple[int, ...]) -> list[list[int]]:
    """Sources of so many common tokens, which are the same at every export."""
    text, size = model.text, min(model.network.source_vocabulary, _COMMON_TOKENS)
    prefix, suffix = text.source_framing(text.source_languages[0], text.target_languages[0])
    tokens = (97 * number % size for number in count(1))
    return [
        [*prefix, *islice(tokens, length), *suffix][: text.max_source_length] for length in lengths
    ]


def _trial(model: Model, folder: Path) -> tuple[Floats, Ints]:
    """Each step's best candidates, with their log-probabilities."""
    spec, text = write_graphs(model, folder, "int8"), model.text
    backend = OnnxBackend(folder, spec, SessionSettings(threads=usable_cores(), brief=True))
    decoder = backend.encode(arbitrary_sources(model, _LENGTHS), 1)
    everyone, chance = np.arange(len(_LENGTHS)), np.random.default_rng(0)
    forced = text.start_id, *text.target_languages[0].forced_ids
    steps = []
    for position in range(min(_STEPS, spec.max_positions)):
        if position < len(forced):
            tokens = np.full_like(everyone, forced[position])
        rows = Rows(tokens, everyone, everyone, 0 * everyone, position)
        steps.append(decoder.step(rows, min(_CANDIDATES, spec.vocabulary_size)))
        log_probs, ids = steps[-1]
        noisy = np.where(ids == text.end_id, -np.inf, log_probs + chance.gumbel(size=ids.shape))
        tokens = ids[everyone, noisy.argmax(axis=1)]
    all_log_probs, all_ids = map(np.concatenate, zip(*steps, strict=True))
    return all_log_probs, all_ids
