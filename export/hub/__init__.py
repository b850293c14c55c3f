"""Read models in the layout of the Hugging Face hub, without torch or transformers."""

from typing import Any

from sampan.export.hub import m2m100, marian, mbart, t5
from sampan.export.hub.repository import CONFIG, Repository
from sampan.export.model import Model
from sampan.infer.errors import SampanError

_READERS = {"marian": marian.read, "m2m_100": m2m100.read, "mbart": mbart.read, "t5": t5.read}


def read_hub_model(repository: Repository) -> Model:
    """Read a repository with the reader of the family that its config names."""
    config = repository.json(CONFIG, dict[str, Any])
    if (kind := str(config.get("model_type"))) not in _READERS:
        raise SampanError(
            f"{repository.name} has the architecture '{kind}'. "
            "Sampan runs Marian (OPUS-MT), M2M100, NLLB, mBART-50 and T5."
        )
    for option in ("quantization_config", "auto_map", "pruned_heads"):
        repository.refuse_if(bool(config.get(option)), option)
    return _READERS[kind](repository)
