"""The end of a step graph: from logits to each row's best tokens."""

import numpy as np

from sampan.export.graphs.builder import Graph, Value


def add_best_tokens(g: Graph, logits: Value) -> None:
    k = g.input("k", [1])
    log_probs, ids = g.node("TopK", [g("LogSoftmax", logits), k], 2)
    g.output("log_probs", log_probs, ["rows", "k"])
    g.output("ids", ids, ["rows", "k"], np.int64)
