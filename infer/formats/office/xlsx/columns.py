"""`--column` in a workbook: finding headers, and adding a column for each one's translations."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import groupby
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.data.columns import matching, new_keys, no_such_column
from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.package import namespace_of
from sampan.infer.formats.office.runs import add
from sampan.infer.formats.office.xlsx.areas import (
    MAX_COLUMN,
    Position,
    column_letters,
    parse_areas,
)
from sampan.infer.formats.office.xlsx.cells import Chosen
from sampan.infer.formats.office.xlsx.sheet import Sheet, cells_of
from sampan.infer.formats.office.xlsx.strings import escaped, new_inline, write_plain
from sampan.infer.formats.office.xlsx.workbook import Workbook
from sampan.infer.formats.record import FormatOptions, Place
from sampan.infer.text.marked import Marked

_MOST_TITLE_ROWS = 20


class Header(NamedTuple):
    """The row of a sheet that names its columns."""

    row: int
    names: dict[int, str]  # by their columns
    chosen: dict[int, str]  # the same, but as --column names them


def find_headers(workbook: Workbook, options: FormatOptions) -> dict[Sheet, Header]:
    """The header of each sheet that has any of the columns. Each column must be in some sheet."""
    headers, seen = {}, dict[str, None]()
    for sheet in workbook.sheets:
        candidates = [
            Header(row, names, _choose(sheet, names, options))
            for row, names in _possible_headers(sheet)
        ]
        if fitting := [header for header in candidates if header.chosen]:
            # A title may be the column's name too, so a row with other names is preferred.
            headers[sheet] = max(fitting, key=lambda one: (len(one.chosen), len(one.names) > 1))
        if candidates:
            seen |= dict.fromkeys(max((one.names for one in candidates), key=len).values())
    found = {column for header in headers.values() for column in header.chosen.values()}
    if missing := [column for column in options.columns if column not in found]:
        raise no_such_column(options.name, missing[0], list(seen))
    return headers


def cells_below(sheet: Sheet, header: Header | None) -> Chosen:
    """The text cells of a header's chosen columns."""
    if not header:
        return {}
    places = {column: [Place(name)] for column, name in header.chosen.items()}
    return {
        (row, column): places[column]
        for row, column in sheet.strings
        if row > header.row and column in places
    }


class NewColumns:
    """Columns for a sheet's translations. They follow its last, so no reference has to move."""

    def __init__(
        self, workbook: Workbook, sheet: Sheet, header: Header, options: FormatOptions
    ) -> None:
        self._sheet, self._header = sheet, header
        self._tables = [table.root for table in workbook.tables if table.area.sheet == sheet.key]
        self._names = {
            column: new_keys(header.names[column].strip(), options)[0] for column in header.chosen
        }
        where = f"{options.name}, in its sheet '{sheet.name}',"
        for name in self._names.values():
            if matching(name, header.names.values()):
                raise SampanError(f"{where} already has a column '{name}'. Rename or remove it.")
        self._last = self._last_column()
        self._new = {column: at for at, column in enumerate(header.chosen, self._last + 1)}
        if self._last + len(self._new) > MAX_COLUMN:
            raise SampanError.format("{} has no free column. Add {replace:True}.", where)

    def blocks(self) -> Iterator[Block]:
        """A block that adds the columns, and one for each of their cells."""
        yield Block(self._sheet.name, put=lambda _: self._add_columns())
        for position, places in cells_below(self._sheet, self._header).items():
            string = self._sheet.strings[position]
            if string.plain.strip():
                location, put = self._sheet.location(position), partial(self._put, position)
                yield string.block(location, put, places)

    def _put(self, position: Position, translations: Sequence[Marked]) -> None:
        self._add_cell(position, partial(self._sheet.strings[position].write, translations[0]))

    def _last_column(self) -> int:
        """The last column that has a value, or is in merged cells or in a table."""
        spanning = [*self._sheet.settings.iterfind("{*}mergeCells/{*}mergeCell"), *self._tables]
        areas = [area for one in spanning for area in parse_areas("", one.get("ref"))]
        return max([self._sheet.last_column, *(area.right for area in areas)])

    def _add_columns(self) -> None:
        for column, name in self._names.items():
            self._add_cell((self._header.row, column), partial(write_plain, name))
            _copy_width(self._sheet.settings, column, self._new[column])
        # A table or a filter takes them in, or sorting it would part them from their sources.
        for element in self._sheet.settings.iterchildren("{*}autoFilter"):
            self._widen(element)
        for table in self._tables:
            if table.get("tableType", "worksheet") == "worksheet" and self._widen(table):
                for element in table.iterchildren("{*}autoFilter"):
                    self._widen(element)
                for columns in table.iterchildren("{*}tableColumns"):
                    _add_table_columns(columns, list(self._names.values()))
        for dimension in self._sheet.settings.iterchildren("{*}dimension"):
            for area in parse_areas("", dimension.get("ref")):
                right = max(area.right, *self._new.values())
                dimension.set("ref", area._replace(right=right).reference)

    def _widen(self, element: Element) -> bool:
        """Extend an element's area over the new columns, if it has the header and meets them."""
        for area in parse_areas("", element.get("ref")):
            if (area.top, area.right) == (self._header.row, self._last):
                element.set("ref", area._replace(right=self._last + len(self._new)).reference)
                return True
        return False

    def _add_cell(self, source: Position, write: Callable[[Element], None]) -> None:
        """Add the cell for a source cell. `write` fills its string."""
        position = source[0], self._new[source[1]]
        self._sheet.change(source, lambda model: write(new_inline(_new_cell(model, position))))


