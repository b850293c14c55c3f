"""Files that Sampan stores: atomic writes, and versioned JSON."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from sampan.infer.errors import DamagedError, SampanError

T = TypeVar("T")

# These may lead to a file that the shell opened with >>, which must keep what it holds.
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` if the block succeeds.

    A symlink is followed. A device or a pipe cannot be replaced, and is written directly.
    """
    if is_direct(path):
        with path.open("ab") as file:
            yield file
        return

    require_writable(path)
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    partial.touch(exist_ok=False)
    try:
        if target.exists():  # first, so that a private file's new text is never public
            shutil.copymode(target, partial)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def is_direct(path: Path) -> bool:
    return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not path.is_file())


def require_writable(path: Path) -> None:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise SampanError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise SampanError(f"{path} is read-only. Choose another output, or change its permissions.")
    if not (is_direct(path) or (target.parent.is_dir() and os.access(target.parent, os.W_OK))):
        raise SampanError(f"Cannot write {path}. Choose a folder that exists and is writable.")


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
