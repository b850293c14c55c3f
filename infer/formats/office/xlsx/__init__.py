"""Excel workbooks. Text is translated wherever that leaves the value of every formula as it was."""

import re
from collections.abc import Iterator

from sampan.infer.formats.office import drawing
from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container
from sampan.infer.formats.office.package import related
from sampan.infer.formats.office.runs import property_blocks
from sampan.infer.formats.office.xlsx.cells import Cells
from sampan.infer.formats.office.xlsx.columns import NewColumns, cells_below, find_headers
from sampan.infer.formats.office.xlsx.comments import comment_blocks
from sampan.infer.formats.office.xlsx.sheet import Sheet
from sampan.infer.formats.office.xlsx.workbook import Workbook
from sampan.infer.formats.record import FormatOptions, Untranslated
from sampan.infer.writing.scripts import has_letters

_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K\w{6}|.)')  # such as &P, for the page's number
_QUOTED = re.compile(r'"([^"]*)"')


def contents(container: Container, options: FormatOptions) -> list[Block]:
    """The blocks of a workbook's sheets, or of the columns that are chosen."""
    try:
        workbook = Workbook(container)
        blocks = _of_columns if options.columns else _of_sheets
        return [*blocks(workbook, options), Block("", put=lambda _: workbook.save())]
    except (IndexError, ValueError) as error:
        raise container.damaged(f"a cell or a string has an invalid number: {error}") from error
    except RecursionError:
        raise container.damaged("its defined names nest too deeply") from None


def _of_sheets(workbook: Workbook, options: FormatOptions) -> Iterator[Block]:
    every = {sheet: dict.fromkeys(sheet.strings, ()) for sheet in workbook.sheets}
    cells = Cells(workbook, every)
    for sheet in workbook.sheets:
        yield from cells.blocks(sheet)
        yield from comment_blocks(workbook, sheet)
        yield from _drawn_blocks(workbook, sheet, drawing.Drawing(options))
    yield from property_blocks(workbook.container)
    left = {
        Untranslated.LABEL: _labels(workbook),
        Untranslated.FORMULA: _strings_of_formulas(workbook),
    }
    for reason, texts in left.items():
        if count := sum(has_letters(text) for text in texts):
            yield Block("", untranslated={reason: count})


def _of_columns(workbook: Workbook, options: FormatOptions) -> Iterator[Block]:
    headers = find_headers(workbook, options)
    if options.replace:
        chosen = {sheet: cells_below(sheet, headers.get(sheet)) for sheet in workbook.sheets}
        cells = Cells(workbook, chosen)
    for sheet in workbook.sheets:
        if sheet not in headers:
            if sheet.strings:
                yield Block(sheet.name, untranslated={Untranslated.NO_COLUMN: 1})
        elif options.replace:
            yield from cells.blocks(sheet)
        else:
            yield from NewColumns(workbook, sheet, headers[sheet], options).blocks()


def _drawn_blocks(workbook: Workbook, sheet: Sheet, dialect: drawing.Drawing) -> Iterator[Block]:
    """The blocks of a sheet's text boxes, and of the descriptions of its pictures."""
    for root in workbook.parts(sheet.part, "drawing"):
        for element in root.iter(drawing.TAGS):
            yield from dialect.blocks(element, f"a drawing on {sheet.name}")
    if embedded := list(related(workbook.container, sheet.part, "oleObject", "package")):
        yield Block(sheet.name, untranslated={Untranslated.EMBEDDED: len(embedded)})


def _labels(workbook: Workbook) -> Iterator[str]:
    """The texts outside cells that stay."""
    for styles in workbook.parts(workbook.part, "styles"):
        for number_format in styles.iterfind("{*}numFmts/{*}numFmt"):
            yield "".join(_QUOTED.findall(number_format.get("formatCode", "")))
    for sheet in workbook.sheets:
        yield sheet.name
        for element in sheet.settings.iterfind("{*}headerFooter/*"):
            yield _HEADER_CODE.sub("", element.text or "")
        yield from (link.get("tooltip", "") for link in sheet.settings.iterfind("{*}hyperlinks/*"))
        for owner in related(workbook.container, sheet.part, "drawing"):
            for chart in workbook.parts(owner, "chart", "chartEx", "diagramData"):
                for paragraph in chart.iter("{*}p"):
                    yield "".join([text.text or "" for text in paragraph.iter("{*}t")])


def _strings_of_formulas(workbook: Workbook) -> Iterator[str]:
    """The text in each formula whose result is not text, and so is not counted with the cells."""
    for sheet in workbook.sheets:
        for position in sheet.formulas.keys() - sheet.strings:
            yield "".join(_QUOTED.findall(sheet.formulas[position].source))
