"""A model's files, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import msgspec

from sampan.infer.errors import SampanError

T = TypeVar("T")

CONFIG = "config.json"


class Repository(ABC):
    def __init__(self, name: str, files: Collection[str]) -> None:
        self.name, self.files = name, files

    @abstractmethod
    def _fetch(self, file: str) -> Path: ...

    def converted(self) -> "Repository | None":
        """A trusted safetensors copy of pickled weights, if there is one."""
        return None

    def path(self, file: str) -> Path:
        if file not in self.files:
            raise SampanError(
                f"{self.name} has no {file}. Use a whole model, saved with its tokenizer."
            )
        return self._fetch(file)

    def json(self, file: str, kind: type[T], *, optional: bool = False) -> T:
        data = b"{}" if optional and file not in self.files else self.path(file).read_bytes()
        try:
            return msgspec.json.decode(data.decode("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SampanError(f"Cannot use {file} of {self.name}: {error}.") from error

    def refuse_if(self, condition: bool, option: str) -> None:
        """Stop at a setting that changes the arithmetic: ignoring it would mistranslate."""
        if condition:
            raise SampanError(f"{self.name} uses {option}, which Sampan does not implement.")


class Folder(Repository):
    def __init__(self, folder: Path) -> None:
        super().__init__(str(folder), {path.name for path in folder.iterdir() if path.is_file()})
        self._folder = folder

    def _fetch(self, file: str) -> Path:
        return self._folder / file
