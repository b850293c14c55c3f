"""A translated chunk as its records write it: the bytes, the findings, and what was copied."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sampan.infer.formats.record import FormatFlag, Place, Record, Written
from sampan.infer.jobs.journal import FlaggedText
from sampan.infer.results import Translation
from sampan.infer.writing.scripts import has_letters


class Finding(NamedTuple):
    """A doubtful text or a broken record: an entry of the report."""

    flagged: FlaggedText
    source: str | None
    translation: str | None  # None if the output no longer has it
    path: tuple[str | int, ...] = ()  # in nested data
    problem: str | None = None  # why its record is broken
    location: str = ""  # its record's, in a container
    row: int | None = None  # its record's, in a data set
    language: str | None = None  # of its translation, if there are several targets


@dataclass
class Copied:
    """How much came out of the translator as it went in."""

    lines: int = 0  # that it did not give to the model, as with code
    texts: int = 0  # others, which have letters and are their own translation

    def add(self, other: "Copied") -> None:
        """Count the other's too."""
        self.lines += other.lines
        self.texts += other.texts


class WrittenChunk(NamedTuple):
    """What some records wrote for their translations."""

    data: bytes
    findings: list[Finding]
    copied: Copied


def write_records(records: Sequence[Record], translations: Iterable[Translation]) -> WrittenChunk:
    """Give each record the translations of its texts, and gather what they write."""
    remaining = iter(translations)
    pieces: list[bytes] = []
    findings: list[Finding] = []
    copied = Copied()
    last_on_line = {record.line: place for place, record in enumerate(records)}
    for place, record in enumerate(records):
        taken = list(islice(remaining, len(record.texts)))
        written = record.written(taken)
        pieces.append(written.data)
        used = {index: result for index, result in enumerate(taken) if index not in written.unused}
        findings += _findings(record, used, written, later=last_on_line[record.line] - place)
        for index, result in used.items():
            if result.copied:
                copied.lines += result.copied
            elif str(record.texts[index]) == result.text and has_letters(result.text):
                copied.texts += 1
    return WrittenChunk(b"".join(pieces), findings, copied)


def finding_in(record: Record, flagged: FlaggedText, translation: str | None = None) -> Finding:
    """The finding for a flagged place in a record of the input."""
    index = text_index(record, flagged)
    place = Place("")
    if record.problem:
        source = translation = record.raw.rstrip("\r\n")
    elif index is None:
        source = "\n".join(map(str, record.texts))
    else:
        source = str(record.texts[index])
        place = record.places[index] if record.places else place
    return Finding(
        flagged,
        source,
        translation,
        place.path,
        record.problem,
        record.location,
        record.row,
        place.language,
    )


def record_of(flagged: FlaggedText, records: Sequence[Record]) -> int:
    """The place of a flagged record among those of its window."""
    return max(0, last_from(flagged.line, records) - flagged.later)


def last_from(line: int, records: Sequence[Record]) -> int:
    """The place of the last record that begins on this line or before it."""
    return bisect(records, line, key=lambda record: record.line) - 1


def text_index(record: Record, flagged: FlaggedText) -> int | None:
    """Which of a record's texts is flagged. A journal of format 1 has only its column, if that."""
    if flagged.index is not None and flagged.index < len(record.texts):
        return flagged.index
    columns = [place.column for place in record.places]
    return columns.index(flagged.column) if flagged.column in columns else None


def _findings(
    record: Record, used: dict[int, Translation], written: Written, later: int
) -> Iterator[Finding]:
    if record.problem:
        yield finding_in(record, FlaggedText(record.line, [FormatFlag.BROKEN.value], later=later))
    for index, translation in used.items():
        flags = [flag.value for flag in translation.flags]
        if index in written.flags:
            flags.append(written.flags[index].value)
        if flags:
            column = record.places[index].column if record.places else None
            flagged = FlaggedText(record.line, flags, column, index, later)
            yield finding_in(record, flagged, translation.text)
