"""An output that grows in a partial file, outlasts interruptions, and is renamed when whole."""

import hashlib
import logging
import os
import stat
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import Record
from sampan.infer.jobs import journal
from sampan.infer.jobs.journal import Head, Mark, Settings
from sampan.infer.jobs.plan import Item, working_files
from sampan.infer.jobs.report import Finding

log = logging.getLogger(__name__)


class Tally:
    """The input so far. It counts text, so it outlasts a change in how records are cut."""

    def __init__(self) -> None:
        self.lines = self.characters = 0
        self._hash = hashlib.sha256()

    def add(self, records: Iterable[Record]) -> None:
        text = "".join(record.raw for record in records)
        self.lines += text.count("\n") + (text[-1:] not in "\n")
        self.characters += len(text)
        self._hash.update(text.encode(errors="surrogatepass"))

    def reach(self, mark: Mark, records: Iterator[Record]) -> bool:
        """Pass over the records up to the mark, and say whether they are the ones that it saw."""
        while self.characters < mark.characters and (record := next(records, None)):
            self.add([record])
        return self.digest == mark.digest

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()


class Progress:
    """The partial file and the journal of one output."""

    def __init__(self, item: Item, settings: Settings) -> None:
        assert item.target
        assert item.stem
        self.target, self._settings, self._in_folder = item.target, settings, bool(item.name)
        self._source = str(item.source.resolve()) if item.source else None
        self._partial_path, self._journal_path, _ = working_files(item.stem)

    @property
    def _start_over(self) -> str:
        if not self._in_folder:
            return "or start over with --restart."
        stale = self._partial_path if self.is_begun() else self.target
        return f"or remove {stale} to redo this file. --restart redoes every file."

    def finished(self) -> Mark | None:
        """The last mark of a job that came as far as its output, with these settings."""
        if self.is_begun() or not (self._journal_path.exists() and self.target.exists()):
            return None
        with self._journal_path.open("rb") as file:
            head, last = (
                journal.read_head(file, self._journal_path),
                _last(journal.read_marks(file)),
            )
        if not (head and last and last.finished):
            return None
        self._require_same(head)
        return last

    def is_begun(self) -> bool:
        return self._partial_path.exists()

    def is_replaceable(self) -> bool:
        """Whether the finished output came from this input's path, and is as it was written."""
        with self._journal_path.open("rb") as file, self.target.open("rb") as output:
            head = journal.read_head(file, self._journal_path)
            if not head or head.source != self._source:
                return False
            last = _last(journal.read_marks(file, output))
            return bool(last and last.finished) and not output.read(1)

    def findings(self) -> Iterator[Finding]:
        with self._journal_path.open("rb") as file:
            for mark in journal.read_marks(file):
                yield from mark.findings

    def forget(self) -> None:
        self._partial_path.unlink(missing_ok=True)
        self._journal_path.unlink(missing_ok=True)

    @contextmanager
    def growing(self, name: str, records: Iterator[Record], tally: Tally) -> Iterator[None]:
        """Open at the last sound mark, and move `records` and `tally` up to it."""
        if self.is_begun() and not self._journal_path.exists():
            raise SampanError(f"{self._partial_path} is in the way. Move it, {self._start_over}")
        try:
            with (
                self._open(self._journal_path) as self._journal,
                self._open(self._partial_path) as self._partial,
            ):
                self._rewind(name, records, tally)
                yield
                self.write(b"", [], tally, finished=True)
        except BaseException as error:
            if self.is_begun() and not self._partial_path.stat().st_size:
                if not (self._in_folder and self.target.exists()):  # they show that it may go
                    self.forget()
            elif not isinstance(error, SampanError):
                log.info(f"The work so far is kept in {self._partial_path}, to be resumed.")
            raise
        self._partial_path.replace(self.target)

    def write(
        self, data: bytes, findings: Sequence[Finding], tally: Tally | None, finished: bool = False
    ) -> None:
        """Without a tally the window is not marked, and will be done again."""
        _append(self._partial, data)
        if tally:
            place = tally.lines, tally.characters, tally.digest
            mark = Mark(*place, len(data), zlib.crc32(data), list(findings), finished)
            _append(self._journal, journal.encode(mark))

    def _rewind(self, name: str, records: Iterator[Record], tally: Tally) -> None:
        head = journal.read_head(self._journal, self._journal_path)
        last, journal_size, partial_size = None, 0, 0
        was_finished = any(mark.finished for mark in journal.read_marks(self._journal))
        self._partial.seek(0)
        for mark in journal.read_marks(self._journal, self._partial) if head else ():
            if not mark.finished:
                last, journal_size, partial_size = mark, self._journal.tell(), self._partial.tell()
        if head and last:
            self._require_same(head)
            if not tally.reach(last, records):
                raise SampanError(
                    f"The input has changed: {name} differs within its first {last.lines:,} lines, "
                    f"which are already translated. Undo that, {self._start_over}"
                )
        if head and not was_finished:
            log.info(f"Resuming {self.target} from line {tally.lines + 1:,} of {name}.")
        self._journal.truncate(journal_size)
        self._partial.truncate(partial_size)
        if not last:
            head = Head(journal.FORMAT, self._settings, self._source)
            _append(self._journal, journal.encode(head))

    def _require_same(self, head: Head) -> None:
        for name, before in head.settings.items():
            if (now := self._settings.get(name, before)) != before:
                raise SampanError(
                    f"The {name} has changed since {self.target} was begun: it was {before}, and "
                    f"is {now}. Go back to that, {self._start_over}"
                )

    def _open(self, path: Path) -> BinaryIO:
        """As private as the file that it will replace, and never through a planted link."""
        mode = stat.S_IMODE(self.target.stat().st_mode) if self.target.exists() else None

        def opener(name: str, flags: int) -> int:
            return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), mode or 0o666)

        file = open(path, "a+b", opener=opener)  # noqa: SIM115  (the caller closes it)
        if mode:
            path.chmod(mode)
        return file


def start_over(stem: Path) -> None:
    """Leave an output begun, with nothing done."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    partial_path, journal_path, _ = working_files(stem)
    for path in (journal_path, partial_path):
        path.unlink(missing_ok=True)
        path.touch()


def _last(marks: Iterable[Mark]) -> Mark | None:
    return next(iter(deque(marks, 1)), None)


def _append(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())
