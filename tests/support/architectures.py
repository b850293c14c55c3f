"""One small model of every shape that the graph builders can make."""

from itertools import product

from tests.support.checkpoints import LIKE_FIREFOX, random_checkpoint, random_recurrent


def _hub(family, **options):
    def write(folder):
        from tests.support import hub_models  # imports torch, which most tests do without

        return hub_models.saved(getattr(hub_models, family), folder, **options).languages

    return write


def _quickmt(folder):
    from tests.support import ctranslate2_models  # and so does this

    return ctranslate2_models.quickmt(folder, quantization="int8")


def _ours(build, **options):
    return lambda folder: build(folder, **options) and {}


# Each writes a model into a folder, and returns the languages to open it with.
ARCHITECTURES = {
    "pre-norm": _ours(random_checkpoint, tied=True),
    "ranked-by-blocks": _ours(random_checkpoint, vocabulary=2000),
    "post-norm": _ours(random_checkpoint, norm="post"),
    "ssru": _ours(random_checkpoint, **LIKE_FIREFOX),
    "ctranslate2": _ours(_quickmt),
    "marian": _hub("marian"),
    "marian-gelu": _hub("marian", separate=True, activation="gelu"),
    "m2m100": _hub("m2m100"),
    "nllb": _hub("nllb"),
    "mbart": _hub("mbart"),
    "t5": _hub("t5"),
    "t5-gated": _hub("t5", kind="gated-gelu", tied=False),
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
