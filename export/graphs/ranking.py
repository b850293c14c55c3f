"""The end of a step graph: from logits to each row's best tokens."""

import numpy as np

from sampan.export.graphs.arithmetic import Affine, Float32, LinearInput
from sampan.export.model import Model
from sampan.infer.engine.search import MOST_SPARE_CANDIDATES
from sampan.infer.options import MAX_BEAM_SIZE


def add_best_tokens(arithmetic: Float32, x: LinearInput, model: Model) -> None:
    """Add the output layer, and the outputs `log_probs` and `ids`."""
    g, dtype, vocabulary = (
        arithmetic.graph,
        arithmetic.activation_type,
        model.network.target_vocabulary,
    )
    k = g.input("k", [1])
    log_probs = g("LogSoftmax", arithmetic.linear(x, Affine.table(model, "output")))
    # The CPU's TopK is slow for each element, and the k best tokens lie in the k blocks with the
    # best peaks. On a GPU, which fp16 is for, TopK is one pass.
    if dtype != np.float16 and (block := _block_size(vocabulary)):
        blocks = vocabulary // block
        peaks = g("ReduceMax", g("Reshape", log_probs, [-1, blocks, block]), [2], keepdims=0)
        _, best_blocks = g.node("TopK", [peaks, k], 2, sorted=0)
        members = np.arange(blocks * block).reshape(blocks, block)
        tokens = g("Flatten", g("Gather", members, best_blocks))  # [rows, k x block]
        best, places = g.node("TopK", [g("GatherElements", log_probs, tokens, axis=1), k], 2)
        ids = g("GatherElements", tokens, places, axis=1)
    else:
        best, ids = g.node("TopK", [log_probs, k], 2)
    g.output("log_probs", g.cast(best, dtype, np.float32), ["rows", "k"])
    g.output("ids", ids, ["rows", "k"], np.int64)


def _block_size(vocabulary: int) -> int | None:
    """A size that divides the vocabulary into as many blocks as any k, if there is a useful one."""
    sizes = [size for size in range(16, 257) if vocabulary % size == 0]
    usable = [size for size in sizes if vocabulary // size >= MAX_BEAM_SIZE + MOST_SPARE_CANDIDATES]
    return min(usable, key=lambda size: abs(size - vocabulary**0.5 * 0.7), default=None)
