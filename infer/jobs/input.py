"""An input file or standard input, read as chunks: a window's worth of records at a time."""

import hashlib
import os
import stat
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from io import BufferedReader, RawIOBase
from pathlib import Path
from queue import Empty, Queue
from threading import Lock, Thread
from typing import Any, BinaryIO, NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats import format_of, read_records
from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import FormatOptions, Record, Untranslated
from sampan.infer.storage import status_of
from sampan.infer.window import Window

_PAUSE_SECONDS = 0.05
COPIED_SHARE = 64  # characters that are only copied count this much less towards a window


class InputPosition(NamedTuple):
    """How much of an input has been read. It counts text, so it outlasts new ways to cut that."""

    lines: int = 0
    characters: int = 0
    digest: str = hashlib.sha256().hexdigest()
    offset: int = 0  # roughly, in the file's bytes
    line_ends: int = 0
    records: int = 0  # that hold text
    untranslated: Mapping[Untranslated, int] = {}

    @property
    def shown_lines(self) -> int:
        """The lines that the user is told of. Records that share one count as a line each."""
        return max(self.lines, self.records)


class Chunk(NamedTuple):
    """Records of one file that are translated and written together."""

    file: "InputFile"
    records: Sequence[Record]
    end: InputPosition
    is_last: bool = False
    error: Exception | None = None  # what stopped the file after these records

    @property
    def texts(self) -> list[str]:
        """The texts of all the records, in order."""
        return [text for record in self.records for text in record.texts]

    @property
    def is_whole_file(self) -> bool:
        """Whether it has all of its file's records, or none, as for a file that is skipped."""
        size = sum(len(record.raw) for record in self.records)
        return self.is_last and size in (0, self.end.characters)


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
        file = self._file = self._file or _open(self._path)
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


class InputFile:
    """An input, and how far it has been read. It is opened only when a record is needed."""

    def __init__(
        self, path: Path | None, options: FormatOptions, pipe: RecordedPipe | None = None
    ) -> None:
        self.size, self._pipe = input_size(path), pipe
        self.path, self.options = path, options._replace(may_pause=self.size is None)
        self.format = format_of(options)
        self.is_stopped = False  # by an error in translating or writing, so reading on is no use
        self.mode = 0  # its permissions, once it has been opened
        self._records = self._read()
        self.rewind()

    @property
    def can_reread(self) -> bool:
        """Whether it is a named file, rather than a pipe."""
        return self.path is not None and self.size is not None

    def rewind(self) -> None:
        """Close the file, so that reading starts from its beginning."""
        self._records.close()
        self._records, self._hash, self._offset = self._read(), hashlib.sha256(), 0
        self.position = InputPosition()
        self._opened_as: object = None
        self._parts: Sequence[Record] = ()  # to be read in place of the last record

    def check(self) -> None:
        """Read until each column has shown itself, so that a wrong one fails before the work."""
        if self.can_reread:
            unseen = set(self.options.columns)
            for record in self._records:
                if not (unseen := unseen.difference(place.column for place in record.places)):
                    break
            self.rewind()

    def read_up_to(self, characters: int) -> list[Record]:
        """The next records, until so many characters of the input have been read."""
        records, missing = [], characters - self.position.characters
        while missing > 0 and (record := next(self._records, None)):
            if record.parts and len(record.raw) > missing:  # the earlier run did not join them
                self._parts = record.parts
                continue
            records.append(record)
            missing -= len(record.raw)
        self._count(records)
        return records

    def is_at_end(self) -> bool:
        """Whether a named file has no more records. If it has, it must be rewound."""
        return self.can_reread and next(self._records, None) is None

    def chunks(self, batch_tokens: int) -> Iterator[Chunk | None]:
        """The remaining records. None follows a chunk that ended early, as the input paused."""
        window, owed, error = Window[Record](batch_tokens), False, None
        try:
            for record in self._records if self.size is not None else _with_pauses(self._records):
                if window.is_full or (window.items and not record):
                    self._require_unchanged()
                    yield Chunk(self, window.items, self._count(window.items))
                    window, owed = Window(batch_tokens), True
                    if self.is_stopped:
                        return
                if record:  # only now, so that a last window is known as the last
                    weight = sum(map(len, record.texts)) + len(record.raw) // COPIED_SHARE
                    window.add(record, weight)
                elif owed:
                    owed = False
                    yield None
        except SampanError as stop:
            error = stop
        self._require_unchanged()  # before any error that the change may have caused
        yield Chunk(self, window.items, self._count(window.items), True, error)

    def assemble(self, written: BinaryIO, output: BinaryIO) -> None:
        """Make the output from this file and what its records wrote, as its format asks."""
        assert self.path and self.format.assemble  # noqa: PT018
        with open_input(self.path) as file:
            self.format.assemble(file, written, output, self.options)
        self._require_unchanged()

    def close(self) -> None:
        """Close the file. A pipe is left to the thread that waits on it."""
        if self.size is not None:
            self._records.close()

    def _read(self) -> Generator[Record, None, None]:
        with self._pipe.open() if self._pipe else _open(self.path) as file:
            if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                self._opened_as, self.mode = _version(status), status.st_mode
            for count, record in enumerate(read_records(file, self.options)):
                if count % 16 == 0 and self.size:
                    self._offset = file.tell()
                yield record
                yield from self._parts
                self._parts = ()

    def _count(self, records: Sequence[Record]) -> InputPosition:
        text = "".join(record.raw for record in records)
        self._hash.update(text.encode(errors="surrogatepass"))
        before = self.position
        line_ends = before.line_ends + text.count("\n")
        untranslated = Counter(before.untranslated)
        for record in records:
            if record.untranslated:
                untranslated.update(record.untranslated)
        self.position = InputPosition(
            line_ends + (not text.endswith("\n")) if text else before.lines,
            before.characters + len(text),
            self._hash.hexdigest(),
            self._offset,
            line_ends,
            before.records + sum(1 for record in records if record.texts),
            untranslated,
        )
        return self.position

    def _require_unchanged(self) -> None:
        """A file that was only deleted can still be read whole."""
        status = status_of(self.path) if self.path else os.fstat(0)
        if self._opened_as and status and _version(status) != self._opened_as:
            raise SampanError(
                f"{self.options.name} changed while it was being read. "
                "When it is complete, run the same command."
            )


def input_size(path: Path | None) -> int | None:
    """An input's size in bytes. None for a pipe, which may pause, and can be read only once."""
    if not (status := status_of(path) if path else os.fstat(0)) or stat.S_ISDIR(status.st_mode):
        return 0  # opening it will say what is wrong
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _open(path: Path | None) -> BufferedReader:
    # Not sys.stdin, which Python cannot close at exit while a thread waits on it.
    return open_input(path) if path else open(0, "rb", closefd=False)


def _version(status: os.stat_result) -> object:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _with_pauses(records: Iterator[Record]) -> Iterator[Record | None]:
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
