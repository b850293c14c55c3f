"""CSV and TSV. New cells are spliced into each row, so that all else stays as written."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import Line, Lines
from sampan.infer.formats.record import Record, Wanted, matching, no_such_column
from sampan.infer.formats.rows import Row, new_cell, read_row
from sampan.infer.text.results import Translation

_MOST_TITLE_LINES = 20


class _Header(NamedTuple):
    above: list[Line]
    row: Row
    delimiter: str


def read_table(lines: Lines, wanted: Wanted, delimiters: str) -> Iterator[Record]:
    found = _find_header(lines, wanted.columns, delimiters)
    if isinstance(found, list):  # nothing but blank lines
        yield from (Record(line.number, line.raw) for line in found)
        return
    above, header, delimiter = found
    columns = _places(lines, header, wanted)
    names = {place: _new_names(lines, header, place, wanted) for place in columns}
    title = "".join(line.raw for line in above)
    heading = "\ufeff" * lines.had_bom + title + _splice(header, delimiter, names)  # for Excel
    yield Record(1, title + header.raw, (), lambda _: heading, wanted.columns)

    width = len(header.values)
    while row := read_row(lines, delimiter, width):
        number, problem = row.lines[0].number, row.problem
        if "".join(row.values[width:]).strip():
            problem = f"{len(row.values)} cells under a header of {width}. Is a quote missing?"
        if problem:
            yield Record(number, row.raw, problem=problem)
            continue
        places = [place for place in columns if place < len(row.values)]
        render = partial(_render, row, delimiter, places, wanted.n_best)
        texts = [row.values[place] for place in places]
        yield Record(number, row.raw, texts, render, [columns[place] for place in places])


def _find_header(lines: Lines, columns: Sequence[str], delimiters: str) -> _Header | list[Line]:
    """The first row that has the columns, under any of the delimiters, below any title."""
    above: list[Line] = []
    fullest, broken = Row([]), None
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


def _peek(lines: Lines, delimiters: str) -> list[tuple[Row, str]]:
    """The next row as each delimiter reads it."""
    readings = []
    for delimiter in delimiters:
        if row := read_row(lines, delimiter):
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


def _has(row: Row, columns: Sequence[str]) -> bool:
    return bool(columns) and all(matching(column, row.values) for column in columns)


def _places(lines: Lines, header: Row, wanted: Wanted) -> dict[int, str]:
    places = {}
    for column in wanted.columns:
        name, *others = matching(column, header.values)
        if others:
            raise SampanError(f"{lines.name} has several columns named '{column}'. Rename one.")
        places[header.values.index(name)] = column
    return places


def _new_names(lines: Lines, header: Row, place: int, wanted: Wanted) -> list[str]:
    best = f"{header.values[place].strip()}_{wanted.language}"
    names = [best]
    if wanted.n_best:
        ranked = [best, *(f"{best}_{rank}" for rank in range(2, wanted.n_best + 1))]
        names = [name + ending for name in ranked for ending in ("", "_score")]
    if taken := [name for name in names if matching(name, header.values)]:
        raise SampanError(f"{lines.name} already has a column '{taken[0]}'. Rename or remove it.")
    return names


def _render(
    row: Row,
    delimiter: str,
    places: Sequence[int],
    n_best: int | None,
    translations: Sequence[Translation],
) -> str:
    def values(translation: Translation) -> list[str]:
        if not n_best:
            return [translation.text]
        found = [
            value for text, score in translation.candidates for value in (text, f"{score:.4f}")
        ]
        return found + [""] * (2 * n_best - len(found))

    return _splice(row, delimiter, dict(zip(places, map(values, translations), strict=True)))


def _splice(row: Row, delimiter: str, new: Mapping[int, Sequence[str]]) -> str:
    cells = []
    for place, cell in enumerate(row.cells):
        cells += [
            cell,
            *(new_cell(text, delimiter, cell, row.literal) for text in new.get(place, ())),
        ]
    return delimiter.join(cells) + row.lines[-1].end
