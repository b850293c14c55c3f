"""The doubtful records of a job: counted for its summary, and listed for `--report`."""

import re
import shutil
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import compressor, decompressed
from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import FormatFlag, Record, Written, dotted, to_json
from sampan.infer.formats.wrapping import join_lines
from sampan.infer.jobs.journal import FlaggedText
from sampan.infer.results import Flag, Translation
from sampan.infer.storage import is_direct, replacing, require_writable

_MEANINGS = {flag.value: flag.meaning for flag in (*Flag, *FormatFlag)}
_BLOCK_BYTES = 1 << 20
_REPORT_START = re.compile(rb'\{("file": ".*", )?"line": \d+, ("(column|path)": .*)?"source": ')


class Finding(NamedTuple):
    """An entry of the report."""

    flagged: FlaggedText
    record: Record
    translation: str | None  # None if the output no longer has it


def meaning(flag: str) -> str:
    """What a flag of the report tells the user."""
    return _MEANINGS.get(flag, flag)


class WrittenRecord(NamedTuple):
    """A record, its translations, and what it wrote for them."""

    record: Record
    translations: Sequence[Translation]
    written: Written

    def used(self) -> Iterator[tuple[int, Translation]]:
        """The translations that the output uses, each with the index of its text."""
        return (pair for pair in enumerate(self.translations) if pair[0] not in self.written.unused)


def write_records(
    records: Iterable[Record], translations: Iterable[Translation]
) -> Iterator[WrittenRecord]:
    """Give each record the translations of its texts."""
    remaining = iter(translations)
    for record in records:
        taken = list(islice(remaining, len(record.texts)))
        yield WrittenRecord(record, taken, record.written(taken))


def find(results: Sequence[WrittenRecord]) -> Iterator[Finding]:
    """The findings of a window's records, which have just been translated."""
    last_on = {result.record.line: place for place, result in enumerate(results)}
    for place, result in enumerate(results):
        record = result.record
        line, later = record.line, last_on[record.line] - place
        if record.problem:
            yield Finding(FlaggedText(line, [FormatFlag.BROKEN.value], later=later), record, None)
        for index, translation in result.used():
            flags = [flag.value for flag in translation.flags]
            if index in result.written.flags:
                flags.append(result.written.flags[index].value)
            if flags:
                column = record.places[index].column if record.places else None
                flagged = FlaggedText(line, flags, column, index, later)
                yield Finding(flagged, record, translation.text)


def count_copied(results: Sequence[WrittenRecord]) -> int:
    """How many of the texts have letters, and are their own translation."""
    return sum(
        result.record.texts[index] == translation.text and any(map(str.isalpha, translation.text))
        for result in results
        for index, translation in result.used()
    )


def find_again(
    flagged: Iterable[FlaggedText], records: Sequence[Record], output: Iterator[Record]
) -> Iterator[Finding]:
    """The findings of an earlier run's window, from the records of its input and of its output."""
    translated = [list(islice(output, len(record.parts) or 1)) for record in records]
    for own in flagged if records else ():
        place = bisect(records, own.line, key=lambda record: record.line) - 1 - own.later
        record, written = records[place], translated[place]
        if record.parts and own.index is None:  # from a journal of format 1, which joined nothing
            part = bisect(record.parts, own.line, key=lambda record: record.line) - 1
            record, written = record.parts[part], written[part : part + 1]
        texts = [text for part in written for text in part.texts]
        translation = None
        if written:
            translation = join_lines(texts) if record.parts else _text_of(written[0], own)
        yield Finding(own, record, translation)


def _text_of(record: Record, flagged: FlaggedText) -> str | None:
    if flagged.index is not None and flagged.index < len(record.texts):
        return record.texts[flagged.index]
    if flagged.column:  # a journal of format 1 has no index
        columns = [place.column for place in record.places]
        return dict(zip(columns, record.texts, strict=False)).get(flagged.column)
    return "\n".join(record.texts)


class Report:
    """Findings counted by flag and, if they are `listed`, their lines in a temporary file."""

    def __init__(self, listed: bool) -> None:
        self.listed = listed
        self.counts: Counter[str] = Counter()
        self.flagged = 0  # texts and records, however many flags each has
        self.copied = 0  # texts, which are counted but not listed
        self.firsts: dict[str, tuple[str | None, int]] = {}  # by flag: a file's name, and a line
        self._spool: SpooledTemporaryFile[bytes] | None = None

    def add(self, findings: Iterable[Finding], file: str | None) -> None:
        """Add findings. `file` is their file's name in a folder job."""
        for flagged, record, translation in findings:
            self.counts.update(flagged.flags)
            self.flagged += 1
            for flag in flagged.flags:
                self.firsts.setdefault(flag, (file, flagged.line))
            if not self.listed:
                continue
            source, reason = _text_of(record, flagged), "; ".join(map(meaning, flagged.flags))
            if record.problem:
                source = translation = record.raw.rstrip("\r\n")
                reason += f": {record.problem}"
            place = {"file": file, "line": flagged.line, "column": flagged.column}
            if record.places and flagged.index is not None:
                path = dotted(record.places[flagged.index].path)
                place["path"] = None if path in ("", flagged.column) else path
            entry = {name: value for name, value in place.items() if value is not None}
            rest = {"translation": translation, "flags": flagged.flags, "reason": reason}
            self._lines().write(f"{to_json({**entry, 'source': source, **rest})}\n".encode())

    def extend(self, other: "Report") -> None:
        """Add the findings of another report after these."""
        self.counts += other.counts
        self.flagged += other.flagged
        self.copied += other.copied
        self.firsts = other.firsts | self.firsts
        if other._spool:
            other._spool.seek(0)
            shutil.copyfileobj(other._spool, self._lines())

    def write(self, path: Path) -> None:
        """Replace the file with the list of findings."""
        lines, compress = self._lines(), compressor(path)
        lines.seek(0)
        with replacing(path) as file:
            file.write(compress(lines.read(_BLOCK_BYTES)))  # an empty archive still has a header
            while block := lines.read(_BLOCK_BYTES):
                file.write(compress(block))

    def close(self) -> None:
        """Drop the list. The counts stay."""
        if self._spool:
            self._spool.close()

    def _lines(self) -> "SpooledTemporaryFile[bytes]":
        self._spool = self._spool or SpooledTemporaryFile(_BLOCK_BYTES)  # noqa: SIM115
        return self._spool


def check_report_path(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier report."""
    if path.exists() and not is_direct(path):
        with open_input(path) as file:
            start = decompressed(file).read(_BLOCK_BYTES)
        if start and not _REPORT_START.match(start):
            raise SampanError(f"{path} exists, and is not a report. Choose another --report.")
    require_writable(path)
