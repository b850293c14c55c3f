"""A partial file: an output that grows beside its journal, and takes its name when it is whole."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import BinaryIO

from sampan.infer.jobs import journal
from sampan.infer.jobs.journal import Mark
from sampan.infer.jobs.outputs.decision import Decision, require_replaceable
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.side_files import open_private
from sampan.infer.storage import PRIVATE, inherit_permissions, replacing, set_mode

_READ_AND_WRITE, _EXECUTE, _GROUP_AND_OTHERS = 0o666, 0o111, 0o077


class PartialFile:
    """An open partial file and its journal, cut back to what a decision keeps of them."""

    def __init__(self, pair: FilePair, decision: Decision) -> None:
        assert pair.output
        self._pair, self._output, self._head = pair, pair.output, decision.head
        self._paths = decision.side_files
        self._whole = self._paths.partial  # the file that will take the output's name
        if pair.folder:
            self._output.parent.mkdir(parents=True, exist_ok=True)
            self._paths.partial.parent.mkdir(parents=True, exist_ok=True)

        head, journal_size = journal.encode(self._head), decision.journal_size
        if self._head.replaces and not journal_size:
            with replacing(self._paths.journal) as file:  # a kill must not lose the permission
                journal_size = file.write(head)
        with ExitStack() as files:
            self._journal = files.enter_context(open_private(self._paths.journal, "ab"))
            self._file = files.enter_context(open_private(self._paths.partial, "ab"))
            _cut_back(self._journal, journal_size)
            _cut_back(self._file, decision.written_size)
            if not journal_size:
                self._journal.write(head)
                self._journal.flush()
            self._open_files = files.pop_all()

    def write(self, data: bytes) -> None:
        """Add bytes. Until a mark covers them, a later run will drop them."""
        self._file.write(data)
        self._file.flush()

    def mark(self, mark: Mark) -> None:
        """Put the bytes so far on the disk, and then the mark that vouches for them."""
        _sync(self._file)
        self._journal.write(journal.encode(mark))
        _sync(self._journal)

    def assemble(self, make: Callable[[BinaryIO, BinaryIO], None]) -> str:
        """Make the output from the bytes so far, in one more side file, and return its hash."""
        self._whole = self._paths.assembled
        self._whole.unlink(missing_ok=True)
        with self._paths.partial.open("rb") as written, open_private(self._whole, "ab") as whole:
            make(written, whole)
            _sync(whole)
        return self._head.hash_file(self._whole)

    def finish(self, input_mode: int, is_copy: bool = False) -> None:
        """Give the output its permissions and its name."""
        self._open_files.close()
        require_replaceable(self._pair, self._head)  # again, as the run may have taken hours
        inherit_permissions(self._whole, self._output)
        mode = self._whole.stat().st_mode & _READ_AND_WRITE
        if is_copy:  # a private file stays private, and a script stays executable
            set_mode(self._whole, PRIVATE | (input_mode & (mode | _EXECUTE)))
        if self._pair.folder:
            set_mode(self._paths.journal, shared_mode(mode, input_mode))
        self._whole.replace(self._output)
        self._paths.partial.unlink(missing_ok=True)

    def close(self) -> None:
        """Close the files, whether or not the output is finished."""
        with suppress(OSError):  # each write is flushed, so this would only repeat its error
            self._open_files.close()


def shared_mode(output_mode: int, input_mode: int) -> int:
    """The mode of a finished output's side file: whoever may read both may run the job again."""
    return PRIVATE | (output_mode & input_mode & _READ_AND_WRITE & _GROUP_AND_OTHERS)


def _cut_back(file: BinaryIO, size: int) -> None:
    if file.tell() > size:
        file.truncate(size)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
