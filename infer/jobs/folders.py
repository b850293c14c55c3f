"""Input folders: which of their files a job takes, and why it leaves out the others."""

import logging
import os
import re
import stat
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.jobs.side_files import STATE_FOLDER, is_side_file
from sampan.infer.storage import real_path, status_of

log = logging.getLogger(__name__)


class LeftOut(Enum):
    """A reason why a path in an input folder is neither translated nor copied."""

    HIDDEN = auto()
    UNCHOSEN = auto()  # by the globs
    LINK = auto()  # to something that the job would not take by its own path
    OUTPUT = auto()  # of an earlier job
    INDEX = auto()  # of Parquet files, which would not describe their translations


class Globs:
    """The globs to include and to exclude, which are read as the lines of a .gitignore are.

    As in a shell, a hidden name is matched only by a part of a glob that begins with a dot.
    """

    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        from pathspec import GitIgnoreSpec

        def spec(globs: Sequence[str]) -> GitIgnoreSpec:
            return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", glob) for glob in globs)

        try:
            self._included, self._excluded = spec(include), spec(exclude)
            self._each_included = {glob: spec([glob]) for glob in include}
        except ValueError as error:
            raise SampanError.format(
                "Cannot read a glob of {include} or {exclude}: {}", error
            ) from None

    def hides(self, name: Path, is_folder: bool) -> bool:
        """Whether a path has hidden parts, and no glob to include spells them all out."""
        hidden_parts = [part for part in name.parts if part.startswith(".")]
        if not hidden_parts:
            return False
        return not any(
            all(_spells_out(glob, part) for part in hidden_parts)
            and (is_folder or spec.match_file(name))
            for glob, spec in self._each_included.items()
        )

    def includes(self, name: Path) -> bool:
        """Whether a file matches the globs to include, if there are any."""
        return not self._each_included or self._included.match_file(name)

    def excludes(self, name: Path, is_folder: bool) -> bool:
        """Whether a path matches the globs to exclude."""
        return self._excluded.match_file(f"{name}/" if is_folder else name)


def _spells_out(glob: str, hidden_name: str) -> bool:
    return any(part.startswith(".") and fnmatchcase(hidden_name, part) for part in glob.split("/"))


class FolderWalk:
    """A walk through a job's input folders. `written` are the paths that the job itself writes."""

    def __init__(
        self, inputs: Sequence[Path], written: Sequence[Path], globs: Globs, follow_links: bool
    ) -> None:
        self._inputs = [real_path(path) for path in inputs]
        self._written = [real_path(path) for path in written]
        self._globs, self._follow_links = globs, follow_links

    def paths_in(self, top: Path) -> Iterator[tuple[Path, LeftOut | None]]:
        """The files below a folder by their names within it, in order, and why any is left out.

        A folder that is left out is listed as one path. A dangling link or an unreadable folder
        is listed as a file, to fail by itself in its turn.
        """
        return self._walk(top, Path(), [real_path(top)], is_linked=False)

    def _walk(
        self, top: Path, folder: Path, real_folders: Sequence[Path], is_linked: bool
    ) -> Iterator[tuple[Path, LeftOut | None]]:
        """`real_folders` are where this folder and those above it really are."""
        for path in sorted((top / folder).iterdir(), key=lambda path: path.name):
            name, status = folder / path.name, status_of(path)
            is_link = os.path.islink(path)  # noqa: PTH114  (this one never raises)
            real = real_path(path) if is_link else real_folders[-1] / path.name
            is_circle = real in real_folders
            if path.name == STATE_FOLDER or real in self._written or is_circle:
                continue

            is_folder = bool(status and stat.S_ISDIR(status.st_mode))
            reason = self._reason_against(name, real, is_folder, is_linked or is_link)
            if reason:
                yield name, reason
            elif is_folder and os.access(path, os.R_OK):
                yield from self._walk(top, name, [*real_folders, real], is_linked or is_link)
            elif is_folder or not status or stat.S_ISREG(status.st_mode):
                yield name, None
            else:
                log.warning(f"Left out {path}, which is neither a file nor a folder.")

    def _reason_against(
        self, name: Path, real: Path, is_folder: bool, is_linked: bool
    ) -> LeftOut | None:
        if self._globs.hides(name, is_folder):
            return LeftOut.HIDDEN
        # A folder is entered even if it is excluded, since a later glob may take a file back.
        is_excluded = self._globs.excludes(name, is_folder)
        if not is_folder and (is_excluded or not self._globs.includes(name)):
            return LeftOut.UNCHOSEN
        if is_linked and not (self._follow_links or self._is_within_inputs(real, is_folder)):
            return LeftOut.UNCHOSEN if is_excluded else LeftOut.LINK
        if _is_output_folder(real) if is_folder else is_side_file(real):
            return LeftOut.UNCHOSEN if is_excluded else LeftOut.OUTPUT
        return None

    def _is_within_inputs(self, target: Path, is_folder: bool) -> bool:
        """Whether a link's target is in an input, and not among what is left out of that."""
        if any(target.is_relative_to(path) for path in self._written):
            return False
        for top in filter(target.is_relative_to, self._inputs):
            name = target.relative_to(top)
            is_left_out = (
                self._globs.hides(name, is_folder)
                or self._globs.excludes(name, is_folder)
                or any(_is_output_folder(top / folder) for folder in name.parents[:-1])
            )
            if not is_left_out:
                return True
        return False


def _is_output_folder(folder: Path) -> bool:
    return status_of(folder / STATE_FOLDER) is not None
