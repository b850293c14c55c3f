"""The files that a job keeps for an output: its partial file, journal, ledger and lock."""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Self

from sampan.infer.storage import PRIVATE, real_path, set_mode

STATE_FOLDER = ".sampan"  # in an output folder, for the side files of all its outputs
JOURNAL_SUFFIX = ".sampan-journal"
LEDGER_SUFFIX = ".sampan-ledger"

_PARTIAL_SUFFIX = ".partial"
_ASSEMBLED_SUFFIX = ".sampan-whole"
_NEXT_LEDGER_SUFFIX = ".sampan-next"
_LOCK_SUFFIX = ".sampan-lock"  # a plain .lock could be a user's own file
_SUFFIXES = _PARTIAL_SUFFIX, JOURNAL_SUFFIX, _ASSEMBLED_SUFFIX, LEDGER_SUFFIX, _NEXT_LEDGER_SUFFIX
_COPY_SUFFIX = re.compile(r"\.earlier-\d+")
_MOST_NAME_BYTES = 255


class SideFiles(NamedTuple):
    """The paths of one output's side files."""

    partial: Path  # what has been written so far
    journal: Path
    assembled: Path  # the output, for a format that makes it from the partial file
    ledger: Path  # of a finished document
    next_ledger: Path  # that of the assembled file, until both have their names

    @classmethod
    def beside(cls, output: Path) -> Self:
        """Those of a single output."""
        return cls._named(real_path(output))

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> Self:
        """Those of an output in a folder."""
        return cls._named(folder.joinpath(STATE_FOLDER, name))

    def exist(self) -> bool:
        """Whether a job has begun or finished the output."""
        return self.journal.exists() or self.ledger.exists()

    def remove(self) -> None:
        """Remove them all. The next ledger goes first, or it would be taken for the true one."""
        for path in (self.next_ledger, self.ledger):
            path.unlink(missing_ok=True)
        self.remove_unfinished()

    def remove_unfinished(self) -> None:
        """Remove those that a finished document does not have."""
        for path in (self.assembled, self.partial, self.journal):
            path.unlink(missing_ok=True)

    @classmethod
    def _named(cls, path: Path) -> Self:
        return cls(*(_with_suffix(path, suffix) for suffix in _SUFFIXES))


def lock_file(output: Path, folder: Path | None) -> Path:
    """The lock of a single output, or the one that all the outputs of a folder share."""
    guarded = folder / STATE_FOLDER if folder else real_path(output)
    return _with_suffix(guarded, _LOCK_SUFFIX)


def copy_path(output: Path, number: int) -> Path:
    """Where an output is kept before it is replaced. No tool takes that for one more page."""
    return _with_suffix(output, f".earlier-{number}")


def is_side_file(path: Path) -> bool:
    """Whether a file lies beside a single output. A partial file is known by its journal."""
    if path.suffix == _PARTIAL_SUFFIX:
        return path.with_suffix(JOURNAL_SUFFIX).exists()
    return path.suffix in (*_SUFFIXES, _LOCK_SUFFIX) or bool(_COPY_SUFFIX.fullmatch(path.suffix))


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
