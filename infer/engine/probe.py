"""The probe: a few steps recorded on the CPU at export, which a GPU must repeat.

It has padded sources, beams that are reordered, and compactions that drop a finished sentence.
A GPU's kernels change course past 64 source tokens and past 256 slots, so it passes both.
"""

from pathlib import Path

import msgspec
import numpy as np

from sampan.infer.engine import cuda
from sampan.infer.engine.backend import FULL_ATTENTION, Backend, Ints, Rows
from sampan.infer.engine.driver import driver
from sampan.infer.engine.search import BANNED, require_finite
from sampan.infer.errors import Message, SampanError
from sampan.infer.options import Precision

# In log-probability. Rounding to fp16 moves a real model's by 0.02, and a wrong slot by 2 or more.
TOLERANCE: dict[Precision, float] = {"fp16": 0.3, "fp32": 0.02}
SOURCE_LENGTHS = (70, 2, 6)

# For each source. A wide beam fills many slots in few steps.
_BEAM_SIZES = (36, 2, 4)
_STEPS = (11, 2, 9)
_CANDIDATES = 5


class Step(msgspec.Struct):
    """The `Rows` of one step, and what the network answered."""

    tokens: list[int]
    parents: list[int]
    sentences: list[int]
    ranks: list[int]
    log_probs: list[list[float]]
    ids: list[list[int]]
    attention: list[list[int]] = []  # of each sentence's first row, if the network gives it


class Probe(msgspec.Struct):
    """The content of a bundle's `probe.json`."""

    sources: list[list[int]]
    beam_size: int
    steps: list[Step]


def record_probe(backend: Backend, sources: list[list[int]], start: int) -> Probe:
    """Step a back end that is trusted through seeded choices among its best tokens."""
    decoder, chance = backend.encode(sources, max(_BEAM_SIZES)), np.random.default_rng(0)
    k = min(_CANDIDATES, backend.vocabulary_size)
    rows, steps = Rows.single(np.full(len(sources), start), 0), []
    while True:
        log_probs, ids, attention = decoder.step(rows, k)
        require_finite(log_probs)
        recorded = [*rows[:4], log_probs.astype(float).round(4), ids]
        if attention is not None:
            recorded.append(attention[rows.ranks == 0])
        steps.append(Step(*(array.tolist() for array in recorded)))
        if len(steps) == max(_STEPS):
            return Probe(sources, max(_BEAM_SIZES), steps)
        rows = _next_rows(rows, ids, chance)


def _next_rows(rows: Rows, ids: Ints, chance: np.random.Generator) -> Rows:
    """Each beam shuffled, with one hypothesis dropped and another forked."""
    position, beams = rows.position + 1, []
    for sentence, (beam_size, steps) in enumerate(zip(_BEAM_SIZES, _STEPS, strict=True)):
        if position < steps:
            shuffled = chance.permutation(np.flatnonzero(rows.sentences == sentence))
            beams.append(np.resize(shuffled[: beam_size - 1], beam_size))
    parents = np.concatenate(beams)
    ranks = np.concatenate([np.arange(len(beam)) for beam in beams])
    tokens = ids[parents, chance.integers(ids.shape[1], size=len(parents))]
    return Rows(tokens, parents, rows.sentences[parents], ranks, position)


def read_probe(path: Path) -> Probe:
    """Read a probe whose checksum has been verified."""
    return msgspec.json.decode(path.read_bytes(), type=Probe)


def self_check(backend: Backend, path: Path, precision: Precision, gpu: int) -> None:
    """Stop unless the back end on this GPU gives the scores of the probe in this file."""
    error = probe_error(backend, read_probe(path))
    if error <= TOLERANCE[precision]:
        return
    wheels = ", ".join(map(" ".join, cuda.wheels().items()))
    setup = f"{driver().gpus[gpu].name}; {wheels}; a driver for CUDA {driver().major}"
    remedy = Message("{precision:fp32} or {device:cpu}" if precision == "fp16" else "{device:cpu}")
    problem = (
        f"cuda:{gpu} ({setup}) failed the self-check: its log-probabilities differ from the CPU's "
        f"by {error:.2f}, where {TOLERANCE[precision]} is allowed."
    )
    raise SampanError.format(
        "{} Use {}, or upgrade onnxruntime-gpu and the driver. {self_check:False} runs it anyway.",
        problem,
        remedy,
    )


def probe_error(backend: Backend, probe: Probe) -> float:
    """The most that a back end strays from the probe, in log-probability or attention.

    NaN is infinitely far.
    """
    decoder, errors = backend.encode(probe.sources, probe.beam_size), []
    for position, step in enumerate(probe.steps):
        tokens, parents, sentences, ranks = map(
            np.array, (step.tokens, step.parents, step.sentences, step.ranks)
        )
        expected, expected_ids = np.array(step.log_probs), np.array(step.ids)
        found, ids, attention = decoder.step(
            Rows(tokens, parents, sentences, ranks, position), len(step.ids[0])
        )
        # Near ties may swap. So each token is held to its own recorded score, or else the last.
        is_same = ids[:, :, None] == expected_ids[:, None]
        recorded = np.where(is_same, expected[:, None], expected[:, -1:, None]).max(axis=2)
        error = np.maximum(np.abs(found - expected), np.abs(found - recorded))
        errors.append(error[expected > BANNED / 2].max())
        if attention is not None:
            errors.append(np.abs(attention[ranks == 0] - step.attention).max() / FULL_ATTENTION)
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))
