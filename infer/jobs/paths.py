"""The paths of a job: which input goes to which output."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import langcodes

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.unsupported import is_parquet_index
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.folders import FolderWalk, Globs, LeftOut
from sampan.infer.jobs.side_files import SideFiles, lock_file
from sampan.infer.storage import is_direct, real_path, require_writable, status_of
from sampan.infer.writing.languages import plain_code

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1
_LIKE_CODE = re.compile("[a-z]{2,3}([-_][A-Za-z0-9]{2,4}){0,2}")
_NAMED_BY_CODE = ("json", "po", "srt", "vtt", "ass")  # but it.md may be about computers


class FilePair(NamedTuple):
    """An input and its output."""

    input: Path | None  # None is standard input
    output: Path | None  # None is standard output
    folder: Path | None = None  # the job's output folder, if it has one
    is_resumable: bool = True
    was_found: bool = False  # in a folder, and not named by the user

    @property
    def input_name(self) -> str:
        """The input's name in a message."""
        return str(self.input or "Standard input")

    @property
    def name_in_folder(self) -> str | None:
        """The name by which the report of a folder job knows the file."""
        if self.folder and self.output:
            return "/".join(self.output.parts[len(self.folder.parts) :])
        return None

    def side_files(self) -> SideFiles:
        """The paths of a resumable output's side files."""
        assert self.output
        if self.folder:
            return SideFiles.in_folder(self.folder, str(self.name_in_folder))
        return SideFiles.beside(self.output)


def pair_files(job: Job) -> tuple[list[FilePair], dict[Path, LeftOut]]:
    """A job's files, and the paths in its folders that are left out.

    Several inputs, a folder, or an output that is a folder make a folder job.
    """
    has_folder = any(path.is_dir() for path in job.inputs)
    has_several = has_folder or len(job.inputs) > 1
    if (job.include or job.exclude) and not has_folder:
        raise SampanError.format(
            "{include} and {exclude} choose among a folder's files. Give {input} a folder."
        )
    left_out: dict[Path, LeftOut] = {}
    if job.inputs and job.output and (has_several or job.into_folder or job.output.is_dir()):
        pairs, left_out = _into_folder(job, job.output)
    elif has_several:
        if missing := [path for path in job.inputs if not path.exists()]:  # meant as the output
            raise SampanError.format(
                "There is no {} to translate. Name the output with {output}, and the language "
                "with {target}.",
                missing[0],
            )
        raise SampanError.format(
            "Several files, or a folder, need a folder to go to: {output:DIR}."
        )
    elif job.into_folder:
        raise SampanError.format(
            "Standard input has no name to give its output. Give {output} a file."
        )
    else:
        pairs = [_single_pair(job.inputs[0] if job.inputs else None, job.output)]
    if settled := [pair for pair in pairs if not language_parts(pair)]:  # the rest may be renamed
        refuse_overlaps(job, settled)
    return pairs, left_out


def language_parts(pair: FilePair) -> dict[int, str]:
    """The parts between the dots of a name in an output folder that may be languages, by place.

    The first is the file's own name, unless that is only a code, as in en.json.
    """
    parts = pair.output.name.split(".") if pair.folder and pair.output else []
    first = 0 if len(parts) == 2 and parts[1] in _NAMED_BY_CODE else 1
    return {
        place: part
        for place, part in enumerate(parts[first:], first)
        if _LIKE_CODE.fullmatch(part)
        and langcodes.tag_is_valid(part)
        and len(plain_code(part)) == 2
    }


def _single_pair(source: Path | None, output: Path | None) -> FilePair:
    if output is None or is_direct(output):
        return FilePair(source, output, is_resumable=False)
    require_writable(output)
    return FilePair(source, real_path(output) if output.is_symlink() else output)


def _into_folder(job: Job, folder: Path) -> tuple[list[FilePair], dict[Path, LeftOut]]:
    if folder.exists() and not folder.is_dir():
        raise SampanError.format(
            "{} is a file. Several inputs need a folder: {output:DIR}.", folder
        )
    written = [folder, job.report] if job.report else [folder]
    walk = FolderWalk(job.inputs, written, Globs(job.include, job.exclude), job.follow_links)
    pairs, left_out = [], {}
    for given in job.inputs:
        if real_path(given) == real_path(folder):
            raise SampanError.format(
                "The output is the input folder. Choose another path with {output}."
            )
        if not given.is_dir():
            pairs.append(FilePair(given, folder / given.name, folder))
            continue
        reasons = dict(walk.paths_in(given))
        if all(reasons.values()):
            raise SampanError.format("{} holds no files {}.", given, _why_none(reasons.values()))
        for name, reason in reasons.items():
            if reason:
                left_out[given / name] = reason
            elif job.columns and is_parquet_index(name):
                left_out[given / name] = LeftOut.INDEX
            else:
                pairs.append(FilePair(given / name, folder / name, folder, was_found=True))
    return pairs, left_out


def _why_none(reasons: Collection[LeftOut | None]) -> str:
    if LeftOut.LINK in reasons:
        return Message("but links that lead out of it. To read them, add {follow_links}")
    if LeftOut.UNCHOSEN in reasons:
        return Message("that {include} and {exclude} let through")
    if LeftOut.OUTPUT in reasons:
        return Message("but earlier outputs. To translate one of those, give it to {input}")
    if LeftOut.HIDDEN in reasons:
        return Message("but hidden ones, which {include} must name")
    return "to translate"


def refuse_overlaps(job: Job, pairs: Sequence[FilePair]) -> None:
    """Refuse a job that would write a file that it reads, or write one twice."""
    real_folder = lru_cache(maxsize=8)(os.path.realpath)

    def as_written(path: Path | None) -> object:
        return _identity(path, _STANDARD_OUTPUT, real_folder)

    inputs = [pair.input for pair in pairs]
    if job.translation_file:
        inputs.append(job.translation_file)
    read = {_identity(path, _STANDARD_INPUT, real_folder) for path in inputs} - {None}
    written = Counter(as_written(pair.output) for pair in pairs)
    first = pairs[0]
    if first.is_resumable and first.output:
        written[as_written(lock_file(first.output, first.folder))] += 1
    for pair in pairs:
        output = as_written(pair.output)
        side_files = list(map(as_written, pair.side_files())) if pair.is_resumable else []
        written.update(side_files)
        if output and written[output] > 1:
            raise SampanError(f"Two inputs would both be written to {pair.output}. Rename one.")
    if not read.isdisjoint(written):
        raise SampanError.format("The output is the input file. Choose another path with {output}.")
    if (
        job.report
        and (listing := as_written(job.report))
        and (listing in read or listing in written)
    ):
        raise SampanError(f"The report {job.report} would overwrite an input or an output.")


def _identity(path: Path | None, descriptor: int, real_folder: Callable[[Path], str]) -> object:
    """A value that all names of one file share. None for a pipe or a device."""
    if status := status_of(path) if path else os.fstat(descriptor):
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    assert path
    if os.path.islink(path):  # noqa: PTH114  (this one never raises)
        path = real_path(path)
    return real_folder(path.parent), path.name
