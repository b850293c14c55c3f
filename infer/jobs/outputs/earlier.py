"""The findings of earlier runs. A journal holds no text, so theirs is read from the two files.

The source comes from the input as it is replayed. The translation comes from the output once that
is whole, and is read as any other file of its format is.
"""

import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats import read_records
from sampan.infer.formats.data.columns import Steps, field_of, translated_key
from sampan.infer.formats.record import FormatFlag, FormatOptions, Record
from sampan.infer.formats.wrapping import join_lines
from sampan.infer.jobs.findings import Copied, Finding, finding_in, last_from, record_of, text_index
from sampan.infer.jobs.journal import FlaggedText, Mark

_SPOOLED_BYTES = 1 << 20
_TABLES = ("csv", "tsv", "xlsx")


class _Sought(NamedTuple):
    """A finding, and where the output has its translation."""

    finding: Finding
    records: range  # several, if it is wrapped onto them; none, if the output was edited
    text: int | None  # its index in the record; None is all of them


class EarlierFindings:
    """The findings of earlier runs on one file. They may be many, so they wait on disk."""

    def __init__(self) -> None:
        self.copied = Copied()
        self._records = self._findings = 0
        self._spool: SpooledTemporaryFile[bytes] | None = None

    def add(self, mark: Mark, records: Sequence[Record], is_intact: bool) -> None:
        """Add a window, given its mark and its records in the input."""
        self.copied.add(Copied(mark.copied_lines, mark.copied))
        starts = [self._records]  # of each record in the output, where joined lines are apart
        for record in records:
            starts.append(starts[-1] + (len(record.parts) or 1))
        self._records = starts[-1]
        for flagged in mark.findings if records else ():
            sought = _seek(flagged, records, starts)
            self._spool = self._spool or SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115
            pickle.dump(sought if is_intact else sought._replace(records=range(0)), self._spool)
            self._findings += 1

    def __iter__(self) -> Iterator[Finding]:
        """The findings, without their translations."""
        return (sought.finding for sought in self._read())

    def read_back(self, output: Path, options: FormatOptions) -> Iterator[Finding]:
        """The findings, with their translations in an output that was written with `options`."""
        is_nested = options.columns and options.format not in _TABLES
        with closing(_output_records(output, options)) as records:
            finder = _ByPath(records, options) if is_nested else _InPlace(records)
            for sought in self._read():
                if sought.records and not sought.finding.problem:
                    yield sought.finding._replace(translation=finder.translation(sought))
                else:
                    yield sought.finding

    def forget(self) -> None:
        """Drop all that was added."""
        if self._spool:
            self._spool.close()
        self.copied, self._records, self._findings, self._spool = Copied(), 0, 0, None

    def _read(self) -> Iterator[_Sought]:
        if self._spool:
            self._spool.seek(0)
            for _ in range(self._findings):
                yield pickle.load(self._spool)  # from a file without a name, which only we wrote


class _InPlace:
    """Finds translations, in order, in an output whose records line up with the input's."""

    def __init__(self, records: Iterator[Record]) -> None:
        self._records = records
        self._numbers = range(0)  # of the latest records, which these are:
        self._latest: list[Record] = []

    def translation(self, sought: _Sought) -> str | None:
        if (passed := sought.records.start - self._numbers.stop) >= 0:
            self._latest = list(islice(self._records, passed, passed + len(sought.records)))
            self._numbers = sought.records
        texts = [str(text) for record in self._latest for text in record.held or record.texts]
        if not self._latest or (sought.text is not None and sought.text >= len(texts)):
            return None
        if sought.text is None:
            return join_lines(texts) if len(sought.records) > 1 else "\n".join(texts)
        if FormatFlag.FORMULA in sought.finding.flagged.flags:
            return texts[sought.text].removeprefix("'")
        return texts[sought.text]


class _ByPath:
    """Finds translations, in order, in nested data, whose new keys may make more texts."""

    def __init__(self, records: Iterator[Record], options: FormatOptions) -> None:
        self._options = options
        # In a JSON object each string is a record, and all are of one row.
        self._rows = groupby((record for record in records if record.texts), attrgetter("row"))
        self._row: int | None = -1
        self._texts: dict[Steps, str] = {}

    def translation(self, sought: _Sought) -> str | None:
        path, row = sought.finding.path, sought.finding.row or 0
        while self._row is not None and self._row < row:
            self._row, records = next(self._rows, (None, ()))
            self._texts = {
                place.path: str(text)
                for record in records
                for place, text in zip(record.places, record.texts, strict=True)
            }
        if not self._options.replace and (field := field_of(path)):
            key = translated_key(str(field[-1]), sought.finding.language or self._options.language)
            path = (*field[:-1], key, *path[len(field) :])
        return self._texts.get(path) if self._row == row else None


def _seek(flagged: FlaggedText, records: Sequence[Record], starts: Sequence[int]) -> _Sought:
    place = record_of(flagged, records)
    record, numbers = records[place], range(starts[place], starts[place + 1])
    if record.parts and flagged.index is None:  # from a journal of format 1, which joined nothing
        part = last_from(flagged.line, record.parts)
        record, numbers = record.parts[part], numbers[part : part + 1]
    index = None if record.parts else text_index(record, flagged)
    return _Sought(finding_in(record, flagged), numbers, index)


def _output_records(output: Path, options: FormatOptions) -> Generator[Record, None, None]:
    """The records of an output that was written with these options, as far as it can be read."""
    if options.bilingual:  # its records do not line up with the input's
        return
    plain = FormatOptions(str(output), options.format, keep_broken=True, replace=True, wrapped="no")
    if options.translation_file:  # which has them, as the output has only their scores
        output = options.translation_file
        plain = plain._replace(format="text", raw=True, encoding=options.encoding)
    elif options.format == "text" and options.n_best:
        plain = plain._replace(format="jsonl", columns=["candidates.0.text"])
    elif options.format == "text":
        plain = plain._replace(raw=True)
    elif options.replace:
        plain = plain._replace(columns=options.columns)
    elif options.format in _TABLES:
        added = [
            translated_key(column.strip(), language)
            for column in options.columns
            for language in options.languages
        ]
        plain = plain._replace(columns=added)
    elif options.columns:
        plain = plain._replace(columns=["**"])
    with suppress(SampanError, OSError), output.open("rb") as file:
        yield from read_records(file, plain)
