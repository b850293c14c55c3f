"""Cells that are translated in place, with the definitions of the tables that repeat them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.xlsx.areas import Position
from sampan.infer.formats.office.xlsx.dependencies import relied_on
from sampan.infer.formats.office.xlsx.sheet import Sheet
from sampan.infer.formats.office.xlsx.strings import (
    MAX_CELL,
    String,
    escaped,
    new_inline,
    plain_text,
    unescaped,
)
from sampan.infer.formats.office.xlsx.workbook import Workbook
from sampan.infer.formats.record import Place, Untranslated, text_of
from sampan.infer.text.marked import Marked, Text
from sampan.infer.writing.scripts import has_letters

_MAX_HEADER = 250  # of a table's column. Excel allows 255, and a number may be added

Chosen = Mapping[Position, Sequence[Place]]  # cells of a sheet, each with its --column if any


class _Repeat(NamedTuple):
    """The attribute in which a table's definition repeats a cell's text."""

    column: Element
    attribute: str


class Cells:
    """The chosen cells of a workbook, to be replaced by their translations where that is safe.

    A shared string is translated where it is, so that its sheets need not change. A cell that needs
    another text than those that share its string gets an inline string.
    """

    def __init__(self, workbook: Workbook, chosen: Mapping[Sheet, Chosen]) -> None:
        self._workbook, self._chosen = workbook, chosen
        self._relied_on = relied_on(workbook)
        self._repeats = dict(_repeats(workbook))
        # What each shared string has to be, once some cell needs it.
        self._settled: dict[String, Text] = {
            string: string.text
            for sheet in workbook.sheets
            for position, string in sheet.strings.items()
            if position in self._relied_on[sheet] or position not in chosen[sheet]
        }

    def blocks(self, sheet: Sheet) -> Iterator[Block]:
        """A block for each chosen cell of a sheet that is translated, or counted."""
        for position, places in self._chosen[sheet].items():
            string, location = sheet.strings[position], sheet.location(position)
            is_result = position in sheet.results
            if is_result or position in self._relied_on[sheet]:
                if has_letters(string.plain):
                    reason = Untranslated.FORMULA if is_result else Untranslated.RELIED_ON
                    yield Block(location, untranslated={reason: 1})
            elif not string.is_blank:
                limit = _MAX_HEADER if (sheet.key, position) in self._repeats else MAX_CELL
                yield string.block(location, partial(self._put, sheet, position), places, limit)

    def _put(self, sheet: Sheet, position: Position, translations: Sequence[Marked]) -> None:
        (translated,) = translations
        string, repeat = sheet.strings[position], self._repeats.get((sheet.key, position))
        if repeat and text_of(translated) != string.text:
            translated = _rename(repeat, string, translated)
        text = text_of(translated)
        if string.index is not None and string not in self._settled:
            self._settled[string] = text
            if text != string.text:
                string.write(translated, self._workbook.shared_elements[string.index])
        elif text != self._settled.get(string, string.text):
            sheet.change(position, lambda cell: string.write(translated, new_inline(cell)))


def _repeats(workbook: Workbook) -> Iterator[tuple[tuple[str, Position], _Repeat]]:
    """The cells of the tables' headers, and the labels in their rows of totals."""
    for table in workbook.tables:
        area = table.area
        for number, column in enumerate(table.root.iter("{*}tableColumn"), area.left):
            if table.has_header:
                yield (area.sheet, (area.top, number)), _Repeat(column, "name")
            if table.has_totals and column.get("totalsRowLabel"):
                yield (area.sheet, (area.bottom, number)), _Repeat(column, "totalsRowLabel")


def _rename(repeat: _Repeat, string: String, translated: Marked) -> Marked:
    """Write a cell's translation in its table's definition, and return what the cell must hold."""
    column, attribute = repeat
    if attribute == "name":
        translated = _distinct(translated, _other_names(column))
    string.write(translated, written := column.makeelement(column.tag))
    column.set(attribute, escaped(plain_text(written), in_attribute=True))
    return translated


def _other_names(column: Element) -> set[str]:
    others = [*column.itersiblings(preceding=True), *column.itersiblings()]
    return {unescaped(other.get("name", "")).strip().casefold() for other in others}


def _distinct(header: Marked, taken: Collection[str]) -> Marked:
    """A header with a number, if another column has its name. Excel would refuse the file."""
    if str(header).strip().casefold() not in taken:
        return header
    numbered = (Marked.of(header, f" {number}") for number in count(2))
    return next(one for one in numbered if str(one).strip().casefold() not in taken)
