"""The settings that every family stores in the same way."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from sampan.export.description import Activation
from sampan.export.hub.repository import CONFIG, Repository

Size = Annotated[int, msgspec.Meta(ge=1)]

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


class _Generation(msgspec.Struct):
    decoder_start_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    pad_token_id: int | None = None
    bad_words_ids: list[list[int]] | None = None
    suppress_tokens: list[int] | None = None


def activation(repository: Repository, name: str) -> Activation:
    repository.refuse_if(name not in _ACTIVATIONS, f"the activation '{name}'")
    return _ACTIVATIONS[name]


def special_ids(
    repository: Repository, vocabulary: int, *, start: int, end: int, pad: int
) -> dict[str, Any]:
    """A `TextSpec`'s target ids: from the generation config, the config, or the given defaults."""
    stored = [
        repository.json(file, _Generation, optional=True)
        for file in ("generation_config.json", CONFIG)
    ]

    def first(field: str, default: Any) -> Any:
        values = (getattr(settings, field) for settings in stored)
        return next((value for value in values if value is not None), default)

    ends = first("eos_token_id", end)
    ends = ends if isinstance(ends, Sequence) else [ends]
    repository.refuse_if(len(ends) != 1, "several values of eos_token_id")
    phrases = first("bad_words_ids", [])
    repository.refuse_if(any(len(ids) != 1 for ids in phrases), "phrases in bad_words_ids")

    start = first("decoder_start_token_id", start)
    banned = {first("pad_token_id", pad), *first("suppress_tokens", []), *(i for (i,) in phrases)}
    outside = not all(0 <= token < vocabulary for token in (start, *ends, *banned))
    repository.refuse_if(outside, "a special token outside its vocabulary")
    return {"start_id": start, "end_id": ends[0], "banned_ids": sorted(banned - set(ends))}
