"""A hub model's files, wherever they are, and the settings that every family stores alike."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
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


class ModelFiles(ABC):
    """The files of one model, by their names."""

    def __init__(self, name: str, files: Collection[str]) -> None:
        self.name, self.files = name, files

    @abstractmethod
    def _read(self, file: str) -> bytes: ...

    def read(self, file: str) -> bytes:
        """A file's content."""
        self._require(file)
        return self._read(file)

    def view(self, file: str) -> memoryview:
        """A large file's content, which need not all be in memory."""
        return memoryview(self.read(file))

    def json(self, file: str, kind: type[T], *, optional: bool = False) -> T:
        """Read a JSON file as a type. An optional file that is missing reads as `{}`."""
        data = b"{}" if optional and file not in self.files else self.read(file)
        try:
            return msgspec.json.decode(data.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SampanError(f"Cannot use {file} of {self.name}: {error}.") from error

    def refuse_if(self, condition: bool, option: str) -> None:
        """Stop at a setting that changes the arithmetic: ignoring it would mistranslate."""
        if condition:
            raise SampanError(f"{self.name} uses {option}, which Sampan does not implement.")

    def _require(self, file: str) -> None:
        if file not in self.files:
            raise SampanError(
                f"{self.name} has no {file}. Use a whole model, saved with its tokenizer."
            )


class Repository(ModelFiles):
    """The files of one model in the layout of the hub, each of which has a path."""

    @abstractmethod
    def _fetch(self, file: str) -> Path: ...

    def converted(self, pickles: Sequence[str]) -> "Repository | None":
        """A trusted safetensors copy of these files of weights, if there is one."""
        return None

    def path(self, file: str) -> Path:
        """Where a file is on this machine, after any download."""
        self._require(file)
        return self._fetch(file)

    def view(self, file: str) -> memoryview:
        with self.path(file).open("rb") as content:
            if not content.peek(1):  # an empty file cannot be mapped
                return memoryview(b"")
            return memoryview(mmap.mmap(content.fileno(), 0, access=mmap.ACCESS_READ))

    def _read(self, file: str) -> bytes:
        return self._fetch(file).read_bytes()


class LocalRepository(Repository):
    """A repository in a folder."""

    def __init__(self, folder: Path) -> None:
        paths = [*folder.iterdir(), *folder.glob("model/*")]  # where Argos keeps its weights
        names = {path.relative_to(folder).as_posix() for path in paths if path.is_file()}
        super().__init__(str(folder), names)
        self._folder = folder

    def _fetch(self, file: str) -> Path:
        return self._folder / file


class _Generation(msgspec.Struct):
    decoder_start_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    pad_token_id: int | None = None
    bad_words_ids: list[list[int]] | None = None
    suppress_tokens: list[int] | None = None
    forced_bos_token_id: int | None = None


def read_activation(repository: Repository, name: str) -> Activation:
    """The description's name for one of transformers' activations."""
    repository.refuse_if(name not in _ACTIVATIONS, f"the activation '{name}'")
    return _ACTIVATIONS[name]


def generation_setting(repository: Repository, field: str, default: Any) -> Any:
    """A setting from the generation config, or else from the config."""
    for file in ("generation_config.json", CONFIG):
        if (value := getattr(repository.json(file, _Generation, optional=True), field)) is not None:
            return value
    return default


def read_special_ids(
    repository: Repository, vocabulary: int, *, start: int, end: int, pad: int
) -> dict[str, Any]:
    """A `TextSpec`'s target ids: from the generation config, the config, or the given defaults."""
    first = partial(generation_setting, repository)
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
