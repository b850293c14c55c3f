"""An input file or standard input, read as chunks: a window's worth of records at a time."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats import format_of, read_records
from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import Assemble, FormatOptions, Record, Untranslated
from sampan.infer.jobs.pipes import RecordedPipe, open_or_stdin, with_pauses
from sampan.infer.results import Pair, Translation
from sampan.infer.storage import status_of
from sampan.infer.text.marked import Text
from sampan.infer.window import Window

_COPIED_SHARE = 64  # markup and the like count this much less than text towards a window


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
    kept: Sequence[Translation | None] = ()  # in an update: for each text, what the output has

    @property
    def texts(self) -> list[Text]:
        """The texts of all the records that the model is given, in order."""
        texts = [text for record in self.records for text in record.texts]
        if not self.kept:
            return texts
        return [text for text, kept in zip(texts, self.kept, strict=True) if kept is None]

    def with_kept(self, translations: Iterable[Translation]) -> list[Translation]:
        """A translation for each text of the records, given the model's."""
        remaining = iter(translations)
        return [kept or next(remaining) for kept in self.kept] or list(remaining)

    @property
    def items(self) -> Sequence[Text | Pair]:
        """What the translator is given: the texts, each with its translation if that is scored."""
        if not self.file.options.is_scoring:
            return self.texts
        held = [translation for record in self.records for translation in record.held]
        return list(map(Pair, map(str, self.texts), held))

    @property
    def is_whole_file(self) -> bool:
        """Whether it has all of its file's records, or none, as for a file that is skipped."""
        size = sum(len(record.raw) for record in self.records)
        return self.is_last and size in (0, self.end.characters)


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
        self._held: Sequence[Record] | None = None  # all of a document, once it has been read
        self._assemble: Assemble | None = None  # of its records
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
        self._opened: os.stat_result | None = None
        self._parts: Sequence[Record] = ()  # to be read in place of the last record

    def is_document(self) -> bool:
        """Whether it is read whole, and not streamed. Of JSON, only the file can tell."""
        if self.options.format != "json":
            return is_always_document(self.options)
        first = next(self._records, None)
        self._parts = [first] if first else ()  # so that it is read again
        return bool(first and not first.raw)  # an object begins with an empty record

    def read_whole(self) -> Sequence[Record]:
        """All the records. They are held, so that even those of a pipe can be read again."""
        if self._held is None:
            self.hold(list(self._records))
        assert self._held is not None
        return self._held

    def hold(self, records: Sequence[Record]) -> None:
        """Read these records from their start, in place of the file's."""
        self._require_unchanged()
        opened, self._held = self._opened, records
        self.rewind()
        self._opened = opened

    def release(self) -> None:
        """Let go of the held records."""
        self._held = None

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
        window, error = Window[Record](batch_tokens), None
        targets = len(self.options.languages)  # each has the windows that it would have alone
        is_answer_owed = False  # for a chunk since the last pause
        records = with_pauses(self._records) if self.size is None else self._records
        try:
            for record in records:
                is_pause = record is None
                if window.is_full or (window.items and is_pause):
                    self._require_unchanged()
                    yield Chunk(self, window.items, self._count(window.items))
                    window, is_answer_owed = Window(batch_tokens), True
                    if self.is_stopped:
                        return
                if record:  # only now, so that a last window is known as the last
                    weight = (
                        sum(map(len, record.texts)) // targets + len(record.raw) // _COPIED_SHARE
                    )
                    window.add(record, weight)
                elif is_answer_owed:
                    is_answer_owed = False
                    yield None
        except SampanError as stop:
            error = stop
        self._require_unchanged()  # before any error that the change may have caused
        yield Chunk(self, window.items, self._count(window.items), True, error)

    def assemble(self, written: BinaryIO, output: BinaryIO) -> None:
        """Make the output from this file and what its records wrote, as its format asks."""
        assert self.path and self.format.assemble  # noqa: PT018
        self._require_unchanged()
        as_parsed, self._assemble = self._assemble, None  # it changes its trees, so it serves once
        with open_input(self.path) as file:
            if as_parsed:
                as_parsed(file, written, output)
            else:
                self.format.assemble(file, written, output, self.options)
        self._require_unchanged()

    def close(self) -> None:
        """Close the file. A pipe is left to the thread that waits on it."""
        if self.size is not None:
            self._records.close()

    def _read(self) -> Generator[Record, None, None]:
        if self._held is not None:
            for count, record in enumerate(self._held):
                self._offset = (self.size or 0) * count // len(self._held)
                yield record
            return
        with self._pipe.open() if self._pipe else open_or_stdin(self.path) as file:
            if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                self._opened, self.mode = status, status.st_mode
            for count, record in enumerate(read_records(file, self.options)):
                if count % 16 == 0 and self.size:
                    self._offset = file.tell()
                # It is taken off its record, which may outlive the file's assembly.
                self._assemble = record.assemble or self._assemble
                yield record._replace(assemble=None) if record.assemble else record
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
        lines = before.lines
        if text:
            lines = line_ends if text.endswith("\n") else line_ends + 1
        self.position = InputPosition(
            lines=lines,
            characters=before.characters + len(text),
            digest=self._hash.hexdigest(),
            offset=self._offset,
            line_ends=line_ends,
            records=before.records + sum(1 for record in records if record.texts),
            untranslated=untranslated,
        )
        return self.position

    def _require_unchanged(self) -> None:
        if self._opened:
            require_unchanged(self.path, self._opened)


def is_always_document(options: FormatOptions) -> bool:
    """Whether each file of a format is a document, which is updated block by block."""
    is_zipped = format_of(options).assemble and options.format != "parquet"
    return bool(is_zipped) or options.format in ("markdown", "html", "po")


def input_size(path: Path | None) -> int | None:
    """An input's size in bytes. None for a pipe, which may pause, and can be read only once."""
    if not (status := status_of(path) if path else os.fstat(0)) or stat.S_ISDIR(status.st_mode):
        return 0  # opening it will say what is wrong
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def require_unchanged(path: Path | None, opened: os.stat_result) -> None:
    """Refuse an input that has changed since it was opened. One that was deleted can be read."""
    now = status_of(path) if path else os.fstat(0)
    if now and _version(now) != _version(opened):
        raise SampanError(
            f"{path or 'Standard input'} changed while it was being read. "
            "When it is complete, run the same command."
        )


def _version(status: os.stat_result) -> object:
    return status.st_ino, status.st_size, status.st_mtime_ns
