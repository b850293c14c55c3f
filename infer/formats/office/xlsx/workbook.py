"""A workbook as its parts describe it: sheets with their cells, tables and defined names."""

from collections.abc import Iterator
from string import digits
from typing import NamedTuple

from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import main_part, related, relationship_id, relationships
from sampan.infer.formats.office.xlsx.areas import (
    Area,
    Position,
    column_letters,
    column_number,
    parse_areas,
)
from sampan.infer.formats.office.xlsx.strings import CellStrings, unescaped

TEXT_TYPES = ("s", "inlineStr", "str")  # shared, in the cell, and as a formula's result is


class Sheet(NamedTuple):
    """A worksheet, or a sheet that holds only a chart."""

    name: str
    part: str
    root: Element
    text_cells: dict[Position, Element]  # in order, with the formulas that give text
    formulas: dict[Element, Element]  # by their cells

    @property
    def key(self) -> str:
        """Its name as areas have it. Formulas may spell it in any case."""
        return self.name.casefold()

    def location(self, position: Position) -> str:
        """A cell's full name, such as Prices!B4."""
        row, column = position
        return f"{self.name}!{column_letters(column)}{row}"


class Table(NamedTuple):
    """An area that Excel knows as a table. Its definition repeats the text of its headers."""

    name: str  # in lower case
    area: Area
    columns: list[str]
    root: Element

    @property
    def has_header(self) -> bool:
        """Whether its first row names the columns."""
        return self.root.get("headerRowCount") != "0"

    @property
    def has_totals(self) -> bool:
        """Whether its last row holds totals."""
        return self.root.get("totalsRowCount", "0") != "0"

    @property
    def body(self) -> Area:
        """Its area between the header and the totals."""
        area = self.area
        return area._replace(top=area.top + self.has_header, bottom=area.bottom - self.has_totals)


class Workbook:
    """The sheets of a package, and what their formulas can name."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.part = main_part(container, "workbook")
        root = container.xml(self.part)
        listed = root.findall("{*}sheets/{*}sheet")
        self.sheets = list(self._sheets(listed))
        self.tables = [table for sheet in self.sheets for table in self._tables(sheet)]
        shared = self.parts(self.part, "sharedStrings")
        self.strings = CellStrings([item for table in shared for item in table.iterfind("{*}si")])
        scopes = {str(at): sheet.get("name", "").casefold() for at, sheet in enumerate(listed)}
        # Each name's formula, by its sheet and by itself. A name for all sheets has "" for that.
        self.names = {
            (scopes.get(name.get("localSheetId", ""), ""), name.get("name", "").casefold()): (
                name.text or ""
            )
            for name in root.iterfind("{*}definedNames/{*}definedName")
        }

    def parts(self, owner: str, *kinds: str) -> list[Element]:
        """The roots of the parts of some kinds that a part has."""
        return [self.container.xml(part) for part in related(self.container, owner, *kinds)]

    def _sheets(self, listed: list[Element]) -> Iterator[Sheet]:
        links = relationships(self.container, self.part)
        for entry in listed:
            name = unescaped(entry.get("name", ""))
            if link := links.get(relationship_id(entry)):
                yield _read_sheet(name, link.target, self.container.xml(link.target))
            elif relationship_id(entry):  # an old module of macros has none
                raise self.container.damaged(f"its sheet '{name}' is missing")

    def _tables(self, sheet: Sheet) -> Iterator[Table]:
        for root in self.parts(sheet.part, "table"):
            name = root.get("displayName") or root.get("name", "")
            columns = root.iterfind("{*}tableColumns/{*}tableColumn")
            headers = [unescaped(column.get("name", "")) for column in columns]
            for area in parse_areas(sheet.key, root.get("ref")):
                yield Table(name.casefold(), area, headers, root)


def _read_sheet(name: str, part: str, root: Element) -> Sheet:
    text_cells = {
        (number, column): cell
        for number, row in rows_of(root)
        for column, cell in cells_of(row)
        if cell.get("t") in TEXT_TYPES
    }
    formulas = {
        cell: formula
        for formula in root.iterfind("{*}sheetData//{*}f")
        if (cell := formula.getparent()) is not None
    }
    return Sheet(name, part, root, text_cells, formulas)


def rows_of(sheet: Element) -> Iterator[tuple[int, Element]]:
    """A sheet's rows with their numbers, which a file may leave out."""
    number = 0
    for row in sheet.iterfind("{*}sheetData/{*}row"):
        number = int(row.get("r") or number + 1)
        yield number, row


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """A row's cells with their columns, which a file may leave out."""
    column = 0
    for cell in row.iterchildren("{*}c"):
        reference = cell.get("r")
        column = column_number(reference.rstrip(digits)) if reference else column + 1
        yield column, cell
