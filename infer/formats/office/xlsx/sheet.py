"""A sheet. It is read a row at a time, and becomes a tree only if it has to be changed."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from string import digits
from typing import NamedTuple

from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import child, local_name, namespace_of
from sampan.infer.formats.office.xlsx.areas import (
    Area,
    Position,
    column_letters,
    column_number,
    covered,
    parse_areas,
)
from sampan.infer.formats.office.xlsx.strings import String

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
        self.settings = container.stream(part, "{*}row", self._read_row)  # all but its rows

    @cached_property
    def results(self) -> set[Position]:
        """The cells whose string a formula gave. An array has its formula in its first cell."""
        arrays = [
            area for one in self.formulas.values() if one.kind != "shared" for area in one.areas
        ]
        return {*(self.strings.keys() & self.formulas), *covered(self.strings, arrays)}

    @property
    def tree(self) -> Element:
        """The root in which to change the sheet."""
        return self._container.xml(self.part)

    def cell(self, position: Position) -> Element:
        """The element of a text cell, in the tree."""
        return self._cells[position]

    def location(self, position: Position) -> str:
        """A cell's full name, such as Prices!B4."""
        row, column = position
        return f"{self.name}!{column_letters(column)}{row}"

    @cached_property
    def _cells(self) -> dict[Position, Element]:
        cells, number = {}, 0
        for row in self.tree.iterfind("{*}sheetData/{*}row"):
            number = _row_number(row, number)
            for column, cell in cells_of(row):
                if (number, column) in self.strings:
                    cells[number, column] = cell
        return cells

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


def new_inline(cell: Element) -> Element:
    """An empty string in the place of a cell's value. Its type says that it is no formula."""
    cell.set("t", "inlineStr")
    inline = cell.makeelement(f"{namespace_of(cell)}is")
    cell[:] = [inline, *cell.iterchildren("{*}extLst")]
    return inline


def _row_number(row: Element, previous: int) -> int:
    return int(row.get("r") or previous + 1)
