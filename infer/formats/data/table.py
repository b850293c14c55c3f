"""CSV and TSV. New cells are spliced into each row, so that all else stays as written."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import regex

from sampan.infer.errors import SampanError
from sampan.infer.formats.data.columns import (
    Content,
    NewColumn,
    fields_without_text,
    matching,
    new_columns,
    no_such_column,
)
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines
from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Place,
    Record,
    Written,
    writing,
)
from sampan.infer.results import Translation

_MOST_TITLE_LINES = 20
_FORMULA_START = re.compile(r'[\s"]*([=+\-@＝＋－＠])|([\t\r])')  # a TSV cell may keep its quotes
_CALL = re.compile(r"[(\[|（［｜]")  # of a function, of another workbook, or of a program by DDE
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
    found = _find_header(lines, [*options.source_columns, *options.columns], delimiters)
    if isinstance(found, list):  # nothing but blank lines
        yield from (Record(line.number, line.raw) for line in found)
        return
    above, header, delimiter = found
    columns = {_index(lines, header, column): column for column in options.columns}
    sources = {index: index for index in columns}  # where each one's text to translate is
    for column, source in zip(options.columns, options.source_columns, strict=False):
        sources[_index(lines, header, column)] = _index(lines, header, source)
    added = {index: _new_columns(header.values[index], options) for index in columns}
    names = {index: _headings(lines, header, index, new, options) for index, new in added.items()}
    title = "".join(line.raw for line in above)
    bom = "\ufeff" if lines.had_bom else ""  # Excel needs it
    heading = bom + title + _with_cells(header, delimiter, names)
    yield Record(1, title + header.raw, render=writing(heading))

    width, counter = len(header.values), count()
    blanks = {index: [""] * len(new) for index, new in names.items()}
    while row := _read_row(lines, delimiter, width):
        number, problem = row.lines[0].number, row.problem
        ordinal = next(counter) if row.raw.strip("\r\n") else None  # readers skip a blank line
        if "".join(row.values[width:]).strip():
            problem = f"{len(row.values)} cells under a header of {width}. Is a quote missing?"
        if problem or (options.keep_broken and (problem := lines.encoding_problem(row.raw))):
            mended = writing(_mended(row, delimiter, blanks))
            yield Record(number, row.raw, (), mended, problem, row=ordinal)
            continue
        indices = [index for index in columns if index < len(row.values)]
        values = [*row.values, *[""] * (width - len(row.values))]
        texts = [values[sources[index]] for index in indices]
        absent = len(columns) - len(indices) if row.filled else 0
        yield Record(
            number,
            row.raw,
            texts,
            partial(_render, row, delimiter, {index: added[index] for index in indices}, options),
            places=[Place(columns[index]) for index in indices],
            untranslated=fields_without_text(absent),
            held=[values[index] for index in indices] if options.is_scoring else (),
            row=ordinal,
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
    raise no_such_column(lines.name, missing, fullest.values)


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


def _index(lines: Lines, header: _Row, column: str) -> int:
    name, *others = matching(column, header.values)
    if others:
        raise SampanError(f"{lines.name} has several columns named '{column}'. Rename one.")
    return header.values.index(name)


def _new_columns(heading: str, options: FormatOptions) -> list[NewColumn]:
    """The cells of candidates begin with the best one's score, so it needs no other."""
    columns = new_columns(heading.strip(), options)
    return [new for new in columns if not (options.n_best and new.content is Content.SCORE)]


def _headings(
    lines: Lines, header: _Row, index: int, added: Sequence[NewColumn], options: FormatOptions
) -> list[str]:
    """The headings of the cells that follow the one at an index."""
    names: list[str] = []
    for column in added:
        if column.content is Content.CANDIDATES and options.n_best:
            best = names[-1]
            names.append(f"{best}_score")
            for rank in range(2, options.n_best + 1):
                names += [f"{best}_{rank}", f"{best}_{rank}_score"]
        else:
            names.append(column.name)
    if taken := [name for name in names if matching(name, header.values)]:
        raise SampanError(f"{lines.name} already has a column '{taken[0]}'. Rename or remove it.")
    return [_guarded(name, header.values[index]) for name in names]


