"""The paths of a job: which input goes to which output, and where its side files lie."""

import hashlib
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
) -> list[FilePair]:
    """A job's files. Several inputs, a folder, or an output that is a folder make a folder job."""
    many = len(inputs) > 1 or any(path.is_dir() for path in inputs)
    only = next(iter(inputs), None)
    if (include or exclude) and not any(path.is_dir() for path in inputs):
        raise SampanError(
            "--include and --exclude choose among a folder's files. Give -i a folder."
        )
    if inputs and output and (many or into_folder or output.is_dir()):
        pairs = list(_into_folder(inputs, output, report, _chooser(include, exclude)))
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
    return pairs


def _chooser(include: Sequence[str], exclude: Sequence[str]) -> Callable[[Path], bool]:
    """A test of a path within a folder. The globs are read as the lines of a .gitignore are."""
    from pathspec import GitIgnoreSpec

    def spec(globs: Sequence[str]) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", glob) for glob in globs)

    try:
        wanted, unwanted = spec(include), spec(exclude)
    except ValueError as error:
        raise SampanError(f"Cannot read a glob of --include or --exclude: {error}") from None
    return lambda path: (not include or wanted.match_file(path)) and not unwanted.match_file(path)


def _into_folder(
    inputs: Sequence[Path], folder: Path, report: Path | None, is_chosen: Callable[[Path], bool]
) -> Iterator[FilePair]:
    if folder.exists() and not folder.is_dir():
        raise SampanError(f"{folder} is a file. Several inputs need a folder: -o DIR.")
    ours = [os.path.realpath(path) for path in (folder, report) if path]
    for given in inputs:
        if os.path.realpath(given) == ours[0]:
            raise SampanError("The output is the input folder. Choose another path with -o.")
        if not given.is_dir():
            yield FilePair(given, folder / given.name, folder)
            continue
        found = [path.relative_to(given) for path in _files_under(given, ours)]
        if not (names := list(filter(is_chosen, found))):
            globs = " that --include and --exclude let through" if found else " to translate"
            raise SampanError(f"{given} holds no files{globs}.")
        yield from (FilePair(given / name, folder / name, folder, was_found=True) for name in names)


def _files_under(folder: Path, excluded: Sequence[str]) -> Iterator[Path]:
    """The files below a folder, in order. Links are followed, but not in a circle.

    A dangling link or an unreadable folder is listed too, to fail by itself in its turn.
    """
    excluded = [*excluded, real_folder := os.path.realpath(folder)]
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        status = status_of(path)
        is_link = status and path.is_symlink()
        real = os.path.realpath(path) if is_link else f"{real_folder}{os.sep}{path.name}"
        if path.name.startswith(".") or real in excluded:
            continue
        if not status or stat.S_ISREG(status.st_mode):
            yield path
        elif stat.S_ISDIR(status.st_mode):
            yield from _files_under(path, excluded) if os.access(path, os.R_OK) else [path]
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
