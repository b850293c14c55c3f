"""Formulas: the areas whose text a formula's value depends on.

That is all that it refers to, but for what a function is known to ignore. So an unknown function
is safe.
"""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from sampan.infer.formats.office.xlsx.areas import (
    ANYWHERE,
    AREA,
    CELL,
    HERE,
    MAX_ROW,
    Area,
    Reach,
    bounds,
    parse_area,
)
from sampan.infer.formats.office.xlsx.workbook import Table, Workbook

_LETTER = r"""[^\s!"'(),;:{}\[\]+\-*/^&=<>%#@]"""  # of a name, or of a sheet's without quotes
_IN_BRACKETS = r"(?:'.|[^\[\]'])*+"
_TOKEN = regex.compile(
    rf"""
    (?P<string> "(?:[^"]|"")*+" )
    | (?P<function> {_LETTER}*+ ) \(
    | (?: (?P<sheets> '(?:[^']|'')++'
                    | (?!{CELL}:) (?:\[\d+\])? (?: {_LETTER}++ (?::{_LETTER}++)? )? ) ! )?
      (?: (?P<area> {AREA} ) (?! {_LETTER} | [(\[] )
        | (?P<table> {_LETTER}*+ ) (?P<columns> \[ (?:'.|[^\[\]']|\[{_IN_BRACKETS}\])*+ \] )
        | (?P<name> {_LETTER}++ ) )
    | \S
    """,
    regex.VERBOSE | regex.DOTALL,
)
_SPECIFIER = regex.compile(rf"\[({_IN_BRACKETS})\]", regex.DOTALL)
_BUILT_IN = "_xlnm."  # begins the names of print areas and the like
_TESTS_OF_EMPTINESS = (["=", '""'], ["<", ">", '""'])

_BLIND_FUNCTIONS = """AGGREGATE AVERAGE COLUMN COLUMNS COUNT COUNTA COUNTBLANK ISBLANK ISERR ISERROR
    ISNA ISNUMBER ISTEXT MAX MEDIAN MIN PRODUCT ROW ROWS STDEV SUBTOTAL SUM SUMPRODUCT"""
# The arguments in which a function takes any text as it takes any other.
_IGNORED = {
    **dict.fromkeys(_BLIND_FUNCTIONS.split(), slice(None)),
    **dict.fromkeys(["AVERAGEIFS", "LARGE", "MAXIFS", "MINIFS", "SMALL", "SUMIFS"], slice(0, 1)),
    **dict.fromkeys(["AVERAGEIF", "SUMIF"], slice(2, 3)),
    "RANK": slice(1, 2),
}


class _Term(NamedTuple):
    """An operator, or an operand with the areas that it refers to."""

    source: str = ""
    areas: Sequence[Area] = ()


_Argument = list[_Term]


