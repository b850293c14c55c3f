"""Outputs: one that is written directly, and one that outlasts interruptions."""

import logging
import os
import sys
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal

from sampan.infer.errors import SampanError
from sampan.infer.formats import COPIED, read_translations
from sampan.infer.formats.compression import compressor
from sampan.infer.formats.record import FormatOptions, Record
from sampan.infer.jobs import journal
from sampan.infer.jobs.input import Chunk, InputFile, InputPosition
from sampan.infer.jobs.journal import FlaggedText, JournalHead, Mark
from sampan.infer.jobs.paths import (
    ASSEMBLED_SUFFIX,
    JOURNAL_SUFFIX,
    STATE_FOLDER,
    FilePair,
    with_suffix,
)
from sampan.infer.jobs.report import Report, find_again
from sampan.infer.storage import (
    PRIVATE,
    inherit_permissions,
    replacing,
    require_writable,
    set_mode,
)

log = logging.getLogger(__name__)


class Output:
    """An output that is written directly, and so not resumed: a pipe, a device or a terminal."""

    def __init__(self, pair: FilePair, listed: bool = False) -> None:
        self.pair = pair
        self.is_skipped = False  # since an earlier run finished it
        self.earlier_end = InputPosition()  # how far earlier runs came
        self.earlier_findings = Report(listed)
        self._size = 0
        self._open_files = ExitStack()
        self._file: BinaryIO | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs away from this output, and from the rest of its folder."""
        yield

    def restart(self) -> None:
        """Discard the work of earlier runs."""

    def resume(self, file: InputFile, settings: dict[str, Any]) -> None:
        """Move the input past what earlier runs translated. `settings` must be theirs."""

    def write(self, chunk: Chunk, data: bytes, flagged: Sequence[FlaggedText], copied: int) -> None:
        """Add a chunk's bytes. The last chunk, unless it has an error, finishes the output."""
        if self.pair.output and not self._file:
            self._file = self._open_files.enter_context(self.pair.output.open("ab"))
        file = self._file or sys.stdout.buffer
        file.write(self._compress(chunk, data))
        file.flush()

    def close(self, interrupted: bool = False) -> None:
        """Close the files, whether or not the output is finished."""
        self.earlier_findings.close()
        with suppress(OSError):  # each write is flushed, so this would only repeat its error
            self._open_files.close()

    def end_job(self) -> None:
        """Remove what is of no use once the whole job, with its report, has succeeded."""

    def _compress(self, chunk: Chunk, data: bytes) -> bytes:
        is_due = data or (chunk.is_last and not self._size)  # an empty archive still has a header
        if is_due and not chunk.file.format.is_binary:
            data = compressor(self.pair.output)(data)
        self._size += len(data)
        return data


