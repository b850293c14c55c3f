"""DrawingML: the text of slides, charts and SmartArt, and the descriptions of pictures."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import groupby

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.nodes import Group, Mark, Node, Role, Style, Words
from sampan.infer.formats.office.package import child, local_name, related
from sampan.infer.formats.office.proofing import proofing_of
from sampan.infer.formats.office.runs import (
    Dialect,
    Paragraph,
    add,
    add_run,
    appearance,
    first_child,
    role_of_font,
    value_blocks,
)
from sampan.infer.formats.record import FormatOptions, Untranslated
from sampan.infer.text.marked import Kind, Marked
from sampan.infer.writing.scripts import has_letters

_NAMESPACES = (
    "{http://schemas.openxmlformats.org/drawingml/2006/main}",
    "{http://purl.oclc.org/ooxml/drawingml/main}",
)
_PARAGRAPHS = [f"{namespace}p" for namespace in _NAMESPACES]
_ATTRIBUTES = {
    "cNvPr": ("title", "descr"),
    "docPr": ("title", "descr"),
    "hlinkClick": ("tooltip",),
}
TAGS = [*_PARAGRAPHS, *(f"{{*}}{name}" for name in _ATTRIBUTES)]  # of the elements that have text
# A chart's copies of its sheet's text cells, which are what it shows, and its literal labels.
_CHART_LABELS = (
    "//*[local-name()='strCache' or local-name()='strLit' or local-name()='multiLvlStrCache']"
    "//*[local-name()='v']"
    "|//*[local-name()='tx' or local-name()='txData']/*[local-name()='v']"
    "|//*[local-name()='strDim']//*[local-name()='pt']"
)
_GRAPHICS = ("chart", "chartEx", "chartUserShapes", "diagramData", "diagramDrawing")
_EMBEDDED = ("aFChunk", "oleObject", "package")
# A run's attributes and children that are no part of its style, as a link or another script's font.
_UNSEEN = {"altLang", "dirty", "err", "kumimoji", "lang", "noProof", "smtClean", "smtId"}
_UNSEEN_CHILDREN = {"cs", "ea", "hlinkClick", "rtl"}
_OFF = ("0", "false", "none")
_MIRRORED = {"l": "r", "r": "l"}


class Drawing(Dialect):
    """DrawingML's runs, and where a part has them."""

    def __init__(self, options: FormatOptions) -> None:
        self._proofing, self._is_bilingual = proofing_of(options.language), options.bilingual

    def blocks(
        self, element: Element, part: str, addresses: Mapping[str, str] = {}
    ) -> Iterator[Block]:
        """The blocks of an element that has one of the `TAGS`."""
        if element.tag not in _PARAGRAPHS:
            for name in _ATTRIBUTES[local_name(element)]:
                yield from value_blocks(element, name, part, self._is_bilingual)
        else:
            put = self._put_after if self._is_bilingual else Paragraph.put
            yield from Paragraph(element, self, addresses).blocks(part, put)

    def graphics(
        self, container: Container, owner: str, part: str, seen: set[str]
    ) -> Iterator[Block]:
        """The blocks of a member's charts and SmartArt. Those in `seen` have been given before."""
        if embedded := {*related(container, owner, *_EMBEDDED)} - seen:
            seen |= embedded
            yield Block(part, untranslated={Untranslated.EMBEDDED: len(embedded)})
        for name in related(container, owner, *_GRAPHICS):
            if name in seen:
                continue
            seen.add(name)
            root = container.xml(name)
            for element in root.iter(TAGS):
                yield from self.blocks(element, part)
            for label in root.xpath(_CHART_LABELS):
                yield from value_blocks(label, None, part, self._is_bilingual)
            yield from self.graphics(container, name, part, seen)

    def nodes(self, paragraph: Element) -> list[Node]:
        """A link is a property of its runs here, and becomes a group."""
        nodes: list[Node] = []
        for link, alike in groupby(super().nodes(paragraph), _link):
            runs = list(alike)
            nodes += [Group(runs, is_link=True)] if link else runs
        return nodes

    def mark(self, element: Element) -> Mark:
        name = local_name(element)
        if name == "br":
            return Mark(element, Kind.BREAK, shown="\n")
        if name in ("pPr", "endParaRPr", "extLst", ""):
            return Mark(element, None)
        shown = "".join([text.text or "" for text in element.iter("{*}t")])  # a field, an equation
        has_words = name == "fld" and has_letters(shown)
        reason = Untranslated.FIELD if has_words else None
        return Mark(element, Kind.LITERAL, shown=shown, untranslated=reason)

    def style(self, properties: Element | None) -> Style:
        if properties is None:
            return Style(((), ()))
        attributes = sorted(item for item in properties.items() if item[0] not in _UNSEEN)
        children = [one for one in properties if local_name(one) not in _UNSEEN_CHILDREN]
        role, font = Role.PROSE, child(properties, "{*}latin")
        if _is_raised(properties.get("baseline", "0")):
            role = Role.RAISED
        elif font is not None:
            role = role_of_font(font.get("typeface", ""))
        is_emphatic = any(properties.get(name, "0") not in _OFF for name in ("b", "i", "u"))
        return Style((tuple(attributes), appearance(children)), properties, role, is_emphatic)

    def add_words(self, parent: Element, namespace: str, words: Words) -> None:
        run = add_run(parent, namespace, words.style)
        if words.is_translated and self._proofing.tag:
            properties = first_child(run, "rPr")
            for name in ("altLang", "dirty", "err"):  # so that spelling is checked again
                properties.attrib.pop(name, None)
            properties.set("lang", self._proofing.tag)
        add(run, f"{namespace}t").text = words.text

    def finish(self, paragraph: Element) -> None:
        if self._proofing.is_right_to_left or child(paragraph, "{*}pPr") is not None:
            self.set_direction(first_child(paragraph, "pPr"))
        if self._proofing.tag and (end := child(paragraph, "{*}endParaRPr")) is not None:
            end.set("lang", self._proofing.tag)

    def set_direction(self, properties: Element) -> None:
        """Give a paragraph or a list's level the target's direction. Its sides swap with that."""
        was_right_to_left = properties.get("rtl") in ("1", "true")
        if self._proofing.tag and was_right_to_left != self._proofing.is_right_to_left:
            properties.set("rtl", "0" if was_right_to_left else "1")
            if side := _MIRRORED.get(properties.get("algn", "")):
                properties.set("algn", side)

    def _put_after(self, paragraph: Paragraph, translated: Marked) -> None:
        if translated != paragraph.marked:
            paragraph.element.addnext(copy := deepcopy(paragraph.element))
            Paragraph(copy, self, paragraph.addresses).put(translated)


def _link(node: Node) -> object:
    properties = node.style.properties if isinstance(node, Words) else None
    return properties is not None and appearance(properties.iterchildren("{*}hlinkClick"))


def _is_raised(baseline: str) -> bool:
    """Whether a baseline is moved. A strict file writes 30000 as 30%."""
    return bool(baseline.strip("-0.%"))
