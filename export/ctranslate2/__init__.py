"""Read CTranslate2's folders, as Argos Translate, LibreTranslate and quickmt publish them."""

import re
from collections.abc import Collection

from sampan.export.ctranslate2 import argos
from sampan.export.ctranslate2.network import read_network
from sampan.export.ctranslate2.text import read_config, read_text
from sampan.export.ctranslate2.variables import Variables
from sampan.export.hub.repository import CONFIG, ModelFiles
from sampan.export.model import Model

_WEIGHTS = "model.bin"


def is_ctranslate2(names: Collection[str]) -> bool:
    """Whether a folder's files are CTranslate2's, with no weights of transformers' beside them."""
    if any(re.match(r"model.*\.safetensors|pytorch_model.*\.bin", name) for name in names):
        return False
    # Marian may call its own weights model.bin too.
    has_companion = any(name == CONFIG or "_vocabulary." in name for name in names)
    return argos.WEIGHTS in names or (_WEIGHTS in names and has_companion)


def read_ctranslate2(
    files: ModelFiles, source: str | None = None, target: str | None = None
) -> Model:
    """Read a model. The languages are used where its files and its name state none."""
    folder = "model/" if argos.WEIGHTS in files.files else ""
    variables = Variables(files, folder + _WEIGHTS)
    config = read_config(files, folder, variables)
    network, weights = read_network(files, variables, config.layer_norm_epsilon)
    text, tokenizer_files = read_text(files, folder, config, network, source, target)
    return Model("Transformer from CTranslate2", network, text, tokenizer_files, lambda: weights)