def _new_cell(model: Element, position: Position) -> Element:
    """A new cell in the row of another, with its style."""
    row, (number, new_column) = model.getparent(), position
    assert row is not None
    row.attrib.pop("spans", "")  # an optional hint, which would be wrong
    column, before = [one for one in cells_of(row) if one[0] <= new_column][-1]
    cell = row.makeelement(model.tag, r=f"{column_letters(new_column)}{number}")
    if style := model.get("s"):
        cell.set("s", style)
    if column == new_column:  # an empty one, which has only a style
        row.replace(before, cell)
    else:
        before.addnext(cell)
    return cell


def _possible_headers(sheet: Sheet) -> Iterator[tuple[int, dict[int, str]]]:
    """The rows that have only titles above them, which are rows with fewer texts, or with one."""
    most = 0
    for row, cells in groupby(sheet.strings.items(), lambda item: item[0][0]):
        names = {column: string.plain for (_, column), string in cells if string.plain.strip()}
        if len(names) > most or (most == 1 and row <= _MOST_TITLE_ROWS):
            yield row, names
        most = max(most, len(names))


def _choose(sheet: Sheet, names: dict[int, str], options: FormatOptions) -> dict[int, str]:
    chosen: dict[int, str] = {}
    for column in options.columns:
        found = matching(column, names.values())
        if len(found) > 1:
            where = f"{options.name}, in its sheet '{sheet.name}',"
            raise SampanError(f"{where} has several columns named '{column}'. Rename one.")
        chosen |= {at: column for at, name in names.items() if name in found}
    return dict(sorted(chosen.items()))


def _copy_width(sheet: Element, source: int, new: int) -> None:
    """Give a new column the width of its source. Sheets often hide all that follows their last."""
    for widths in sheet.iterchildren("{*}cols"):
        entries = []
        for entry in widths.iterchildren("{*}col"):
            first, last = int(entry.get("min", 1)), int(entry.get("max", 1))
            spans = [(first, min(last, new - 1)), (max(first, new + 1), last)]
            if first <= source <= last:
                spans.append((new, new))
            entries += [(span, entry) for span in spans if span[0] <= span[1]]
        del widths[:]
        for (first, last), entry in sorted(entries, key=lambda one: one[0]):
            widths.append(copy := deepcopy(entry))
            copy.attrib.update({"min": str(first), "max": str(last)})
        if not entries:
            sheet.remove(widths)


def _add_table_columns(columns: Element, names: Sequence[str]) -> None:
    last_id = max(int(column.get("id", 0)) for column in columns)
    for number, name in enumerate(names, last_id + 1):
        column = add(columns, f"{namespace_of(columns)}tableColumn")
        column.attrib.update({"id": str(number), "name": escaped(name, in_attribute=True)})
    columns.set("count", str(len(columns)))
