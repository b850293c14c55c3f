"""Pipes: inputs that cannot be rewound, and that may pause."""

from collections import deque
from collections.abc import Callable, Iterator
from io import BufferedReader, RawIOBase
from pathlib import Path
from queue import Empty, Queue
from threading import Lock, Thread
from typing import Any

from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import Record

_PAUSE_SECONDS = 0.05


def open_or_stdin(path: Path | None) -> BufferedReader:
    """Open a file, or for None standard input."""
    # Not sys.stdin, which Python cannot close at exit while a thread waits on it.
    return open_input(path) if path else open(0, "rb", closefd=False)


class RecordedPipe:
    """An input that cannot be rewound, but may be opened twice: its start is kept for that."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._file: BufferedReader | None = None
        self._recorded: deque[bytes] = deque()
        self._is_replaying = False
        self._reading = Lock()  # the first reader's thread may still be waiting for the writer

    def open(self) -> BufferedReader:
        """A reader from the start. Opening the second one ends the first."""
        self._is_replaying = self._file is not None
        file = self._file = self._file or open_or_stdin(self._path)
        read = self._replay if self._is_replaying else self._record
        return BufferedReader(_Stream(file, read))

    def close(self) -> None:
        """Close the pipe, unless a thread is waiting on it."""
        if self._file and self._reading.acquire(blocking=False):
            self._file.close()
            self._reading.release()

    def _record(self, file: BufferedReader, size: int) -> bytes:
        with self._reading:
            if self._is_replaying:
                raise EOFError
            self._recorded.append(piece := file.read1(size))
            return piece

    def _replay(self, file: BufferedReader, size: int) -> bytes:
        if not self._recorded:
            with self._reading:
                if not self._recorded:
                    return file.read1(size)
        piece = self._recorded.popleft()
        if len(piece) > size:
            self._recorded.appendleft(piece[size:])
        return piece[:size]


class _Stream(RawIOBase):
    """A file, as a function reads it."""

    def __init__(self, file: BufferedReader, read: Callable[[BufferedReader, int], bytes]) -> None:
        self._file, self._read, self._offset = file, read, 0

    def readinto(self, buffer: Any) -> int:
        piece = self._read(self._file, len(buffer))
        buffer[: len(piece)] = piece
        self._offset += len(piece)
        return len(piece)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def fileno(self) -> int:
        return self._file.fileno()


def with_pauses(records: Iterator[Record]) -> Iterator[Record | None]:
    """The records, with None at each pause. No portable call asks a pipe whether it would block."""
    queue: Queue[Record | BaseException] = Queue(64)

    def read() -> None:
        try:
            while True:
                queue.put(next(records))
        except BaseException as ending:
            queue.put(ending)

    Thread(target=read, daemon=True).start()
    while True:
        try:
            item = queue.get(timeout=_PAUSE_SECONDS)
        except Empty:
            yield None
            item = queue.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, BaseException):
            raise item
        yield item
