"""CSV and TSV. New cells are spliced into each row, so that all else stays as written."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import regex

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    encode_lines,
    matching,
    no_such_column,
)
from sampan.infer.results import Translation

_MOST_TITLE_LINES = 20
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*")
_QUOTED = r'"(?:[^"]|"")*+"'


class _Row(NamedTuple):
    """A row's values, and its cells as they were written."""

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


class _Header(NamedTuple):
    """The row that names the columns, and the title above it."""

    above: list[Line]
    row: _Row
    delimiter: str


def read_table(lines: Lines, options: FormatOptions, delimiters: str) -> Iterator[Record]:
    """A record for the header with any title, and one for each row."""
    is_added = options.is_output and not options.replace
    sought = {options.new_column(own) if is_added else own: own for own in options.columns}
    found = _find_header(lines, list(sought), delimiters)
    if isinstance(found, list):  # nothing but blank lines
        yield from (Record(line.number, line.raw) for line in found)
        return
    above, header, delimiter = found
    columns = _places(lines, header, sought)
    added = () if options.replace else columns
    names = {place: _new_names(lines, header, place, options) for place in added}
    title = "".join(line.raw for line in above)
    heading = "\ufeff" * lines.had_bom + title + _splice(header, delimiter, names)  # for Excel
    yield Record(1, title + header.raw, (), lambda _: encode_lines(heading), options.columns)

    width = len(header.values)
    blanks = {place: [""] * len(new) for place, new in names.items()}
    while row := _read_row(lines, delimiter, width):
        number, problem = row.lines[0].number, row.problem
        if "".join(row.values[width:]).strip():
            problem = f"{len(row.values)} cells under a header of {width}. Is a quote missing?"
        if problem or (options.keep_broken and (problem := lines.encoding_problem(row.raw))):
            render = partial(_render_broken, row, delimiter, blanks)
            yield Record(number, row.raw, (), render, problem=problem)
            continue
        places = [place for place in columns if place < len(row.values)]
        render = partial(_render, row, delimiter, places, options)
        texts = [row.values[place] for place in places]
        if options.is_output:
            texts = [text[1:] if _guarded(text[1:]) == text else text for text in texts]
        chosen, is_formula = [columns[place] for place in places], partial(_is_formula, row.literal)
        absent = len(columns) - len(places) if row.filled else 0
        yield Record(
            number, row.raw, texts, render, chosen, passed_over=absent, is_formula=is_formula
        )


def _find_header(lines: Lines, columns: Sequence[str], delimiters: str) -> _Header | list[Line]:
    """The first row that has the columns, under any of the delimiters, below any title."""
    above: list[Line] = []
    fullest, broken = _Row([]), None
    while len(above) <= _MOST_TITLE_LINES and (readings := _peek(lines, delimiters)):
        if fitting := [reading for reading in readings if _has(reading[0], columns)]:
            row, delimiter = max(fitting, key=lambda reading: len(reading[0].values))
            taken = [next(lines) for _ in row.lines]
            if row.filled > 1 or not _is_title(lines, columns, delimiters):
                return _Header(above, row, delimiter)
            lines.unread(taken)
        fullest = max([fullest, *(row for row, _ in readings)], key=lambda row: row.filled)
        broken = broken or readings[0][0].problem
        above.append(next(lines))
    if not "".join(line.raw for line in above).strip() and len(above) <= _MOST_TITLE_LINES:
        return above
    if not fullest.values and broken:
        raise lines.error(1, broken)
    missing = next((column for column in columns if not matching(column, fullest.values)), None)
    raise SampanError(f"{lines.name} {no_such_column(missing, fullest.values)}")


def _peek(lines: Lines, delimiters: str) -> list[tuple[_Row, str]]:
    """The next row as each delimiter reads it."""
    readings = []
    for delimiter in delimiters:
        if row := _read_row(lines, delimiter):
            lines.unread(row.lines)
            readings.append((row, delimiter))
    return readings


def _is_title(lines: Lines, columns: Sequence[str], delimiters: str) -> bool:
    """Whether a lone cell that names the column has the real header below it."""
    blank: list[Line] = []
    while (
        (line := next(lines, None)) and not line.raw.strip(f"{delimiters} \r\n") and len(blank) < 5
    ):
        blank.append(line)
    lines.unread([line] if line else [])
    below = any(row.filled > 1 and _has(row, columns) for row, _ in _peek(lines, delimiters))
    lines.unread(blank)
    return below


def _has(row: _Row, columns: Sequence[str]) -> bool:
    return bool(columns) and all(matching(column, row.values) for column in columns)


def _places(lines: Lines, header: _Row, sought: Mapping[str, str]) -> dict[int, str]:
    places = {}
    for column, as_given in sought.items():
        name, *others = matching(column, header.values)
        if others:
            raise SampanError(f"{lines.name} has several columns named '{column}'. Rename one.")
        places[header.values.index(name)] = as_given
    return places


def _new_names(lines: Lines, header: _Row, place: int, options: FormatOptions) -> list[str]:
    best = options.new_column(header.values[place])
    names = [best]
    if options.n_best:
        ranked = [best, *(f"{best}_{rank}" for rank in range(2, options.n_best + 1))]
        names = [name + ending for name in ranked for ending in ("", "_score")]
    if taken := [name for name in names if matching(name, header.values)]:
        raise SampanError(f"{lines.name} already has a column '{taken[0]}'. Rename or remove it.")
    return names


