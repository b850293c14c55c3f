"""Calibration: a short trial of the network at export, which tells what its weights do not.

The trial needs no text. Its sources are arbitrary common tokens, and its translations the model's.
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
from sampan.export.graphs.builder import WATCHED_ATTENTION, WATCHED_NORM
from sampan.export.graphs.networks import write_graphs
from sampan.export.model import Channels, Head, Model
from sampan.infer.engine.backend import Floats, Ints, Rows
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.session import SessionSettings
from sampan.infer.options import Precision

_COMMON_TOKENS = 2000  # vocabularies put them first
_LENGTHS, _STEPS, _CANDIDATES = range(4, 36), 16, 8
_LEAST_SOURCE_ONLY = 1000  # fewer are not worth leaving out
_NEGLIGIBLE = 0.001  # of all probability; one token that is surely written is twice this
_OCCLUDED_SOURCES, _OCCLUDED_LENGTH, _OCCLUDED_STEPS = 12, 8, 12
_ALIGNMENT_HEADS = 8  # with t5-small, the best eight of any layers beat every single layer


class _Trial(NamedTuple):
    """What a trial saw."""

    source_only_share: float  # of all probability, without copies
    norm_inputs: dict[str, list[Floats]]  # by the norm's owner: [rows, width] of each run


def calibrate(model: Model, precision: Precision, folder: Path, aligns: bool = True) -> Model:
    """The model with what its graphs need of a trial, whose own go into `folder` briefly.

    If it `aligns`, that includes the heads that align words, the same in every precision.
    """
    # Copying takes some thirty small kernels, which a GPU would have to launch at each step.
    shortened = ["int8"] if model.copies_source else ["int8", "fp16"]
    may_shorten = precision in shortened and len(model.source_only_ids) >= _LEAST_SOURCE_ONLY
    is_sampled = may_shorten or precision == "int8"
    if not isinstance(network := model.network, Transformer) or not (is_sampled or aligns):
        return model
    weights = model.weights
    model = replace(model, open_weights=lambda: weights)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        spec = write_graphs(model, Path(scratch), "int8", watched=True)
        settings = SessionSettings(threads=usable_cores(), brief=True)
        backend = OnnxBackend(Path(scratch), spec, settings)
        heads = _alignment_heads(model, backend, network.decoder_layers) if aligns else ()
        share, inputs = _sample(model, backend) if is_sampled else _Trial(1.0, {})
        del backend  # Windows cannot remove a file that is mapped
    is_centred = network.norm_kind == "layer"
    return replace(
        model,
        # A model that was fine-tuned with its source's tokenizer on both sides does write them.
        unwritten_ids=model.source_only_ids if may_shorten and share < _NEGLIGIBLE else (),
        channels={owner: _channels(np.vstack(rows), is_centred) for owner, rows in inputs.items()},
        alignment_heads=heads,
    )


def arbitrary_sources(model: Model, lengths: Iterable[int]) -> list[list[int]]:
    """Sources of so many common tokens, which are the same at every export."""
    text, size = model.text, min(model.network.source_vocabulary, _COMMON_TOKENS)
    prefix, suffix = text.source_framing(text.source_languages[0], text.target_languages[0])
    tokens = (97 * number % size for number in count(1))
    return [
        [*prefix, *islice(tokens, length), *suffix][: text.max_source_length] for length in lengths
    ]


def _sample(model: Model, backend: OnnxBackend) -> _Trial:
    """Sample some translations, and watch the norms and the output layer."""
    spec, text = backend.spec, model.text
    sources = arbitrary_sources(model, _LENGTHS)
    decoder = backend.encode(sources, 1)
    everyone, chance = np.arange(len(_LENGTHS)), np.random.default_rng(0)
    forced = text.start_id, *text.target_languages[0].forced_ids
    shares, inputs = [], defaultdict(list)
    for position in range(min(_STEPS, spec.max_positions)):
        if position < len(forced):
            tokens = np.full_like(everyone, forced[position])
        rows = Rows.single(tokens, position)
        log_probs, ids, _ = decoder.step(rows, min(_CANDIDATES, spec.vocabulary_size))
        is_lost = np.isin(ids, model.source_only_ids)
        if model.copies_source:
            is_lost &= ~np.array(list(map(np.isin, ids, sources)))
        shares.append(np.exp(log_probs[is_lost]).sum() / len(ids))
        for name in [name for name in decoder.state if name.startswith(WATCHED_NORM)]:
            inputs[name.removeprefix(WATCHED_NORM)].append(decoder.state.pop(name).numpy().copy())
        noisy = np.where(ids == text.end_id, -np.inf, log_probs + chance.gumbel(size=ids.shape))
        tokens = ids[everyone, noisy.argmax(axis=1)]
    return _Trial(float(np.mean(shares)), inputs)


def _alignment_heads(model: Model, backend: OnnxBackend, layers: int) -> list[Head]:
    """The heads that look at the source token on which the next target token depends.

    That token is found by occlusion: with another in its place, the target token is less likely.
    """
    text = model.text
    prefix, suffix = text.source_framing(text.source_languages[0], text.target_languages[0])
    length = min(_OCCLUDED_LENGTH, text.max_source_length - len(prefix) - len(suffix))
    both = np.array(arbitrary_sources(model, [length] * 2 * _OCCLUDED_SOURCES))
    sources, others = np.split(both, 2)
    places = len(prefix) + np.arange(length)
    is_replaced = places[:, None] == np.arange(both.shape[1])
    occluded = np.where(is_replaced, others[:, None], sources[:, None])  # [sources, places, tokens]
    whole = backend.encode(sources.tolist(), 1)
    changed = backend.encode(np.vstack(list(occluded)).tolist(), 1)

    forced, agreements = (text.start_id, *text.target_languages[0].forced_ids), []
    for position in range(min(len(forced) + _OCCLUDED_STEPS, text.max_positions)):
        if position < len(forced):
            tokens: Ints = np.full(len(sources), forced[position])
        rows, same_rows = (Rows.single(tokens.repeat(n), position) for n in (1, length))
        log_probs, ids, _ = whole.step(rows, 2)
        chosen = np.arange(len(ids)), (ids[:, 0] == text.end_id).astype(int)  # it never ends
        tokens = ids[chosen]
        without = changed.force(same_rows, tokens.repeat(length)).log_probs.reshape(-1, length)
        losses = np.maximum(log_probs[chosen][:, None] - without, 0)  # [sources, places]
        weights = [whole.state[f"{WATCHED_ATTENTION}{layer}"].numpy() for layer in range(layers)]
        looks = np.stack(weights)[..., 0, :][..., places]  # [layers, sources, heads, places]
        if position + 1 >= len(forced):
            excess = losses - losses.mean(axis=1, keepdims=True)
            agreements.append(np.einsum("lshp,sp->lh", looks, excess))
    agreement = np.sum(agreements, axis=0)
    best = np.argsort(-agreement, axis=None, kind="stable")[:_ALIGNMENT_HEADS]
    return [Head(*divmod(index, agreement.shape[1])) for index in best.tolist()]


def _channels(rows: Floats, is_centred: bool) -> Channels:
    """Of the rows once normalised. An RMS norm has no shift with which to take a mean away."""
    rows = rows - is_centred * rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.mean(rows**2, axis=1, keepdims=True) + 1e-12)
    mean = is_centred * rows.mean(axis=0)
    return Channels(mean, np.sqrt(np.mean((rows - mean) ** 2, axis=0)))
