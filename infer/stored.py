"""The versioned JSON file at the head of a checkpoint, a bundle or a training run."""

from pathlib import Path
from typing import TypeVar

import msgspec

from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.files.output import replacing

T = TypeVar("T")


class _Version(msgspec.Struct):
    format: int


def read_stored(path: Path, kind: type[T], newest_format: int, repair: str) -> T:
    try:
        data = path.read_bytes()
        # The version comes first, since a newer format may differ in everything else.
        if (version := msgspec.json.decode(data, type=_Version).format) > newest_format:
            raise SampanError(
                f"{path} has format {version}, and this Sampan reads up to {newest_format}. "
                "Upgrade Sampan."
            )
        return msgspec.json.decode(data, type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(f"{path} is missing or damaged ({error}). {repair}") from error


def write_stored(path: Path, value: msgspec.Struct) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
