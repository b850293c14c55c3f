"""One small model of every shape that the graph builders can make."""

from itertools import product

from tests.support import ctranslate2_models, hub_models
from tests.support.checkpoints import LIKE_FIREFOX, random_checkpoint, random_recurrent


def _hub(build, **options):
    return lambda folder: hub_models.saved(build, folder, **options).languages


def _ours(build, **options):
    return lambda folder: build(folder, **options) and {}


# Each writes a model into a folder, and returns the languages to open it with.
ARCHITECTURES = {
    "pre-norm": _ours(random_checkpoint, tied=True),
    "ranked-by-blocks": _ours(random_checkpoint, vocabulary=2000),
    "post-norm": _ours(random_checkpoint, norm="post"),
    "ssru": _ours(random_checkpoint, **LIKE_FIREFOX),
    "ctranslate2": _ours(ctranslate2_models.quickmt, quantization="int8"),
    "marian": _hub(hub_models.marian),
    "marian-gelu": _hub(hub_models.marian, separate=True, activation="gelu"),
    "m2m100": _hub(hub_models.m2m100),
    "nllb": _hub(hub_models.nllb),
    "mbart": _hub(hub_models.mbart),
    "t5": _hub(hub_models.t5),
    "t5-gated": _hub(hub_models.t5, kind="gated-gelu", tied=False),
    **{
        f"{cell}-{attention}": _ours(
            random_recurrent,
            cell=cell,
            attention=attention,
            bidirectional=attention != "dot",
            layers=1 + (attention == "additive"),
        )
        for cell, attention in product(["rnn", "gru", "lstm"], ["none", "dot", "additive"])
    },
}
