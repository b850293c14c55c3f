"""What a batch needs of memory, and so how many sentences it may have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sampan.infer.engine import cuda
from sampan.infer.engine.batching import scaled, sentence_limit
from sampan.infer.engine.driver import arena_region_bytes
from sampan.infer.engine.graphs import LOGITS_BLOCK, MOST_FOLDED_HEADS, GraphSpec, TensorType

MAX_ELEMENTS = 2**31 - 1  # of a tensor: CUDA's kernels index with 32 bits
_MAX_SENTENCES = 65535  # attention launches a block for each, along an axis of this length
_RESERVED_BYTES = 512 << 20  # of a GPU, for cuBLAS, cuDNN and kernels that load late
_USABLE_SHARE = 0.6  # the arena loses the rest between its blocks, as caches grow
# Linux kills a process rather than fail an allocation, so a default batch is bounded beforehand.
CPU_BATCH_BYTES = 224 << 20
_MOST_PATIENCE = 256
_LINEAGES = 2  # of a beam's hypotheses, how many stay apart; the others soon share their past


class _Tensor(NamedTuple):
    """One sentence's part of a large tensor."""

    elements: int
    itemsize: int
    copies: int  # that are held at once


class GpuShare(NamedTuple):
    """What one worker may take of a GPU's memory."""

    total_bytes: int
    tensor_bytes: int  # of any one tensor


class MemoryBudget(NamedTuple):
    """The bounds on one worker's batch, for one network."""

    spec: GraphSpec
    states: Sequence[TensorType]
    share: GpuShare | None  # None on the CPU

    def max_sentences(
        self, length: int, steps: int, beam_size: int, batch_tokens: int, portion: float = 1.0
    ) -> int:
        """The most sentences of this length that fit, if each may be searched for so many steps.

        On a GPU they get this portion of the worker's share.
        """
        worst = self._tensors(length, steps, beam_size, beam_size)
        limits = [MAX_ELEMENTS // max(tensor.elements for tensor in worst), _MAX_SENTENCES]
        lineages = min(beam_size, _LINEAGES)
        if self.share:
            likely = self._tensors(length, steps, beam_size, lineages)
            largest = max(tensor.elements * tensor.itemsize for tensor in likely)
            total = sum(map(math.prod, likely))
            budget = int(portion * self.share.total_bytes)
            limits += [self.share.tensor_bytes // largest, budget // total]
        else:  # a translation is about as long as its source, and the bound is soft
            usual = self._tensors(length, length, beam_size, lineages)
            budget = scaled(CPU_BATCH_BYTES, batch_tokens)
            limits += [budget // sum(map(math.prod, usual)), sentence_limit(batch_tokens)]
        return min(limits)

    def _tensors(self, length: int, steps: int, rows: int, lineages: int) -> list[_Tensor]:
        spec, (hidden, heads, scorer) = self.spec, self.spec.widths
        source = spec.aligned(length)
        slots = spec.aligned(lineages * steps + rows * spec.compaction_gap(steps, rows))
        sizes = {"sentences": 1, "hypotheses": rows, "source": source, "slots": slots}
        scores = max(heads * source * source, heads * rows * slots, scorer * rows * source)
        tensors = [
            self._logits(rows),
            _Tensor(max(source, rows) * hidden, 4, 3),
            _Tensor(scores, 4, 3),
        ]
        for state in self.states:  # a compaction holds each twice
            tensors.append(_Tensor(state.elements(sizes), state.dtype.itemsize, 2))
        if spec.precision == "fp16" and heads <= MOST_FOLDED_HEADS:  # the two masks
            tensors.append(_Tensor(heads * heads * rows * max(source, slots), 2, 2))
        return tensors

    def _logits(self, rows: int) -> _Tensor:
        """The logits and their log-softmax."""
        width, itemsize = self.spec.aligned(self.spec.vocabulary_size), 4
        if self.spec.precision == "fp16":
            width, itemsize = math.ceil(width / LOGITS_BLOCK) * LOGITS_BLOCK, 2
        adds_bias_apart = self.spec.alignment == 1  # as fp32 and format 1 do
        return _Tensor(rows * width, itemsize, 3 if adds_bias_apart else 2)


@dataclass
class Backoff:
    """A bound on batches, which falls when memory runs out and rises while it does not."""

    most_tokens: float = math.inf
    patience: int = 4  # successes before the bound doubles; each failure doubles this
    successes: int = 0

    def fail(self, tokens: int) -> None:
        self.most_tokens = min(self.most_tokens, tokens * 3 // 4)
        self.patience, self.successes = min(2 * self.patience, _MOST_PATIENCE), 0

    def succeed(self) -> None:
        self.successes += 1
        if self.successes % self.patience == 0:
            self.most_tokens *= 2.0


def gpu_share(gpus: Sequence[int], workers: int) -> GpuShare | None:
    """A worker's share of the fullest of these GPUs."""
    if not gpus:
        return None
    usable = (min(map(cuda.free_memory, gpus)) - _RESERVED_BYTES) * _USABLE_SHARE
    # A larger tensor would find no room among the regions that earlier batches left.
    tensor_bytes = min(map(arena_region_bytes, gpus)) // 2
    return GpuShare(int(usable) // math.ceil(workers / len(gpus)), tensor_bytes)
