"""A workbook as its parts describe it: its sheets, shared strings, tables and defined names."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import main_part, related, relationship_id, relationships
from sampan.infer.formats.office.xlsx.areas import Area, parse_areas
from sampan.infer.formats.office.xlsx.sheet import Sheet
from sampan.infer.formats.office.xlsx.strings import String, unescaped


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
        self._shared_part = next(related(container, self.part, "sharedStrings"), None)
        self.sheets = list(self._sheets(listed))
        self.tables = [table for sheet in self.sheets for table in self._tables(sheet)]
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

    def save(self) -> None:
        """Write the sheets that have changed. The container saves the other parts itself."""
        for sheet in self.sheets:
            sheet.save()

    @cached_property
    def shared_elements(self) -> list[Element]:
        """The elements in which to change the shared strings."""
        assert self._shared_part
        return self.container.xml(self._shared_part).findall("{*}si")

    def _shared_strings(self) -> list[String]:
        strings: list[String] = []

        def add(element: Element) -> None:
            strings.append(String(element, index=len(strings)))

        if self._shared_part:
            self.container.stream(self._shared_part, ["{*}si"], add)
        return strings

    def _sheets(self, listed: list[Element]) -> Iterator[Sheet]:
        links, shared = relationships(self.container, self.part), self._shared_strings()
        for entry in listed:
            name = unescaped(entry.get("name", ""))
            if link := links.get(relationship_id(entry)):
                yield Sheet(self.container, name, link.target, shared)
            elif relationship_id(entry):  # an old module of macros has none
                raise self.container.damaged(f"its sheet '{name}' is missing")

    def _tables(self, sheet: Sheet) -> Iterator[Table]:
        for root in self.parts(sheet.part, "table"):
            name = root.get("displayName") or root.get("name", "")
            columns = root.iterfind("{*}tableColumns/{*}tableColumn")
            headers = [unescaped(column.get("name", "")) for column in columns]
            for area in parse_areas(sheet.key, root.get("ref")):
                yield Table(name.casefold(), area, headers, root)