def _render(
    row: _Row,
    delimiter: str,
    added: Mapping[int, Sequence[NewColumn]],
    options: FormatOptions,
    translations: Sequence[Translation],
) -> Written:
    """The row with the translations of the cells at the indices of `added`."""
    cells, flags = list(row.cells), dict[int, FormatFlag]()

    def guarded(text: str, index: int, number: int) -> str:
        if (safe := _guarded(text, row.values[index])) != text:
            flags[number] = FormatFlag.FORMULA
        return safe

    values: dict[int, list[str]] = {index: [] for index in added}
    for index, first in zip(added, count(step=len(options.languages))):
        if options.replace and translations[first].text != row.values[index]:
            text = guarded(translations[first].text, index, first)
            cells[index] = _new_cell(text, delimiter, cells[index], row.literal)
        for _, content, target in added[index]:  # the flags come last, and so have `flags`
            number = first + target
            for value in _values(content, translations[number], flags.get(number), options):
                values[index].append(guarded(value, index, number))
    return Written(_with_cells(row._replace(cells=cells), delimiter, values), flags)


def _values(
    content: Content, translation: Translation, flag: FormatFlag | None, options: FormatOptions
) -> list[str]:
    """The cells of a new column, which are several for candidates. `flag` is the table's own."""
    if content is Content.TEXT:
        return [translation.text]
    if content is Content.SCORE:
        return [_score(translation.score)]
    if content is Content.FLAGS:
        return [" ".join(filter(None, [*translation.flags, flag]))]
    cells = [""] * (2 * (options.n_best or 1))
    for rank, (text, score) in enumerate(translation.candidates):
        cells[2 * rank : 2 * rank + 2] = text, _score(score)
    return cells[1:]


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.4f}"


def _mended(row: _Row, delimiter: str, blanks: Mapping[int, Sequence[str]]) -> str:
    """A broken row with empty new cells, so that its other cells stay under their headings."""
    if row.problem:
        row = row._replace(cells=_requoted_cells(row.lines[0].text, delimiter))
    return _with_cells(row, delimiter, blanks)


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


def _with_cells(row: _Row, delimiter: str, added: Mapping[int, Sequence[str]]) -> str:
    """A row's source, with new values after the cells at some indices."""
    cells = []
    for index, cell in enumerate(row.cells):
        cells.append(cell)
        cells += [_new_cell(value, delimiter, cell, row.literal) for value in added.get(index, ())]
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
    # Excel splits a CSV at whichever delimiter its locale has.
    unsafe = r'^"|[\t\r\n]' if delimiter == "\t" else r'[",;|\t\r\n]'
    needs_quotes = not literal and (beside.startswith('"') or re.search(unsafe, text))
    return _quote(text) if needs_quotes else text


def _guarded(text: str, source: str) -> str:
    """A translation, after an apostrophe if a spreadsheet might run it."""
    return f"'{text}" if _may_run(text, source) else text


def _may_run(text: str, source: str) -> bool:
    """Whether a translation is a formula that calls something, or one that its source was not.

    Posts and dialogue begin with @ or -, and an apostrophe would spoil them for every other reader.
    """
    sign = _formula_sign(text)
    if not sign or _PLAIN_NUMBER.fullmatch(text):
        return False
    return sign == "=" or sign != _formula_sign(source) or bool(_CALL.search(text))


def _formula_sign(text: str) -> str:
    """The sign for which a spreadsheet reads the text as a formula, in its ASCII form."""
    found = _FORMULA_START.match(text)
    return unicodedata.normalize("NFKC", found[1] or found[2]) if found else ""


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
