"""The cells whose text must stay, because something in the workbook relies on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.package import local_name, related
from sampan.infer.formats.office.xlsx.areas import (
    HERE,
    Area,
    Position,
    bounds,
    covered,
    parse_areas,
)
from sampan.infer.formats.office.xlsx.formulas import Formulas
from sampan.infer.formats.office.xlsx.sheet import Sheet
from sampan.infer.formats.office.xlsx.workbook import Workbook
from sampan.infer.writing.scripts import has_letters

_BLIND_RULES = ("containsBlanks", "notContainsBlanks", "colorScale", "dataBar", "iconSet")
_FORMULAS_OF_RULE = ("{*}formula", "{*}formula1", "{*}formula2", "{*}f")
_FORMULAS_OF_TABLE = ("{*}calculatedColumnFormula", "{*}totalsRowFormula")

Positions = dict[Sheet, set[Position]]


def relied_on(workbook: Workbook) -> Positions:
    """The text cells that a formula, a list, a filter, a pivot table or a query reads."""
    formulas = Formulas(workbook)
    named = formulas.named_areas()
    areas = [*_pivot_sources(workbook, formulas), *_fixed_headers(workbook)]
    for sheet in workbook.sheets:
        _read_cells(sheet, formulas)
        areas += _read_rules(sheet, formulas)
        areas += _filtered(sheet.settings, sheet.key)
        for pivot in workbook.parts(sheet.part, "pivotTable"):
            areas += _areas(pivot, "{*}location", sheet.key)
    for table in workbook.tables:
        areas += _filtered(table.root, table.area.sheet)
        for formula in table.root.iter(*_FORMULAS_OF_TABLE):
            formulas.read(formula.text or "", table.area.sheet)
    areas += formulas.areas
    if not formulas.has_indirect:
        return _within(workbook, areas)
    # What INDIRECT computes is most often a name, as for a list that depends on another.
    return _with_indirect(workbook, _within(workbook, areas + named), formulas.strings)


def _within(workbook: Workbook, areas: Iterable[Area]) -> Positions:
    by_sheet = defaultdict[str, list[Area]](list)
    for area in areas:
        by_sheet[area.sheet].append(area)
    return {sheet: set(covered(sheet.strings, by_sheet[sheet.key])) for sheet in workbook.sheets}


def _with_indirect(workbook: Workbook, cells: Positions, strings: set[str]) -> Positions:
    """Also the tables that the texts in play name, and each cell that has one of those texts."""
    texts = [sheet.strings[at].plain for sheet in cells for at in cells[sheet] | sheet.results]
    keys = {text.casefold() for text in strings.union(texts)}
    names = {key.partition("[")[0].replace(" ", "_") for key in keys}
    found = _within(workbook, [table.area for table in workbook.tables if table.name in names])
    for sheet, positions in found.items():
        positions.update(at for at, one in sheet.strings.items() if one.plain.casefold() in keys)
    return found


def _read_cells(sheet: Sheet, formulas: Formulas) -> None:
    for position, formula in sheet.formulas.items():
        reach = HERE
        if formula.kind == "shared" and formula.areas:
            reach = formula.areas[0].reach_from(Area(sheet.key, *position))
        formulas.read(formula.source, sheet.key, reach)


def _read_rules(sheet: Sheet, formulas: Formulas) -> Iterator[Area]:
    """Read the validations and conditional formats. Yield the areas that they compare directly."""
    for rule in sheet.settings.iter("{*}dataValidation", "{*}cfRule"):
        owner = rule.getparent() if local_name(rule) == "cfRule" else rule
        assert owner is not None
        areas = parse_areas(sheet.key, owner.get("sqref") or owner.findtext("{*}sqref"))
        kind = rule.get("type")
        if not areas or kind in _BLIND_RULES:
            continue
        sources = [formula.text for formula in rule.iter(*_FORMULAS_OF_RULE) if formula.text]
        for source in sources:
            formulas.read(source, sheet.key, bounds(areas).reach_from(areas[0]))
        if kind == "list" or (kind == "cellIs" and _compares_text(rule, sources)):
            yield from areas


def _compares_text(rule: Element, sources: list[str]) -> bool:
    """Whether a rule on the cell's own value has a string, or is an equation with a reference."""
    source = "".join(sources)
    is_equation = rule.get("operator") in ("equal", "notEqual")
    return '"' in source or (is_equation and has_letters(source))


def _filtered(root: Element, sheet: str) -> Iterator[Area]:
    """The columns that a sheet or a table filters by value, below their headers."""
    for auto_filter in root.iter("{*}autoFilter"):
        for area in parse_areas(sheet, auto_filter.get("ref")):
            for column in auto_filter.iterfind("{*}filterColumn"):
                if list(column.iter("{*}filter", "{*}customFilter")):
                    yield area._replace(top=area.top + 1).column(int(column.get("colId", 0)))


def _pivot_sources(workbook: Workbook, formulas: Formulas) -> Iterator[Area]:
    """The headers of each pivot table's source, and the columns whose values its cache lists."""
    for cache in workbook.parts(workbook.part, "pivotCacheDefinition"):
        fields = cache.iterfind("{*}cacheFields/{*}cacheField")
        listed = [at for at, field in enumerate(fields) if field.findall("{*}sharedItems/{*}s")]
        for source in cache.iterfind("{*}cacheSource/{*}worksheetSource"):
            name, sheet = source.get("name", ""), source.get("sheet", "").casefold()
            tables = [table.area for table in workbook.tables if table.name == name.casefold()]
            named = tables or formulas.references(name, sheet)
            for area in named or parse_areas(sheet, source.get("ref")):
                yield from [area.row(0), *map(area.column, listed)]
        for source in cache.iter("{*}rangeSet"):  # several ranges that are consolidated
            yield from parse_areas(source.get("sheet", "").casefold(), source.get("ref"))


def _fixed_headers(workbook: Workbook) -> list[Area]:
    """The tables' headers, if queries, slicers or XML maps may know their columns by name."""
    if any(related(workbook.container, workbook.part, "connections", "slicerCache", "xmlMaps")):
        return [table.area.row(0) for table in workbook.tables if table.has_header]
    return []


def _areas(root: Element, path: str, sheet: str) -> list[Area]:
    return [area for found in root.iterfind(path) for area in parse_areas(sheet, found.get("ref"))]
