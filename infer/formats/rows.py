"""One row of a CSV or TSV file: its values, and its cells as they were written."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*")


class Row(NamedTuple):
    lines: Sequence[Line]
    values: Sequence[str] = ()
    cells: Sequence[str] = ()  # with their quotation marks
    literal: bool = False  # a TSV row whose quotation marks are text
    problem: str | None = None

    @property
    def raw(self) -> str:
        return "".join(line.raw for line in self.lines)

    @property
    def filled(self) -> int:
        return sum(bool(value.strip()) for value in self.values)


def read_row(lines: Lines, delimiter: str, width: int | None = None) -> Row | None:
    """A broken row is its first line alone. `width` is the header's."""
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        size = 0
        while size <= MAX_RECORD_CHARACTERS and (line := next(lines, None)):
            taken.append(line)
            size += len(line.raw)
            yield line.raw

    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    try:
        values = next(csv.reader(feed(), delimiter=delimiter, strict=True), None)
        if values is None:
            return None
        row = Row(taken, values, _cells("".join(line.raw for line in taken), values))
    except csv.Error as error:
        row = Row(taken[:1], problem=_explain(str(error)))
    if delimiter == "\t" and _is_literal(row, width):
        values = taken[0].text.split("\t")
        row = Row(taken[:1], values, values, literal=True)
    lines.unread(taken[len(row.lines) :])
    return row


def new_cell(text: str, delimiter: str, beside: str, literal: bool) -> str:
    """Text that no spreadsheet runs, quoted if it needs it or if the cell beside it is."""
    if _FORMULA.match(text.lstrip('"') if literal else text) and not _PLAIN_NUMBER.fullmatch(text):
        text = f"'{text}"
    # Excel splits a CSV at whichever delimiter its locale has.
    unsafe = r'^"|[\t\r\n]' if delimiter == "\t" else r'[",;|\t\r\n]'
    if not literal and (beside.startswith('"') or re.search(unsafe, text)):
        return '"' + text.replace('"', '""') + '"'
    return text


def _cells(raw: str, values: Sequence[str]) -> list[str]:
    cells, start = [], 0
    for value in values:
        size = len(value) + (value.count('"') + 2 if raw.startswith('"', start) else 0)
        cells.append(raw[start : start + size])
        start += size + 1
    return cells


def _is_literal(row: Row, width: int | None) -> bool:
    """Spreadsheets quote a TSV's cells and corpora do not; the count of tabs tells them apart."""
    whole = [line.text.count("\t") + 1 == width for line in row.lines]
    if "\r" in row.lines[0].text or not whole[0]:
        return False
    return len(row.values) != width or (len(whole) > 1 and all(whole) and width > 1)


def _explain(error: str) -> str:
    if "new-line" in error:
        return "a carriage return is inside a cell that is not quoted."
    if "expected after" in error:
        return "a quotation mark is not closed, or one inside a quoted cell is not doubled."
    return f"a quotation mark is not closed within {MAX_RECORD_CHARACTERS:,} characters."