class ResumableOutput(Output):
    """A file that grows as a partial file beside a journal, and takes its name when it is whole.

    A folder keeps the journals of finished files. They tell which files to skip, and which
    outputs are still as we wrote them: no other is replaced, unless the user restarts.
    """

    def __init__(self, pair: FilePair, listed: bool = False) -> None:
        super().__init__(pair, listed)
        assert pair.output
        self._path, self._in_folder = pair.output, pair.folder is not None
        self._partial_path = pair.side_file(".partial")
        self._journal_path = self._partial_path.with_suffix(JOURNAL_SUFFIX)
        self._assembled_path = self._partial_path.with_suffix(ASSEMBLED_SUFFIX)
        self._head = JournalHead()
        self._journal_size = 0  # up to the last mark that holds

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs away, and bring the journals of an older Sampan up to date."""
        import filelock

        folder = self.pair.folder
        guarded = folder / STATE_FOLDER if folder else Path(os.path.realpath(self._path))
        path = with_suffix(guarded, ".sampan-lock")  # a plain .lock could be a user's own file
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(path, blocking=False, mode=PRIVATE).acquire()
        except filelock.Timeout:
            way_on = "Let it end, or choose another -o."
            raise SampanError(f"Another job is writing {folder or self._path}. {way_on}") from None
        with lock:
            try:
                for output in _outputs_in(folder) if folder else [self]:
                    with suppress(OSError, SampanError):  # resuming that output will say why
                        output._upgrade()
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release
                    path.unlink()

    def restart(self) -> None:
        """Discard the work of earlier runs, and allow the output as it is now to be replaced."""
        for path in (self._assembled_path, self._partial_path, self._journal_path):
            path.unlink(missing_ok=True)
        if self._in_folder and self._path.exists():
            self._head.replaces = self._output_hash()
            self._journal_path.parent.mkdir(parents=True, exist_ok=True)
            with _open_private(self._journal_path) as file:
                _append(file, journal.encode(self._head))

    def resume(self, file: InputFile, settings: dict[str, Any]) -> None:
        """Decide whether to go on, to skip the file or to translate it anew. Write nothing."""
        is_begun, exists = self._partial_path.exists(), self._path.exists()
        if is_begun and not self._journal_path.exists():
            raise SampanError(f"{self._partial_path} is in the way. Move it, {self._way_on}")
        has_history = (is_begun or exists) and self._journal_path.exists()
        last, is_intact = self._replay(file, settings, is_begun) if has_history else (None, False)
        was_finished = bool(last and last.finished and not is_begun)
        if last and (is_begun or was_finished) and (change := self._changed_setting(settings)):
            raise SampanError(change)
        is_same = last and last.digest == self._head.hash(file.position.digest)

        if was_finished and is_same and file.is_at_end():
            self.is_skipped, self.earlier_end = True, file.position
            return
        if not (is_begun and last):
            if was_finished:
                self._allow_replacing(file, is_intact)
            self._start_anew(file, settings)
        elif is_same:
            self.earlier_end, line = file.position, file.position.line_ends + 1
            log.info(f"Resuming {self._path} from line {line:,} of {file.options.name}.")
        else:
            raise SampanError(
                f"The input has changed: {file.options.name} differs within its first "
                f"{last.lines:,} lines, which are already translated. Undo that, {self._way_on}"
            )
        if exists:
            if is_begun and last and last.assembled and last.assembled == self._output_hash():
                self._head.replaces = last.assembled  # a kill came just after it took its name
            self._require_replaceable(file)
            require_writable(self._path)

    def write(self, chunk: Chunk, data: bytes, flagged: Sequence[FlaggedText], copied: int) -> None:
        """Add a chunk's bytes and mark them. One with an error is not marked, and is done again."""
        if self.is_skipped or (chunk.error and not data):
            return
        if not self._file:
            self._file, self._journal = self._begin()
        _append(self._file, data := self._compress(chunk, data))
        if chunk.error:
            return
        position = chunk.end.lines, chunk.end.characters, self._head.hash(chunk.end.digest)
        mark = Mark(*position, len(data), zlib.crc32(data), list(flagged), chunk.is_last, copied)
        if chunk.is_last and chunk.file.format.assemble:
            mark.assembled = self._assemble(chunk.file)
        _append(self._journal, journal.encode(mark))
        if chunk.is_last:
            self._finish(chunk.file, self._assembled_path if mark.assembled else self._partial_path)

    def close(self, interrupted: bool = False) -> None:
        """Close the files, and after an interruption say what is kept."""
        if interrupted and self._size and self._partial_path.exists():
            log.info(f"The work so far is kept in {self._partial_path}, to be resumed.")
        super().close()

    def end_job(self) -> None:
        """Remove the journal of a single output."""
        if not self._in_folder:
            self._journal_path.unlink(missing_ok=True)

    def _replay(
        self, file: InputFile, settings: dict[str, Any], is_begun: bool
    ) -> tuple[Mark | None, bool]:
        """Read the journal in step with the input and the output, and gather its findings.

        Return its last mark, which in a partial file is the last that holds, and whether the
        output is exactly what the marks describe.
        """
        path, last, is_intact = self._partial_path if is_begun else self._path, None, True
        with (
            _open_private(self._journal_path, "rb") as entries,
            path.open("rb") as written,
            closing(_translated_records(path, file.options)) as translated,
        ):
            if not (head := journal.read_head(entries)):
                return None, False
            if head.format < journal.FORMAT:
                raise SampanError(f"Cannot update {self._journal_path}. Check its permissions.")
            self._head = head
            reads_input = (is_begun or file.can_reread) and not self._changed_setting(settings)
            # The marks describe the partial file, so an assembled output is checked as a whole.
            if is_assembled := bool(file.format.assemble and not is_begun):
                start, own = entries.tell(), self._output_hash()
                is_intact = any(mark.assembled == own for mark in journal.read_marks(entries))
                entries.seek(start)
                written.seek(0, os.SEEK_END)
            for mark in journal.read_marks(entries):
                if not is_assembled:
                    window = written.read(mark.size)
                    is_intact &= (len(window), zlib.crc32(window)) == (mark.size, mark.checksum)
                if is_begun and not is_intact:
                    break
                last, self._size, self._journal_size = mark, written.tell(), entries.tell()
                records = file.read_up_to(mark.characters) if reads_input else []
                # In an edited output, records may no longer line up with the input's.
                lines_up = is_intact and self.earlier_findings.listed
                findings = find_again(mark.findings, records, translated if lines_up else iter(()))
                self.earlier_findings.add(findings, self.pair.name_in_folder)
                self.earlier_findings.copied += mark.copied
            return last, is_intact and not written.read(1)

    def _allow_replacing(self, file: InputFile, is_intact: bool) -> None:
        """A finished output may be replaced if it is unedited, and was made from this input."""
        self._head.replaces = None
        if is_intact and self._head.source == self._head.hash_path(file.path):
            self._head.replaces = self._output_hash()
            log.info(f"{file.options.name} has changed, so it is translated again.")

    def _start_anew(self, file: InputFile, settings: dict[str, Any]) -> None:
        """Forget what the journal said, and go back to the input's start."""
        self._head.settings, self._head.source = settings, self._head.hash_path(file.path)
        self._size = self._journal_size = 0
        self.earlier_findings.close()
        self.earlier_findings = Report(self.earlier_findings.listed)
        if file.can_reread:
            file.rewind()

    def _begin(self) -> tuple[BinaryIO, BinaryIO]:
        """Open the partial file and the journal, cut back to the last mark that holds."""
        head = journal.encode(self._head)
        if self._in_folder:
            for path in (self._path, self._partial_path):
                path.parent.mkdir(parents=True, exist_ok=True)
        if self._head.replaces and not self._journal_size:
            with replacing(self._journal_path) as file:  # a kill must not lose the permission
                self._journal_size = file.write(head)
        entries = self._open_files.enter_context(_open_private(self._journal_path))
        partial = self._open_files.enter_context(_open_private(self._partial_path))
        for file, size in ((entries, self._journal_size), (partial, self._size)):
            if file.tell() > size:
                file.truncate(size)
        if not self._journal_size:
            entries.write(head)
            entries.flush()
        return partial, entries

    def _assemble(self, file: InputFile) -> str:
        """Make the output from the partial file, in one more side file, and return its hash."""
        self._assembled_path.unlink(missing_ok=True)
        with self._partial_path.open("rb") as written, _open_private(self._assembled_path) as whole:
            file.assemble(written, whole)
            _append(whole, b"")
        return self._head.hash_file(self._assembled_path)

    def _finish(self, file: InputFile, whole: Path) -> None:
        self._open_files.close()
        if self._path.exists():
            self._require_replaceable(file)  # again, as the run may have taken hours
        inherit_permissions(whole, self._path)
        if file.options.format == COPIED:  # a private file must stay so
            set_mode(whole, PRIVATE | file.mode & (whole.stat().st_mode & 0o666 | 0o111))
        if self._in_folder:  # whoever may read both files may rerun the job
            mode = whole.stat().st_mode & file.mode
            set_mode(self._journal_path, PRIVATE | mode & 0o066)
        whole.replace(self._path)
        self._partial_path.unlink(missing_ok=True)

    def _upgrade(self) -> None:
        """Rewrite a journal of format 1, which held the flagged texts and the input's path."""
        with _open_private(self._journal_path, "rb") as entries:
            old = journal.read_head(entries)
            if old and old.format == journal.FORMAT:
                return
            if self._partial_path.exists():
                for path in (self._partial_path, self._journal_path):
                    _open_private(path).close()
                # That format did not say which output may go. One that is newer has been edited.
                written_at = self._journal_path.stat().st_mtime_ns
                if self._path.is_file() and self._path.stat().st_mtime_ns <= written_at:
                    self._head.replaces = self._output_hash()
            with replacing(self._journal_path) as file:
                file.writelines(journal.upgrade(old, entries, self._head))

    def _output_hash(self) -> str:
        if not self._path.is_file():
            raise SampanError(f"Cannot replace {self._path}, which is not a file. Move it.")
        return self._head.hash_file(self._path)

    def _require_replaceable(self, file: InputFile) -> None:
        allowed = self._head.replaces
        if self._in_folder and not (allowed and allowed == self._output_hash()):
            raise SampanError(
                f"{self._path} exists, and is not the translation of {file.options.name}, or has "
                "been edited. Remove it, or replace every output with --restart."
            )

    def _changed_setting(self, settings: dict[str, Any]) -> str | None:
        """What to tell the user, if these are not the settings of the earlier runs."""
        before = {"glossary": "none"} | self._head.settings  # which older journals do not name
        if before.get("format") == COPIED:  # a copy is no work to lose
            return None
        for name, value in before.items():
            if settings.get(name, value) != value:
                option = f" with --format {value}" if name == "format" else ""
                return (
                    f"The {name} has changed since {self._path} was begun: it was {value}, "
                    f"and is {settings[name]}. Go back to that{option}, {self._way_on}"
                )
        return None

    @property
    def _way_on(self) -> str:
        if not self._in_folder:
            return "or start over with --restart."
        stale = self._partial_path if self._partial_path.exists() else self._path
        return f"or remove {stale} to redo this file. --restart redoes every file."


def open_output(pair: FilePair, listed: bool = False) -> Output:
    """The output of a pair. `listed` is for a job that lists its findings."""
    return (ResumableOutput if pair.is_resumable else Output)(pair, listed)


def _outputs_in(folder: Path) -> Iterator[ResumableOutput]:
    """The outputs that have journals in a folder, whether or not they are part of this job."""
    state = folder / STATE_FOLDER
    for path in state.rglob(f"*{JOURNAL_SUFFIX}"):
        output = folder / path.relative_to(state).with_suffix("")
        yield ResumableOutput(FilePair(None, output, folder))


def _translated_records(path: Path, options: FormatOptions) -> Generator[Record, None, None]:
    with path.open("rb") as file, suppress(SampanError):  # a partial file may end torn
        yield from read_translations(file, options)


def _open_private(path: Path, mode: Literal["ab", "rb"] = "ab") -> BinaryIO:
    """Open a side file, never through a planted link. One that is written is the owner's alone."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), PRIVATE)

    file = open(path, mode, opener=opener)  # noqa: SIM115  (the caller closes it)
    if mode == "ab":
        set_mode(path, PRIVATE)
    return file


def _append(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())
