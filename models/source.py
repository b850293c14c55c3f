"""A model that is not yet a bundle."""

import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from sampan.export.model import Model
from sampan.infer.bundle import Origin


class Source(NamedTuple):
    origin: Origin
    address: str  # where it lives; a new export from here supersedes the cached one
    version: Callable[[], str]  # changes whenever the model does
    read: Callable[[], Model]
    adopt: Callable[[], None] = lambda: None  # once it works: the name now means this version

    def stamped_origin(self) -> Origin:
        return structs.replace(self.origin, digest=self.version())


def digest(paths: Iterable[Path]) -> str:
    """A short hash of the files' names and contents."""
    total = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            total.update(bytes(Path(path.name)) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def card_licence(folder: Path) -> str | None:
    """The `license` line at the head of the model's card."""
    card = folder / "README.md"
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    match = re.search(r"^license: *['\"]?([\w.-]+)", text, re.MULTILINE)
    return match[1] if match else None
