"""Cells that are translated in place, with the definitions of the tables that repeat them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.xlsx.areas import Position
from sampan.infer.formats.office.xlsx.dependencies import computed, relied_on
from sampan.infer.formats.office.xlsx.strings import MAX_CELL, escaped, unescaped
from sampan.infer.formats.office.xlsx.workbook import Sheet, Workbook
from sampan.infer.formats.record import Place, Untranslated
from sampan.infer.text.marked import Marked

_MAX_HEADER = 250  # of a table's column. Excel allows 255, and a number may be added

Chosen = Mapping[Position, Sequence[Place]]  # cells of a sheet, each with its --column if any


class _Repeat(NamedTuple):
    """The attribute in which a table's definition repeats a cell's text."""

    column: Element
    attribute: str


class Cells:
    """The chosen cells of a workbook, to be replaced by their translations where that is safe."""

    def __init__(self, workbook: Workbook, chosen: Mapping[str, Chosen]) -> None:
        self._strings, self._chosen = workbook.strings, chosen
        self._relied_on = relied_on(workbook)
        self._repeats = dict(_repeats(workbook))
        self._strings.keep(
            cell
            for sheet in workbook.sheets
            for position, cell in sheet.text_cells.items()
            if cell in self._relied_on or position not in chosen[sheet.key]
        )

    def blocks(self, sheet: Sheet) -> Iterator[Block]:
        """A block for each chosen cell of a sheet that is translated, or counted."""
        results = computed(sheet)
        for position, places in self._chosen[sheet.key].items():
            cell, location = sheet.text_cells[position], sheet.location(position)
            string = self._strings.of(cell)
            if position in results or cell in self._relied_on:
                if any(map(str.isalpha, string.plain)):
                    reason = Untranslated.FORMULA if position in results else Untranslated.RELIED_ON
                    yield Block(location, untranslated={reason: 1})
            elif not string.is_blank:
                limit = _MAX_HEADER if cell in self._repeats else MAX_CELL
                yield string.block(location, partial(self._put, cell), places, limit)

    def _put(self, cell: Element, translations: Sequence[Marked]) -> None:
        (translated,) = translations
        repeat, string = self._repeats.get(cell), self._strings.of(cell)
        if not repeat or translated == Marked.of(string.text):
            self._strings.put(cell, translated)
            return
        if repeat.attribute == "name":
            translated = _distinct(translated, _other_names(repeat.column))
        self._strings.put(cell, translated)
        text = self._strings.current_text(cell)
        repeat.column.set(repeat.attribute, escaped(text, in_attribute=True))


def _repeats(workbook: Workbook) -> Iterator[tuple[Element, _Repeat]]:
    """The cells of the tables' headers, and the labels in their rows of totals."""
    cells = {sheet.key: sheet.text_cells for sheet in workbook.sheets}
    for table in workbook.tables:
        area = table.area
        for number, column in enumerate(table.root.iter("{*}tableColumn"), area.left):
            rows = {"name": area.top} if table.has_header else {}
            if table.has_totals and column.get("totalsRowLabel"):
                rows["totalsRowLabel"] = area.bottom
            for attribute, row in rows.items():
                if (cell := cells[area.sheet].get((row, number))) is not None:
                    yield cell, _Repeat(column, attribute)


def _other_names(column: Element) -> set[str]:
    others = [*column.itersiblings(preceding=True), *column.itersiblings()]
    return {unescaped(other.get("name", "")).strip().casefold() for other in others}


def _distinct(header: Marked, taken: Collection[str]) -> Marked:
    """A header with a number, if another column has its name. Excel would refuse the file."""
    if str(header).strip().casefold() not in taken:
        return header
    numbered = (Marked.of(header, f" {number}") for number in count(2))
    return next(one for one in numbered if str(one).strip().casefold() not in taken)
