"""A hub model's files, wherever they are, and the settings that every family stores alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from sampan.export.description import Activation
from sampan.infer.errors import SampanError

T = TypeVar("T")

CONFIG = "config.json"
Size = Annotated[int, msgspec.Meta(ge=1)]
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


class Repository(ABC):
    """The files of one model, in the layout of the hub."""

    def __init__(self, name: str, files: Collection[str]) -> None:
        self.name, self.files = name, files

    @abstractmethod
    def _fetch(self, file: str) -> Path: ...

    def converted(self, pickles: Sequence[str]) -> "Repository | None":
        """A trusted safetensors copy of these files of weights, if there is one."""
        return None

    def path(self, file: str) -> Path:
        """Where a file is on this machine, after any download."""
        if file not in self.files:
            raise SampanError(
                f"{self.name} has no {file}. Use a whole model, saved with its tokenizer."
            )
        return self._fetch(file)

    def json(self, file: str, kind: type[T], *, optional: bool = False) -> T:
        """Read a JSON file as a type. An optional file that is missing reads as `{}`."""
        data = b"{}" if optional and file not in self.files else self.path(file).read_bytes()
        try:
            return msgspec.json.decode(data.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SampanError(f"Cannot use {file} of {self.name}: {error}.") from error

    def refuse_if(self, condition: bool, option: str) -> None:
        """Stop at a setting that changes the arithmetic: ignoring it would mistranslate."""
        if condition:
            raise SampanError(f"{self.name} uses {option}, which Sampan does not implement.")


class LocalRepository(Repository):
    """A repository in a folder."""

    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), {path.name for path in folder.iterdir() if path.is_file()})
        self._folder = folder

    def _fetch(self, file: str) -> Path:
        return self._folder / file


class _Generation(msgspec.Struct):
    decoder_start_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    pad_token_id: int | None = None
    bad_words_ids: list[list[int]] | None = None
    suppress_tokens: list[int] | None = None


def read_activation(repository: Repository, name: str) -> Activation:
    """The description's name for one of transformers' activations."""
    repository.refuse_if(name not in _ACTIVATIONS, f"the activation '{name}'")
    return _ACTIVATIONS[name]


def read_special_ids(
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
