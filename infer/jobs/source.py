"""An input file or standard input, as windows of records."""

import os
import stat
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats import read_records
from sampan.infer.formats.compression import decompressed
from sampan.infer.formats.lines import Lines, open_input
from sampan.infer.formats.record import Record, Wanted
from sampan.infer.window import Window

_PAUSE_SECONDS = 0.05
_COPIED_SHARE = 64  # characters that are only copied count this much less towards a window


@dataclass
class Source:
    path: Path | None  # None is standard input
    format: str
    encoding: str
    keep_broken: bool
    bytes_read: int = 0

    @property
    def name(self) -> str:
        return str(self.path or "Standard input")

    @property
    def size(self) -> int | None:
        """None for a pipe, which may pause, and can be read only once."""
        if self.path and not self.path.exists():
            return 0
        status = self.path.stat() if self.path else os.fstat(0)
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def records(self, wanted: Wanted) -> Generator[Record, None, None]:
        # Not sys.stdin, which Python cannot close at exit while a thread waits on it.
        with open_input(self.path) if self.path else open(0, "rb", closefd=False) as file:
            lines = Lines(decompressed(file), self.name, self.encoding, not self.keep_broken)
            seekable = file.seekable()
            for count, record in enumerate(
                read_records(lines, self.format, wanted, self.keep_broken)
            ):
                if seekable and count % 16 == 0:
                    self.bytes_read = file.tell()
                yield record

    def check(self, wanted: Wanted) -> None:
        """Read until each column has shown itself, so that a wrong one fails before the work."""
        if self.path and self.size is not None:
            unseen = set(wanted.columns)
            for record in self.records(wanted):
                if not (unseen := unseen.difference(record.columns)):
                    return


class Piece(NamedTuple):
    """A window of records."""

    records: list[Record]
    bytes_read: int
    error: SampanError | None = None  # what ended the input here, too early


def pieces(source: Source, records: Iterator[Record], batch_tokens: int) -> Iterator[Piece | None]:
    """None follows a window that was closed early, since the input paused."""
    window = Window[Record](batch_tokens)
    owed = False
    try:
        for record in records if source.size is not None else _with_pauses(records):
            if record:
                window.add(record, sum(map(len, record.texts)) + len(record.raw) // _COPIED_SHARE)
            if window.is_full or (window.items and not record):
                yield Piece(window.items, source.bytes_read)
                window, owed = Window(batch_tokens), True
            if owed and not record:
                owed = False
                yield None
    except SampanError as error:
        yield Piece(window.items, source.bytes_read, error)
    else:
        if window.items:
            yield Piece(window.items, source.bytes_read)


def _with_pauses(records: Iterator[Record]) -> Iterator[Record | None]:
    """A thread does the reading, as no platform-wide call asks a pipe whether it would block."""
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
