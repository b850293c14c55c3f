"""Small workbooks made of given XML, as Excel saves them, and what openpyxl reads in one."""

import io
from xml.sax.saxutils import escape

import openpyxl

from tests.support.office import NAMESPACES, links, zipped

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"


class Xml(str):
    """A string's own content, such as its runs."""


class Cell(str):
    """The XML of a cell after its reference, such as ' t="str"><v>text</v>'."""


def part(root, content, attributes=""):
    return f'<{root} xmlns="{MAIN}" xmlns:r="{NAMESPACES["r"]}" {attributes}>{content}</{root}>'


def table(ref, *columns, content="", attributes="", last=""):
    listed = "".join(
        f'<tableColumn id="{number}" name="{name}" {last if name == columns[-1] else ""}/>'
        for number, name in enumerate(columns, 1)
    )
    attributes += f' id="1" name="Goods" displayName="Goods" ref="{ref}"'
    return part("table", f"{content}<tableColumns>{listed}</tableColumns>", attributes)


def workbook(sheets, before="", after="", names="", parts=None, book_parts=None):
    """A workbook of rows of values, or of such sheets by name. A string with = is a formula.

    The first sheet has `before` and `after` around its cells, and the `parts`, by their kinds.
    """
    sheets = sheets if isinstance(sheets, dict) else {"Data": sheets}
    parts, book_parts, strings, members = parts or {}, book_parts or {}, {}, {}
    if "table" in parts:
        after += f'<tableParts><tablePart r:id="rId{[*parts].index("table") + 1}"/></tableParts>'
    for number, rows in enumerate(sheets.values(), 1):
        data = "".join(_row(at, row, strings) for at, row in enumerate(rows, 1))
        content = f"{before}<sheetData>{data}</sheetData>{after}"
        members[f"xl/{number}.xml"], before, after = part("worksheet", content), "", ""
    listed = "".join(
        f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>'
        for number, name in enumerate(sheets, 1)
    )
    shared = part("sst", "".join(f"<si>{string}</si>" for string in strings))
    book_parts = {"sharedStrings": shared, **book_parts}
    targets = [("worksheet", f"{number}.xml") for number in range(1, len(sheets) + 1)]
    return zipped(
        {
            "[Content_Types].xml": (
                '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
                f'<Override PartName="/xl/book.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
                '<Override PartName="/xl/sharedStrings.xml" '
                f'ContentType="{_TYPE}.sharedStrings+xml"/>'
                "</Types>"
            ),
            "_rels/.rels": links(("officeDocument", "xl/book.xml")),
            "xl/book.xml": part(
                "workbook", f"<sheets>{listed}</sheets><definedNames>{names}</definedNames>"
            ),
            "xl/_rels/book.xml.rels": links(*targets, *((k, f"{k}.xml") for k in book_parts)),
            "xl/_rels/1.xml.rels": links(*((kind, f"{kind}.xml") for kind in parts)),
            **members,
            **{f"xl/{kind}.xml": content for kind, content in (parts | book_parts).items()},
        }
    )


def load(content, **options):
    return openpyxl.load_workbook(io.BytesIO(content), **options)


def values(content, sheet=0):
    return [list(row) for row in load(content).worksheets[sheet].values]


def _row(number, row, strings):
    cells = (
        f'<c r="{chr(ord("A") + index)}{number}"{_cell(value, strings)}</c>'
        for index, value in enumerate(row)
        if value is not None
    )
    return f'<row r="{number}">{"".join(cells)}</row>'


def _cell(value, strings):
    if isinstance(value, Cell):
        return value
    if not isinstance(value, str):
        return f"><v>{value}</v>"
    if value.startswith("="):
        return f"><f>{escape(value[1:])}</f>"
    content = value if isinstance(value, Xml) else f'<t xml:space="preserve">{escape(value)}</t>'
    return f' t="s"><v>{strings.setdefault(content, len(strings))}</v>'
