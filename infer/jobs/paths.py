"""The paths of a job: which input goes to which output, and where its side files lie."""

import hashlib
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.storage import is_direct, require_writable, status_of

log = logging.getLogger(__name__)

STATE_FOLDER = ".sampan"
JOURNAL_SUFFIX = ".sampan-journal"
ASSEMBLED_SUFFIX = ".sampan-whole"

_SIDE_SUFFIXES = (".partial", JOURNAL_SUFFIX, ASSEMBLED_SUFFIX, ".sampan-lock")
_MOST_NAME_BYTES = 255


class FilePair(NamedTuple):
    """An input and its output."""

    input: Path | None  # None is standard input
    output: Path | None  # None is standard output
    folder: Path | None = None  # the job's output folder, if it has one
    is_resumable: bool = True
    was_found: bool = False  # in a folder, and not named by the user

    @property
    def name_in_folder(self) -> str | None:
        """The name by which the report of a folder job knows the file."""
        if self.folder and self.output:
            return "/".join(self.output.parts[len(self.folder.parts) :])
        return None

    def side_file(self, suffix: str) -> Path:
        """The output's partial file or journal: beside it, or in the folder's state folder."""
        assert self.output
        if self.folder:
            return with_suffix(Path(self.folder, STATE_FOLDER, str(self.name_in_folder)), suffix)
        return with_suffix(Path(os.path.realpath(self.output)), suffix)


def with_suffix(path: Path, suffix: str) -> Path:
    """The path with a suffix added. A name that has no room for every suffix is shortened."""
    name = path.name
    if len(encoded := os.fsencode(name)) + len(JOURNAL_SUFFIX) > _MOST_NAME_BYTES:
        name = f"{name[:40]}.{hashlib.sha256(encoded).hexdigest()[:16]}"
    return path.with_name(name + suffix)


