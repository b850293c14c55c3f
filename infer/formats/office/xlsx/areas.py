"""Areas: rectangles of cells, as A1 notation names them."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from string import ascii_uppercase
from typing import NamedTuple

MAX_ROW, MAX_COLUMN = 1_048_576, 16_384

_COLUMN, _ROW = r"\$?[A-Za-z]{1,3}", r"\$?[0-9]{1,7}"
CELL = _COLUMN + _ROW
AREA = f"{CELL}(?::{CELL})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW}"

_AREA = re.compile(AREA)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")

Position = tuple[int, int]  # a row and a column, both from 1


class Reach(NamedTuple):
    """How far a formula is copied from the cell that it is written for, to each side."""

    up: int = 0
    left: int = 0
    down: int = 0
    right: int = 0


HERE = Reach()
ANYWHERE = Reach(MAX_ROW, MAX_COLUMN, MAX_ROW, MAX_COLUMN)


class Area(NamedTuple):
    """A rectangle of a sheet, with its edges included. By default it is the whole sheet."""

    sheet: str
    top: int = 1
    left: int = 1
    bottom: int = MAX_ROW
    right: int = MAX_COLUMN

    @property
    def reference(self) -> str:
        """The area as an attribute has it, such as A1:C9."""
        return f"{column_letters(self.left)}{self.top}:{column_letters(self.right)}{self.bottom}"

    def row(self, index: int) -> "Area":
        """One of its rows, from 0."""
        return self._replace(top=self.top + index, bottom=self.top + index)

    def column(self, index: int) -> "Area":
        """One of its columns, from 0."""
        return self._replace(left=self.left + index, right=self.left + index)

    def reach_from(self, origin: "Area") -> Reach:
        """The reach of a formula that fills it, and is written for the first cell of `origin`."""
        return Reach(
            origin.top - self.top,
            origin.left - self.left,
            self.bottom - origin.top,
            self.right - origin.left,
        )


def parse_area(sheet: str, reference: str, reach: Reach = HERE) -> Area:
    """All that a reference such as A1, $A2:B$3 or A:C names, wherever its formula is copied."""
    rows, columns = list[int](), list[int]()
    for corner in reference.split(":"):
        found = _CORNER.fullmatch(corner)
        assert found
        fixes_column, letters, fixes_row, digits = found.groups()
        if letters:
            column = column_number(letters)
            columns += [column] if fixes_column else [column - reach.left, column + reach.right]
        if digits:
            row = int(digits)
            rows += [row] if fixes_row else [row - reach.up, row + reach.down]
    rows, columns = rows or [1, MAX_ROW], columns or [1, MAX_COLUMN]
    return Area(sheet, min(rows), min(columns), max(rows), max(columns))


def parse_areas(sheet: str, references: str | None) -> list[Area]:
    """The areas in an attribute such as ref or sqref."""
    return [parse_area(sheet, reference) for reference in _AREA.findall(references or "")]


def bounds(areas: Iterable[Area]) -> Area:
    """The smallest area that holds some areas of one sheet."""
    sheets, tops, lefts, bottoms, rights = zip(*areas, strict=True)
    return Area(sheets[0], min(tops), min(lefts), max(bottoms), max(rights))


def covered(positions: Iterable[Position], areas: Collection[Area]) -> Iterator[Position]:
    """The positions that lie in any of the areas. Both may be very many."""
    if not areas:
        return
    rows = defaultdict[int, list[int]](list)
    for row, column in sorted(positions):
        rows[column].append(row)
    columns, done = sorted(rows), dict.fromkeys(rows, 0)
    for area in sorted(areas):  # from the top, so that no row of a column is visited twice
        for column in columns[bisect_left(columns, area.left) : bisect_right(columns, area.right)]:
            start = bisect_left(rows[column], area.top, done[column])
            done[column] = bisect_right(rows[column], area.bottom, start)
            yield from ((row, column) for row in rows[column][start : done[column]])


@cache
def column_number(letters: str) -> int:
    """The number of a column, such as 27 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number


@cache
def column_letters(number: int) -> str:
    """The letters of a column, such as AA for 27."""
    before, last = divmod(number - 1, 26)
    return (column_letters(before) if before else "") + ascii_uppercase[last]
