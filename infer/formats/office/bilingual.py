"""A Word paragraph's translation as a paragraph of its own, after its source.

The source stays as it is. So the translation has no second copy of what a document may have only
once, or of what Word counts: bookmarks, notes, pictures, list numbers and captions' numbers.
"""

from copy import deepcopy

from lxml import etree

from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.package import local_name, namespace_of
from sampan.infer.formats.office.runs import Paragraph, first_child
from sampan.infer.formats.office.word_styles import Styles, attribute, is_on, setting_of
from sampan.infer.formats.office.wordprocessing import field_character
from sampan.infer.text.marked import Marked

_KEPT_IN_RUN = {"br", "cr", "noBreakHyphen", "pgNum", "ptab", "rPr", "sym", "t", "tab"}
_KEPT_WHOLE = {"oMath", "oMathPara", "pPr"}
_KEPT_WRAPPERS = {"bdo", "dir", "fldSimple", "hyperlink"}
_UNWRAPPED = {"customXml", "fldSimple", "ins", "moveTo", "sdt", "sdtContent", "smartTag"}
_LIVE_FIELDS = {"HYPERLINK", "NUMPAGES", "PAGE", "PAGEREF", "SECTIONPAGES"}  # others become text
_WITH_IDS = ("bookmarkStart", "bookmarkEnd", "del", "ins", "moveFrom", "moveTo", "pPrChange")


def put_after(styles: Styles, paragraph: Paragraph, translated: Marked) -> None:
    """Add a paragraph with the translation, unless that is the same as its source."""
    if translated == paragraph.marked:
        return
    source = paragraph.element
    source.addnext(copy := deepcopy(source))
    source.attrib.clear()  # the copy has its ids, as a comment is known by its last paragraph's
    Paragraph(copy, paragraph.dialect, paragraph.addresses).put(translated)
    _keep_only_text(copy, _live_field_marks(copy))
    etree.strip_elements(copy, *(f"{{*}}{name}" for name in (*_WITH_IDS, "rPrChange")))
    _leave_unnumbered(copy, styles)
    _keep_on_one_page(source, copy, styles)
    for content in source.iterancestors("{*}sdtContent"):  # plain text is one paragraph only
        for setting in content.findall("../{*}sdtPr/*"):
            if local_name(setting) in ("dataBinding", "text"):
                _remove(setting)


def _live_field_marks(paragraph: Element) -> set[Element]:
    """The marks and the code of each field that is whole here, and that may be there twice."""
    live, unclosed = set[Element](), list[list[Element]]()
    for element in paragraph.iter("{*}fldChar", "{*}instrText"):
        if field_character(element) == "begin":
            unclosed.append([])
        if unclosed:
            unclosed[-1].append(element)
        if unclosed and field_character(element) == "end":
            field = unclosed.pop()
            if _is_live("".join([mark.text or "" for mark in field])):
                live.update(field)
    return live


def _is_live(code: str) -> bool:
    return any(name in _LIVE_FIELDS for name in code.upper().split()[:1])


def _keep_only_text(parent: Element, live: set[Element]) -> None:
    for child in list(parent):
        name = local_name(child)
        if name == "r":
            for content in list(child):
                if local_name(content) not in _KEPT_IN_RUN and content not in live:
                    child.remove(content)
        elif name in _UNWRAPPED and not _is_live(attribute(child, "instr")):
            _keep_only_text(child, live)
            for content in list(child):
                child.addprevious(content)
            parent.remove(child)
        elif name in _KEPT_WRAPPERS:
            _keep_only_text(child, live)
        elif name not in _KEPT_WHOLE:
            parent.remove(child)


def _leave_unnumbered(copy: Element, styles: Styles) -> None:
    """Take a paragraph out of its list, but align it with the text of the list's items."""
    if (level := styles.list_level(copy)) is None:
        return
    namespace, properties = namespace_of(copy), first_child(copy, "pPr")
    indents = [properties.find("{*}ind"), level.find("{*}pPr/{*}ind"), styles.of(copy, "ind")]
    sides = {
        namespace + side: width
        for indent in reversed(indents)
        for side in ("left", "start")
        if (width := attribute(indent, side))
    }
    indent = setting_of(properties, "ind")
    for name in ("hanging", "hangingChars"):
        indent.attrib.pop(namespace + name, None)
    indent.attrib.update({f"{namespace}firstLine": "0", **sides})
    numbering = setting_of(properties, "numPr")
    numbering.clear()
    first_child(numbering, "numId").set(f"{namespace}val", "0")


def _keep_on_one_page(source: Element, copy: Element, styles: Styles) -> None:
    """Let no break of a page or of a section come between the two, or be there twice."""
    for section in source.findall("{*}pPr/{*}sectPr"):  # which the copy now ends
        _remove(section)
    if is_on(styles.of(copy, "pageBreakBefore")):
        setting = setting_of(first_child(copy, "pPr"), "pageBreakBefore")
        setting.set(f"{namespace_of(copy)}val", "0")
    for one in _page_breaks(source, are_last=True):
        _remove(one)
    for one in _page_breaks(copy, are_last=False):
        _remove(one)


def _page_breaks(paragraph: Element, are_last: bool) -> list[Element]:
    """The breaks of a page or a column that are after all of a paragraph's text, or the others."""
    found = [*paragraph.iterfind("{*}r/*")]
    end = max((at for at, element in enumerate(found) if local_name(element) == "t"), default=0)
    return [
        element
        for element in (found[end:] if are_last else found[:end])
        if local_name(element) == "br" and attribute(element, "type") in ("page", "column")
    ]


def _remove(element: Element) -> None:
    if (parent := element.getparent()) is not None:
        parent.remove(element)