def pair_files(
    inputs: Sequence[Path],
    output: Path | None,
    report: Path | None,
    into_folder: bool = False,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> tuple[list[FilePair], list[Path]]:
    """A job's files, and the paths within its folders that are left out.

    Several inputs, a folder, or an output that is a folder make a folder job.
    """
    many = len(inputs) > 1 or any(path.is_dir() for path in inputs)
    only, left_out = next(iter(inputs), None), list[Path]()
    if (include or exclude) and not any(path.is_dir() for path in inputs):
        raise SampanError(
            "--include and --exclude choose among a folder's files. Give -i a folder."
        )
    if inputs and output and (many or into_folder or output.is_dir()):
        pairs, left_out = _into_folder(inputs, output, report, _Globs(include, exclude))
    elif many:
        raise SampanError("Several files, or a folder, need a folder to go to: -o DIR.")
    elif into_folder:
        raise SampanError("Standard input has no name to give its output. Give -o a file.")
    elif output and not is_direct(output):
        require_writable(output)
        pairs = [FilePair(only, Path(os.path.realpath(output)) if output.is_symlink() else output)]
    else:
        pairs = [FilePair(only, output, is_resumable=False)]
    _refuse_overlaps(pairs, report)
    return pairs, left_out


class _Globs:
    """--include and --exclude, which are read as the lines of a .gitignore are.

    As in a shell, a hidden name is matched only by a part of a glob that begins with a dot.
    """

    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        from pathspec import GitIgnoreSpec

        def spec(globs: Sequence[str]) -> GitIgnoreSpec:
            return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", glob) for glob in globs)

        try:
            self._wanted, self._unwanted = spec(include), spec(exclude)
            self._each = {glob: spec([glob]) for glob in include}
        except ValueError as error:
            raise SampanError(f"Cannot read a glob of --include or --exclude: {error}") from None

    def naming(self, hidden: str) -> set[str]:
        """The globs of --include that spell out a hidden name."""
        return {
            glob
            for glob in self._each
            if any(part.startswith(".") and fnmatchcase(hidden, part) for part in glob.split("/"))
        }

    def choose(self, path: Path) -> bool:
        """Whether the job takes a path within a folder."""
        naming = [self.naming(part) for part in path.parts if part.startswith(".")]
        if naming and not any(
            self._each[own].match_file(path) for own in set.intersection(*naming)
        ):
            return False
        is_wanted = not self._each or self._wanted.match_file(path)
        return is_wanted and not self._unwanted.match_file(path)


def _into_folder(
    inputs: Sequence[Path], folder: Path, report: Path | None, globs: _Globs
) -> tuple[list[FilePair], list[Path]]:
    if folder.exists() and not folder.is_dir():
        raise SampanError(f"{folder} is a file. Several inputs need a folder: -o DIR.")
    ours = [os.path.realpath(path) for path in (folder, report) if path]
    pairs, left_out = [], []
    for given in inputs:
        if os.path.realpath(given) == ours[0]:
            raise SampanError("The output is the input folder. Choose another path with -o.")
        if not given.is_dir():
            pairs.append(FilePair(given, folder / given.name, folder))
            continue
        found = (path.relative_to(given) for path in _files_under(given, ours, globs))
        chosen = {name: globs.choose(name) for name in found}
        if not any(chosen.values()):
            why = "that --include and --exclude let through" if chosen else "to translate"
            if chosen and all(map(is_hidden, chosen)):
                why = "but hidden ones, which --include must name"
            raise SampanError(f"{given} holds no files {why}.")
        for name, is_chosen in chosen.items():
            if is_chosen:
                pairs.append(FilePair(given / name, folder / name, folder, was_found=True))
            else:
                left_out.append(name)
    return pairs, left_out


def is_hidden(path: Path) -> bool:
    """Whether a path within a folder has a name that begins with a dot."""
    return any(part.startswith(".") for part in path.parts)


def _files_under(folder: Path, excluded: Sequence[str], globs: _Globs) -> Iterator[Path]:
    """The files below a folder, in order. Links are followed, but not in a circle.

    A dangling link or an unreadable folder is listed too, to fail by itself in its turn. So is a
    hidden folder that no glob names, to be left out as one.
    """
    excluded = [*excluded, real_folder := os.path.realpath(folder)]
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        status = status_of(path)
        is_link = status and path.is_symlink()
        real = os.path.realpath(path) if is_link else f"{real_folder}{os.sep}{path.name}"
        if path.name == STATE_FOLDER or real in excluded:
            continue
        is_passed = path.name.startswith(".") and not globs.naming(path.name)
        if is_passed or not status or stat.S_ISREG(status.st_mode):
            yield path
        elif stat.S_ISDIR(status.st_mode):
            yield from _files_under(path, excluded, globs) if os.access(path, os.R_OK) else [path]
        else:
            log.warning(f"Left out {path}, which is neither a file nor a folder.")


def _refuse_overlaps(pairs: Sequence[FilePair], report: Path | None) -> None:
    real_folder = lru_cache(maxsize=8)(os.path.realpath)
    read = {_identity(pair.input, 0, real_folder) for pair in pairs} - {None}
    written = Counter(_identity(pair.output, 1, real_folder) for pair in pairs)
    for pair in pairs:
        own = _identity(pair.output, 1, real_folder)
        suffixes = _SIDE_SUFFIXES if pair.is_resumable else ()
        beside = [_identity(pair.side_file(suffix), 1, real_folder) for suffix in suffixes]
        written.update(beside)
        if read & {own, *beside}:
            raise SampanError("The output is the input file. Choose another path with -o.")
        if own and written[own] > 1:
            raise SampanError(f"Two inputs would both be written to {pair.output}. Rename one.")
    if report and (own := _identity(report, 1, real_folder)) and (own in read or own in written):
        raise SampanError(f"The report {report} would overwrite an input or an output.")


def _identity(path: Path | None, descriptor: int, real_folder: Callable[[Path], str]) -> object:
    """A value that all names of one file share. None for a pipe or a device."""
    if status := status_of(path) if path else os.fstat(descriptor):
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    assert path
    if os.path.islink(path):  # noqa: PTH114  (this one never raises)
        path = Path(os.path.realpath(path))
    return real_folder(path.parent), path.name
