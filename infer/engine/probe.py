"""The probe: a short search recorded on the CPU at export, which a GPU must repeat.

It has padded sources, a beam that is reordered, and compactions that drop a finished sentence.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from sampan.infer.engine import cuda
from sampan.infer.engine.backend import Backend, Floats, Ints, Rows
from sampan.infer.engine.search import BANNED, Framing, beam_search
from sampan.infer.errors import SampanError
from sampan.infer.options import Precision, SearchOptions

# In log-probability. Rounding to fp16 moves a real model's by 0.02, and a wrong slot by 2 or more.
TOLERANCE: dict[Precision, float] = {"fp16": 0.3, "fp32": 0.02}
SOURCE_LENGTHS = (11, 2, 6)

_CAPS = (10, 2, 7)
_BEAM_SIZE = 4


class Step(msgspec.Struct):
    """The `Rows` of one step, and what the network answered."""

    tokens: list[int]
    parents: list[int]
    sentences: list[int]
    ranks: list[int]
    log_probs: list[list[float]]
    ids: list[list[int]]


class Probe(msgspec.Struct):
    """The content of a bundle's `probe.json`."""

    sources: list[list[int]]
    beam_size: int
    steps: list[Step]


def record_probe(backend: Backend, sources: list[list[int]], start: int) -> Probe:
    """Search the sources on a back end that is trusted."""
    recorder = _Recorder(backend)
    options = SearchOptions(beam_size=_BEAM_SIZE, prune=False)
    beam_search(recorder, sources, _CAPS, Framing(start, end=-1), options)  # each to its cap
    return Probe(sources, _BEAM_SIZE, recorder.steps)


def read_probe(path: Path) -> Probe:
    """Read a probe whose checksum has been verified."""
    return msgspec.json.decode(path.read_bytes(), type=Probe)


def self_check(backend: Backend, path: Path, precision: Precision, gpu: int) -> None:
    """Stop unless the back end on this GPU gives the scores of the probe in this file."""
    error = probe_error(backend, read_probe(path))
    if error <= TOLERANCE[precision]:
        return
    driver, wheels = cuda.driver(), ", ".join(map(" ".join, cuda.wheels().items()))
    raise SampanError(
        f"cuda:{gpu} ({driver.gpus[gpu].name}; {wheels}; a driver for CUDA {driver.major}) failed "
        f"the self-check: its log-probabilities differ from the CPU's by {error:.2f}, where "
        f"{TOLERANCE[precision]} is allowed. Use {'--precision fp32 or ' * (precision == 'fp16')}"
        "--device cpu, or upgrade onnxruntime-gpu and the driver. --no-self-check runs it anyway."
    )


def probe_error(backend: Backend, probe: Probe) -> float:
    """The most that a back end strays from the probe, in log-probability. NaN is infinite."""
    decoder, errors = backend.encode(probe.sources, probe.beam_size), []
    for position, step in enumerate(probe.steps):
        tokens, parents, sentences, ranks = map(
            np.array, (step.tokens, step.parents, step.sentences, step.ranks)
        )
        expected, expected_ids = np.array(step.log_probs), np.array(step.ids)
        found, ids = decoder.step(
            Rows(tokens, parents, sentences, ranks, position), len(step.ids[0])
        )
        # Near ties may swap. So each token is held to its own recorded score, or else the last.
        is_same = ids[:, :, None] == expected_ids[:, None]
        own = np.where(is_same, expected[:, None], expected[:, -1:, None]).max(axis=2)
        error = np.maximum(np.abs(found - expected), np.abs(found - own))
        errors.append(error[expected > BANNED / 2].max())
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class _Recorder:
    """A back end for one batch, which keeps every step."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.vocabulary_size = backend, backend.vocabulary_size
        self.steps: list[Step] = []

    def encode(self, sources: Sequence[Sequence[int]], beam_size: int) -> "_Recorder":
        self._decoder = self._backend.encode(sources, beam_size)
        return self

    def release_memory(self) -> None:
        self._backend.release_memory()

    def step(self, rows: Rows, k: int) -> tuple[Floats, Ints]:
        log_probs, ids = self._decoder.step(rows, k)
        recorded = *rows[:4], log_probs.astype(float).round(4), ids
        self.steps.append(Step(*(array.tolist() for array in recorded)))
        return log_probs, ids
