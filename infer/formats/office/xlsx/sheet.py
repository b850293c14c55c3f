"""A sheet. It is read and written a row at a time, since its whole tree would be large."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from io import BytesIO
from string import digits
from typing import NamedTuple

from lxml import etree

from sampan.infer.formats.office.container import Container, Element, serialised
from sampan.infer.formats.office.package import child, local_name
from sampan.infer.formats.office.xlsx.areas import (
    Area,
    Position,
    column_letters,
    column_number,
    covered,
    parse_areas,
)
from sampan.infer.formats.office.xlsx.strings import String

_ROWS = (
    "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}row",
    "{http://purl.oclc.org/ooxml/spreadsheetml/main}row",
)
_TEXT_TYPES = ("s", "inlineStr", "str")  # shared, in the cell, and as a formula's result is


class Formula(NamedTuple):
    """A cell's formula. A cell that shares an earlier one's has no source."""

    source: str
    kind: str | None  # such as "shared" or "array"
    areas: Sequence[Area]  # that it fills, if it is of those kinds


class Sheet:
    """A worksheet, or a sheet that holds only a chart."""

    def __init__(
        self, container: Container, name: str, part: str, shared: Sequence[String]
    ) -> None:
        self.name, self.part = name, part
        self.key = name.casefold()  # as areas have it, since formulas may spell it in any case
        self.strings: dict[Position, String] = {}  # in order, with the results of formulas
        self.formulas: dict[Position, Formula] = {}
        self.last_column = 0  # that has a value
        self._container, self._shared, self._row = container, shared, 0
        self.settings = container.stream(part, _ROWS, self._read_row)  # all but its rows
        self._settings_as_read = serialised(self.settings)
        self._changes: dict[Position, Callable[[Element], None]] = {}

    @cached_property
    def results(self) -> set[Position]:
        """The cells whose string a formula gave. An array has its formula in its first cell."""
        arrays = [
            area for one in self.formulas.values() if one.kind != "shared" for area in one.areas
        ]
        return {*(self.strings.keys() & self.formulas), *covered(self.strings, arrays)}

    def location(self, position: Position) -> str:
        """A cell's full name, such as Prices!B4."""
        row, column = position
        return f"{self.name}!{column_letters(column)}{row}"

    def change(self, position: Position, change: Callable[[Element], None]) -> None:
        """Have a function change a cell's element, or its row, when the sheet is saved."""
        self._changes[position] = change

    def save(self) -> None:
        """Write the sheet in its container, if its cells or its settings have changed."""
        if not self._changes and serialised(self.settings) == self._settings_as_read:
            return
        for sheet_data in self.settings.iterchildren("{*}sheetData"):
            sheet_data[:] = [etree.ProcessingInstruction("rows", "here")]
        before, _, after = serialised(self.settings).partition(b"<?rows here?>")
        output, self._row = BytesIO(), 0
        output.write(before)
        self._container.stream(self.part, _ROWS, lambda row: output.write(self._changed(row)))
        output.write(after)
        self._container.replace(self.part, output.getvalue())

    def _changed(self, row: Element) -> bytes:
        """A row's source with its changes. Written alone, it would declare every namespace."""
        parent = row.makeelement(row.tag, nsmap=self.settings.nsmap)
        parent.append(row := deepcopy(row))
        self._row = _row_number(row, self._row)
        for column, cell in list(cells_of(row)):
            if change := self._changes.pop((self._row, column), None):
                change(cell)
        source = etree.tostring(parent, encoding="UTF-8", xml_declaration=False)
        return source[source.index(b">") + 1 : source.rindex(b"<")]

    def _read_row(self, row: Element) -> None:
        self._row = _row_number(row, self._row)
        for column, cell in cells_of(row):
            if not len(cell):
                continue
            self.last_column = max(self.last_column, column)
            if cell.get("t") in _TEXT_TYPES:
                self.strings[self._row, column] = self._string(cell)
            if local_name(formula := cell[0]) == "f":
                areas = parse_areas(self.key, formula.get("ref")) or ()
                self.formulas[self._row, column] = Formula(
                    formula.text or "", formula.get("t"), areas
                )

    def _string(self, cell: Element) -> String:
        value = child(cell, "{*}v") if cell.get("t") == "s" else None
        if value is not None and value.text:
            return self._shared[int(value.text)]
        inline = child(cell, "{*}is")
        return String(cell if inline is None else inline)


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """A row's cells with their columns, which a file may leave out."""
    column = 0
    for cell in row.iterchildren("{*}c"):
        reference = cell.get("r")
        column = column_number(reference.rstrip(digits)) if reference else column + 1
        yield column, cell


def _row_number(row: Element, previous: int) -> int:
    return int(row.get("r") or previous + 1)
