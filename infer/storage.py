"""Files that Sampan stores: atomic writes, permissions, and versioned JSON."""

import glob
import os
import re
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from sampan.infer.errors import DamagedError, SampanError

T = TypeVar("T")

PRIVATE = 0o600  # the mode of a file that only its owner may read

# These may lead to a file that the shell opened with >>, which must keep what it holds.
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{8}\.partial", re.DOTALL)
_MOST_NAME_CHARACTERS = 40  # of four bytes each, they leave room in a name of 255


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
    target = real_path(path)
    partial = _temporary_for(target)
    partial.touch(PRIVATE if target.exists() else 0o666, exist_ok=False)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            inherit_permissions(partial, target)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def inherit_permissions(path: Path, replaced: Path) -> None:
    """Give a file the owner, group and mode of the one it will replace, as far as we may.

    If there is none, it gets the mode of any new file.
    """
    if old := status_of(replaced):
        for owner in (-1, old.st_uid):  # anyone may choose among their groups, only root the owner
            with suppress(OSError, AttributeError):  # Windows has no chown
                os.chown(path, owner, old.st_gid)
        set_mode(path, stat.S_IMODE(old.st_mode))
    else:
        set_mode(path, _new_mode(path))


def _new_mode(beside: Path) -> int:
    """The mode that a new file gets. To read the umask would change it for every thread."""
    probe = _temporary_for(beside)
    probe.touch(0o666, exist_ok=False)
    try:
        return stat.S_IMODE(probe.stat().st_mode)
    finally:
        probe.unlink()


def real_path(path: Path) -> Path:
    """The path with every link followed. `Path.resolve` would raise at a link to itself."""
    return Path(os.path.realpath(path))


def is_temporary(path: Path) -> bool:
    """Whether a file is named as those are that this module writes, and a kill may leave."""
    return bool(_TEMPORARY.fullmatch(path.name))


def remove_temporaries(*paths: Path) -> None:
    """Remove what kills left while these files were being written. No one may be writing them."""
    for path in paths:
        target = real_path(path)
        for temporary in target.parent.glob(
            f".{glob.escape(_short_name(target))}.????????.partial"
        ):
            with suppress(OSError):
                if is_temporary(temporary):
                    temporary.unlink()


def _temporary_for(path: Path) -> Path:
    return path.with_name(f".{_short_name(path)}.{secrets.token_hex(4)}.partial")


def _short_name(path: Path) -> str:
    """A file's name, or what stands for it where that leaves no room for more."""
    if len(path.name) <= _MOST_NAME_CHARACTERS:
        return path.name
    return f"{path.name[:_MOST_NAME_CHARACTERS]}-{zlib.crc32(os.fsencode(path.name)):08x}"


def set_mode(path: Path, mode: int) -> None:
    """Change a file's mode, where its file system has modes and we own it."""
    with suppress(OSError):
        path.chmod(mode)


def status_of(path: Path) -> os.stat_result | None:
    """A file's status, or None if it is missing or out of reach."""
    try:
        return path.stat()
    except OSError:
        return None


def is_direct(path: Path) -> bool:
    """Whether the path is a device, a pipe or an open descriptor, and so cannot be replaced."""
    return bool(_DESCRIPTOR.fullmatch(str(path))) or (path.exists() and not path.is_file())


def require_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before the work that would be lost."""
    target = real_path(path)
    if target.is_dir():
        raise SampanError(f"Cannot write {path}: it is a folder. Give a file's name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise SampanError(f"{path} is read-only. Choose another output, or change its permissions.")
    if not (is_direct(path) or (target.parent.is_dir() and os.access(target.parent, os.W_OK))):
        raise SampanError(f"Cannot write {path}. Choose a folder that exists and is writable.")


class _Version(msgspec.Struct):
    """The one field that every format of a stored file has."""

    format: int


def read_stored(path: Path, kind: type[T], newest_format: int, repair: str) -> T:
    """Read versioned JSON. `repair` tells the user what to do about a damaged file."""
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
    """Write JSON that people can read, atomically."""
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
