"""The history of an output: its state, as its journal and its files show it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from sampan.infer.errors import SampanError
from sampan.infer.formats import COPIED
from sampan.infer.jobs import journal
from sampan.infer.jobs.journal import JournalHead, Mark
from sampan.infer.jobs.outputs.states import State
from sampan.infer.jobs.side_files import SideFiles, open_private

_BLOCK_BYTES = 1 << 20


@dataclass
class History:
    """What earlier runs left of an output. It says nothing of the input or the settings now."""

    output: Path
    side_files: SideFiles
    state: State = State.NEW
    head: JournalHead = field(default_factory=JournalHead)
    last: Mark | None = None  # None if there is no work to keep
    windows: int = 0  # up to the last mark
    intact_windows: int = 0  # the first so many are still as they were written
    journal_size: int = 0  # these two are in bytes, up to the last mark
    written_size: int = 0

    def marks(self) -> Iterator[Mark]:
        """The marks of its windows."""
        with open_private(self.side_files.journal, "rb") as entries:
            journal.read_head(entries)
            yield from islice(journal.read_marks(entries), self.windows)

    def describes(self, file: BinaryIO) -> bool:
        """Whether a file holds exactly what the earlier runs wrote."""
        return all(_bears_out(file, mark) for mark in self.marks()) and not file.read(1)


def read_history(output: Path, side_files: SideFiles) -> History:
    """Find the state of an output. Nothing is written."""
    history = History(output, side_files)
    is_begun = side_files.partial.exists()
    if side_files.journal.exists() and (is_begun or output.exists()):
        with open_private(side_files.journal, "rb") as entries:
            if head := journal.read_head(entries):
                _read_work(history, head, entries, is_begun)
    if not history.last and output.exists() and not history.head.may_replace(output):
        history.state = State.FOREIGN
    return history


def _read_work(history: History, head: JournalHead, entries: BinaryIO, is_begun: bool) -> None:
    if head.format < journal.FORMAT:
        raise SampanError(f"Cannot update {history.side_files.journal}. Check its permissions.")
    history.head = head
    if not is_begun:
        _read_finished(history, entries)
    elif head.settings.get("format") != COPIED:  # half a copy is not worth going on with
        _read_unfinished(history, entries)


def _read_unfinished(history: History, entries: BinaryIO) -> None:
    """The work is what the partial file bears out, since a crash may have cost either some."""
    with history.side_files.partial.open("rb") as partial:
        for mark in journal.read_marks(entries):
            if not _bears_out(partial, mark):
                break
            history.state, history.last = State.UNFINISHED, mark
            history.windows = history.intact_windows = history.windows + 1
            history.journal_size, history.written_size = entries.tell(), partial.tell()


def _read_finished(history: History, entries: BinaryIO) -> None:
    last, windows, intact_windows = None, 0, 0
    with history.output.open("rb") as output:
        for mark in journal.read_marks(entries):
            if intact_windows == windows and _bears_out(output, mark):
                intact_windows += 1
            last, windows = mark, windows + 1
        is_intact = intact_windows == windows and not output.read(1)
    if not (last and last.finished):  # the user removed the partial file, to start again
        return
    if last.assembled:  # the marks describe its partial file, so it is compared as a whole
        is_intact = last.assembled == history.head.hash_file(history.output)
        intact_windows = windows if is_intact else 0
    history.state = State.FINISHED if is_intact else State.EDITED
    history.last, history.windows, history.intact_windows = last, windows, intact_windows


def _bears_out(file: BinaryIO, mark: Mark) -> bool:
    """Whether a file's next bytes are those of a mark's window."""
    checksum, missing = 0, mark.size
    while missing > 0 and (block := file.read(min(missing, _BLOCK_BYTES))):
        checksum = zlib.crc32(block, checksum)
        missing -= len(block)
    return missing == 0 and checksum == mark.checksum
