"""Run a standalone export as a host program would, in one call a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.infer.engine.batching import batches

_BATCH_TOKENS = 256  # a batch runs until its last sentence ends, so small ones waste less


def search_standalone(
    session: Any, sources: Sequence[Sequence[int]], **scalars: np.generic
) -> list[tuple[list[int], float]]:
    """The ids and the score for each source, from an onnxruntime session of `translator.onnx`."""
    lengths, found = np.array([len(source) for source in sources]), {}
    for batch in batches(lengths.tolist(), _BATCH_TOKENS):
        padded = [np.pad(sources[i], (0, lengths[batch[0]] - lengths[i])) for i in batch]
        feeds = {"source_ids": np.array(padded), "source_lengths": lengths[batch]}
        outputs = session.run(None, feeds | {name: np.asarray(v) for name, v in scalars.items()})
        for index, ids, length, score in zip(batch, *outputs, strict=True):
            found[index] = ids[:length].tolist(), float(score)
    return [found[index] for index in range(len(sources))]
