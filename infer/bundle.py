"""A bundle: three graphs, their weights, the tokenizers' files and a manifest."""

import zlib
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sampan.infer.engine.graphs import GraphSpec, StateKind, Widths
from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import read_stored
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import FileName

FORMAT = 3
MANIFEST, PROBE = "manifest.json", "probe.json"

_REPAIR = "Copy the bundle again, or make a new one with sampan export."


class Origin(Struct, frozen=True):
    """The model that a bundle was exported from."""

    name: str
    revision: str | None = None
    licence: str | None = None
    digest: str = ""  # of what was exported: the same in every precision and every Sampan


class Version(NamedTuple):
    """What decides the translations of a bundle."""

    digest: str  # its origin's
    precision: str


class Manifest(Struct, frozen=True, kw_only=True):
    """The content of a bundle's `manifest.json`."""

    format: int = FORMAT
    origin: Origin
    architecture: str
    parameters: int
    precision: Precision
    source_vocabulary_size: int
    vocabulary_size: int
    states: dict[str, StateKind]
    # Format 1 has neither. These widths are at least those of any model that Sampan knows.
    alignment: int = 1
    widths: Widths = Widths(hidden=16384, heads=32, scorer=1024)
    text: TextSpec
    checksums: dict[FileName, int]  # the CRC-32 of every other file

    @property
    def version(self) -> Version:
        """What a resumed job must find unchanged."""
        return Version(self.origin.digest, self.precision)

    @property
    def graphs(self) -> GraphSpec:
        """What the engine needs of the manifest."""
        return GraphSpec(
            self.precision,
            self.source_vocabulary_size,
            self.vocabulary_size,
            self.text.max_positions,
            self.states,
            self.alignment,
            self.widths,
        )


def read_manifest(folder: Path) -> Manifest:
    """Read a bundle's manifest, without checking its files."""
    if not folder.is_dir():
        raise DamagedError(f"No bundle at {folder}. Export a model to that folder first.")
    return read_stored(folder / MANIFEST, Manifest, FORMAT, _REPAIR)


def verify(folder: Path, precision: str = "auto") -> Manifest:
    """Read the manifest, and check every file: damaged weights would load, and mistranslate."""
    manifest = read_manifest(folder)
    if precision not in ("auto", manifest.precision):
        raise SampanError.format(
            "The bundle {} is {}. Export its model again with {precision:{}}.",
            folder,
            manifest.precision,
            precision,
        )
    for name, expected in manifest.checksums.items():
        path = folder / name
        if not path.is_file() or checksum(path) != expected:
            raise DamagedError(f"{path} is missing or damaged. {_REPAIR}")
    return manifest


def checksum(path: Path) -> int:
    """The CRC-32 of a file."""
    value = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            value = zlib.crc32(chunk, value)
    return value