def _render(
    row: _Row,
    delimiter: str,
    places: Sequence[int],
    options: FormatOptions,
    translations: Sequence[Translation],
) -> bytes:
    def values(translation: Translation) -> list[str]:
        if not options.n_best:
            return [translation.text]
        found = [
            value for text, score in translation.candidates for value in (text, f"{score:.4f}")
        ]
        return found + [""] * (2 * options.n_best - len(found))

    new = dict(zip(places, map(values, translations), strict=True))
    if options.replace:
        cells = list(row.cells)
        for place, (text,) in new.items():
            if text != row.values[place]:
                cells[place] = _new_cell(text, delimiter, cells[place], row.literal)
        row, new = row._replace(cells=cells), {}
    return encode_lines(_splice(row, delimiter, new))


def _render_broken(
    row: _Row, delimiter: str, blanks: Mapping[int, Sequence[str]], _: Sequence[Translation]
) -> bytes:
    """The row with empty new cells, so that its other cells stay under their headings."""
    if row.problem:
        row = row._replace(cells=_requoted_cells(row.lines[0].text, delimiter))
    return encode_lines(_splice(row, delimiter, blanks))


def _requoted_cells(text: str, delimiter: str) -> list[str]:
    """The likely cells of a badly quoted line. Left so, it would swallow the rows after it."""
    end = re.escape(delimiter)
    cell = rf'({_QUOTED}|"(?:(?!{end}").)*?"|[^{end}]*){end}'
    return [
        _quote(found)
        if re.search('^"|\r', found) and not regex.fullmatch(_QUOTED, found)
        else found
        for found in regex.findall(cell, text + delimiter)
    ]


def _splice(row: _Row, delimiter: str, new: Mapping[int, Sequence[str]]) -> str:
    cells = []
    for place, cell in enumerate(row.cells):
        cells += [
            cell,
            *(_new_cell(text, delimiter, cell, row.literal) for text in new.get(place, ())),
        ]
    return delimiter.join(cells) + row.lines[-1].end


def _read_row(lines: Lines, delimiter: str, width: int | None = None) -> _Row | None:
    """The next row. A broken one is its first line alone. `width` is the header's."""
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        size = closings = 0
        while size <= MAX_RECORD_CHARACTERS and (line := next(lines, None)):
            taken.append(line)
            size += len(line.raw)
            yield line.raw
            # A further line with a lone quotation mark closes a cell. Without this bound, each
            # row of a file of such lines would read all the rest.
            closings += len(taken) > 1 and '"' in line.raw.replace('""', "")
            if width and closings > width:
                return

    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARACTERS))
    try:
        values = next(csv.reader(feed(), delimiter=delimiter, strict=True), None)
        if values is None:
            return None
        row = _Row(taken, values, _cells("".join(line.raw for line in taken), values))
    except csv.Error as error:
        row = _Row(taken[:1], problem=_explain(str(error)))
    if delimiter == "\t" and _is_literal(row, width):
        values = taken[0].text.split("\t")
        row = _Row(taken[:1], values, values, literal=True)
    lines.unread(taken[len(row.lines) :])
    return row


def _new_cell(text: str, delimiter: str, beside: str, literal: bool) -> str:
    """A cell for the text, quoted if it needs it or if the cell beside it is."""
    text = _guarded(text, literal)
    # Excel splits a CSV at whichever delimiter its locale has.
    unsafe = r'^"|[\t\r\n]' if delimiter == "\t" else r'[",;|\t\r\n]'
    needs_quotes = not literal and (beside.startswith('"') or re.search(unsafe, text))
    return _quote(text) if needs_quotes else text


def _guarded(text: str, literal: bool = False) -> str:
    """The text, after an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = _FORMULA.match(text.lstrip('"') if literal else text)
    return f"'{text}" if is_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def _is_formula(literal: bool, translation: Translation) -> bool:
    texts = [translation.text, *(candidate.text for candidate in translation.candidates)]
    return any(_guarded(text, literal) != text for text in texts)


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _cells(raw: str, values: Sequence[str]) -> list[str]:
    cells, start = [], 0
    for value in values:
        size = len(value) + (value.count('"') + 2 if raw.startswith('"', start) else 0)
        cells.append(raw[start : start + size])
        start += size + 1
    return cells


def _is_literal(row: _Row, width: int | None) -> bool:
    """Whether a TSV row's quotation marks are text, as in a corpus. The count of tabs tells."""
    whole = [line.text.count("\t") + 1 == width for line in row.lines]
    if "\r" in row.lines[0].text or not whole[0]:
        return False
    return len(row.values) != width or (len(whole) > 1 and all(whole) and width > 1)


def _explain(error: str) -> str:
    if "new-line" in error:
        return "a carriage return is inside a cell that is not quoted."
    if "expected after" in error:
        return "a quotation mark is not closed, or one inside a quoted cell is not doubled."
    return (
        f"a quotation mark is not closed within its row, or {MAX_RECORD_CHARACTERS:,} characters."
    )