class Formulas:
    """Gathers what the formulas of a workbook read."""

    def __init__(self, workbook: Workbook) -> None:
        self._workbook = workbook
        self._named: dict[tuple[str, str], Sequence[Area]] = {}  # by the sheet that uses the name
        self.areas: set[Area] = set()
        self.strings: set[str] = set()
        self.has_indirect = False  # so that `areas` may not be all

    def read(self, formula: str, sheet: str, reach: Reach = HERE) -> None:
        """Add a formula of a sheet."""
        self.areas.update(self.references(formula, sheet, reach))

    def named_areas(self) -> list[Area]:
        """The references of the user's defined names. What those read themselves is added."""
        names = [key for key in self._workbook.names if not key[1].startswith(_BUILT_IN)]
        return [area for sheet, name in names for area in self._name(name, sheet)]

    def references(self, formula: str, sheet: str, reach: Reach = HERE) -> list[Area]:
        """The references that a formula gives. Those that it passes to functions are added."""
        calls: list[tuple[str, list[_Argument]]] = [("", [[]])]  # open, each with its arguments
        for token in _TOKEN.finditer(formula):
            arguments = calls[-1][1]
            if token["function"] is not None or token[0] == "{":
                calls.append(((token["function"] or "").upper(), [[]]))
            elif token[0] in ")}" and len(calls) > 1:
                result = self._call(*calls.pop(), sheet)
                calls[-1][1][-1].append(_Term(areas=result))
            elif token[0] == ",":
                arguments.append([])
            else:
                arguments[-1].append(_Term(token[0], self._operand(token, sheet, reach)))
        given = (self._argument(terms) for _, arguments in calls for terms in arguments)
        return list(set().union(*given))

    def _argument(self, terms: _Argument) -> list[Area]:
        """The areas of an argument that is a reference. Those that an operator reads are added."""
        sources = [term.source for term in terms]
        areas = [area for term in terms for area in term.areas]
        if ":" in sources:  # as in A2:INDEX(B:B, 9), it spans what is between
            sheets = {area.sheet for area in areas}
            areas = [bounds(area for area in areas if area.sheet == sheet) for sheet in sheets]
        if all(term.areas or term.source == ":" for term in terms):
            return areas
        if sources[1:] not in _TESTS_OF_EMPTINESS:
            self.areas.update(areas)
        return []

    def _call(self, function: str, arguments: list[_Argument], sheet: str) -> list[Area]:
        """Add what a function reads, and return the references that it may give."""
        given = list(map(self._argument, arguments))
        numbers = list(map(_number, arguments))
        result: list[Area] = []
        match function, numbers:
            case "", _:  # brackets
                return [area for areas in given for area in areas]
            case "VLOOKUP", [_, _, int(index), *_]:
                given[1] = [area.column(at) for area in given[1] for at in (0, index - 1)]
            case "HLOOKUP", [_, _, int(index), *_]:
                given[1] = [area.row(at) for area in given[1] for at in (0, index - 1)]
            case "INDEX", [_, _, int(index)] if index:
                result = [area.column(index - 1) for area in given.pop(0)]
            case "INDEX", _:
                result = given.pop(0)
            case "OFFSET", _:
                result = [_offset(area, arguments) for area in given.pop(0)]
            case "INDIRECT", _:
                result = self._indirect(arguments[0], sheet)
            case _ if function in _IGNORED:
                del given[_IGNORED[function]]
        self.areas.update(*given)
        return result

    def _indirect(self, address: _Argument, sheet: str) -> list[Area]:
        """The references in an address that is a string. Those of any other are unknown."""
        is_literal = len(address) == 1 and address[0].source.startswith('"')
        if is_literal and (areas := self.references(_unquoted(address[0].source), sheet)):
            return areas
        self.has_indirect = True
        return []

    def _operand(self, token: regex.Match[str], sheet: str, reach: Reach) -> Sequence[Area]:
        if token["string"]:
            self.strings.add(_unquoted(token["string"]))
            return ()
        sheets = self._sheets(token["sheets"]) if token["sheets"] else [sheet]
        if token["area"]:
            return [parse_area(name, token["area"], reach) for name in sheets]
        if token["columns"]:
            tables = [
                table
                for table in self._workbook.tables
                if table.name == token["table"].casefold()
                or (not token["table"] and table.area.sheet == sheet)
            ]
            return [area for table in tables for area in self._columns(table, token["columns"])]
        if token["name"]:
            return self._name(token["name"].casefold(), sheets[0] if sheets else sheet)
        return ()

    def _sheets(self, prefix: str) -> list[str]:
        """The sheets of a prefix such as 'Jan:Mar'. Those of other workbooks are left out."""
        names = [sheet.key for sheet in self._workbook.sheets]
        ends = _unquoted(prefix).casefold().split(":")
        places = [names.index(end) for end in ends if end in names]
        return names[min(places) : max(places) + 1] if places else []

    def _name(self, name: str, sheet: str) -> Sequence[Area]:
        """The references of a defined name or of a table, as a sheet sees it."""
        if (sheet, name) not in self._named:
            names = self._workbook.names
            self._named[sheet, name] = [
                table.body for table in self._workbook.tables if table.name == name
            ]
            if formula := names.get((sheet, name)) or names.get(("", name)):
                self._named[sheet, name] = self.references(formula, sheet, ANYWHERE)
        return self._named[sheet, name]

    def _columns(self, table: Table, specifiers: str) -> list[Area]:
        """The area of a structured reference. The headers that it names are added."""
        items = [item.strip().casefold() for item in _SPECIFIER.findall(specifiers)]
        names = {regex.sub("'(.)", r"\1", item.removeprefix("@")) for item in items}
        indices = [at for at, name in enumerate(table.columns) if name.strip().casefold() in names]
        if table.has_header:
            self.areas.update(table.area.row(0).column(index) for index in indices)
        area = table.area if "#all" in items or "#totals" in items else table.body
        if "#headers" in items:
            area = table.area if "#data" in items else table.area.row(0)
        return [bounds(map(area.column, indices))] if indices else [area]


def _number(terms: _Argument) -> int | None:
    source = terms[0].source if len(terms) == 1 else ""
    return int(source) if source.isdecimal() and len(source) < 10 else None


def _offset(area: Area, arguments: Sequence[_Argument]) -> Area:
    """The columns that OFFSET may give, or the whole sheet if it computes them."""
    given = dict(enumerate(arguments))
    across, width = given.get(2), given.get(4)
    moved = _number(across) if across else 0
    count = _number(width) if width else area.right - area.left + 1
    if moved is None or count is None:
        return Area(area.sheet)
    return Area(area.sheet, 1, area.left + moved, MAX_ROW, area.left + moved + count - 1)


def _unquoted(source: str) -> str:
    mark = source[0]
    return source[1:-1].replace(mark * 2, mark) if mark in "\"'" else source
