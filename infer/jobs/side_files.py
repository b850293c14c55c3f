"""The files that a job keeps for an output: its partial file, its journal and its lock."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Self

from sampan.infer.storage import PRIVATE, real_path, set_mode

STATE_FOLDER = ".sampan"  # in an output folder, for the side files of all its outputs
JOURNAL_SUFFIX = ".sampan-journal"

_PARTIAL_SUFFIX = ".partial"
_ASSEMBLED_SUFFIX = ".sampan-whole"
_LOCK_SUFFIX = ".sampan-lock"  # a plain .lock could be a user's own file
_MOST_NAME_BYTES = 255


class SideFiles(NamedTuple):
    """The paths of one output's side files."""

    partial: Path  # what has been written so far
    journal: Path
    assembled: Path  # the output, for a format that makes it from the partial file

    @classmethod
    def beside(cls, output: Path) -> Self:
        """Those of a single output."""
        return cls._named(real_path(output))

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> Self:
        """Those of an output in a folder."""
        return cls._named(folder.joinpath(STATE_FOLDER, name))

    @classmethod
    def _named(cls, path: Path) -> Self:
        suffixes = _PARTIAL_SUFFIX, JOURNAL_SUFFIX, _ASSEMBLED_SUFFIX
        return cls(*(_with_suffix(path, suffix) for suffix in suffixes))


def lock_file(output: Path, folder: Path | None) -> Path:
    """The lock of a single output, or the one that all the outputs of a folder share."""
    guarded = folder / STATE_FOLDER if folder else real_path(output)
    return _with_suffix(guarded, _LOCK_SUFFIX)


def is_side_file(path: Path) -> bool:
    """Whether a file lies beside a single output. A partial file is known by its journal."""
    if path.suffix == _PARTIAL_SUFFIX:
        return path.with_suffix(JOURNAL_SUFFIX).exists()
    return path.suffix in (JOURNAL_SUFFIX, _ASSEMBLED_SUFFIX, _LOCK_SUFFIX)


def open_private(path: Path, mode: Literal["ab", "rb"]) -> BinaryIO:
    """Open a side file, never through a planted link. One that is written is the owner's alone."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), PRIVATE)

    file = open(path, mode, opener=opener)  # noqa: SIM115  (the caller closes it)
    if mode == "ab":
        set_mode(path, PRIVATE)
    return file


def _with_suffix(path: Path, suffix: str) -> Path:
    """The path with a suffix added. A name that has no room for the longest one is shortened."""
    name, encoded = path.name, os.fsencode(path.name)
    if len(encoded) + len(JOURNAL_SUFFIX) > _MOST_NAME_BYTES:
        name = f"{name[:40]}.{hashlib.sha256(encoded).hexdigest()[:16]}"
    return path.with_name(name + suffix)
