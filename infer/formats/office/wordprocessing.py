"""WordprocessingML's paragraphs: runs, and the links, fields, ranges and revisions among them."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy

import regex
from lxml import etree

from sampan.infer.formats.markup import End, partners
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.nodes import Group, Mark, Node, Role, Style, Words, shown
from sampan.infer.formats.office.package import local_name, namespace_of
from sampan.infer.formats.office.proofing import Proofing
from sampan.infer.formats.office.runs import (
    XML_SPACE,
    Dialect,
    add,
    add_run,
    appearance,
    first_child,
    role_of_font,
)
from sampan.infer.formats.office.word_styles import Styles, attribute, is_on, setting_of
from sampan.infer.formats.record import Untranslated
from sampan.infer.text.marked import Kind
from sampan.infer.writing.scripts import has_letters

_WRAPPERS = {"bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "smartTag", "sdtContent"}
_DELETIONS = {"del", "moveFrom"}
_OUTDATED = {"lastRenderedPageBreak", "proofErr", "rPr"}  # by a translation, or held elsewhere
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": ""}
_BREAKS = {"br": "\n", "cr": "\n", "ptab": "\t", "tab": "\t"}
_OBJECTS = {"AlternateContent", "drawing", "object", "pict"}
_LITERALS = {"pgNum", "sym"}
_RANGE_END = re.compile(r"(.+)(Start|End)")
_FLOATING = re.compile(r"position:\s*absolute")
_MOST_DEPTH = 20  # of fields or ranges within each other. A heading gains a bookmark with each TOC

# The fields whose results are the document's own words. Word would fill in any other again.
_FIELDS_OF_PROSE = {"FORMTEXT", "HYPERLINK", "INDEX", "REF", "STYLEREF", "SUBJECT", "TITLE", "TOC"}
_CONTROLS_OF_DATA = ("checkbox", "citation", "comboBox", "date", "dropDownList")
_TRANSLATED_PROPERTY = re.compile(r".*coreProperties.*:(title|subject)(\[1\])?")

# These say nothing of how a run looks, or only of how it looks in another script.
_UNSEEN = {"bCs", "cs", "iCs", "kern", "lang", "noProof", "rtl", "szCs", "webHidden"}
_EMPHASES = {"b", "color", "highlight", "i", "rStyle", "strike", "u"}
_NO_EMPHASIS = {"0", "000000", "auto", "false", "none", "off"}
_LEFT_TO_RIGHT = r"(\p{Latin}(?:[\p{Latin} -~]*[\p{Latin}\d])?)"


class Wordprocessing(Dialect):
    """Word's runs, in a document that has these styles."""

    def __init__(self, styles: Styles, proofing: Proofing) -> None:
        self._styles, self._proofing = styles, proofing
        # A document has a great many runs, and few different properties.
        self._known: dict[Hashable, Style] = {}
        self._for_target: dict[tuple[Element | None, bool], Style] = {}

    def nodes(self, paragraph: Element) -> list[Node]:
        nodes: list[Node] = []
        for child in paragraph:
            name = local_name(child)
            if name == "r" and namespace_of(child) == self._styles.namespace:
                nodes += self._run(child)
            elif name in _WRAPPERS or name in ("fldSimple", "sdt"):
                nodes.append(self._wrapper(child, name))
            elif name not in _OUTDATED:
                nodes.append(self.mark(child))
        if sum(isinstance(node, Mark) for node in nodes) < 2:
            return nodes
        return _grouped(_grouped(nodes, _field_end, _field), _range_end, _range)

    def mark(self, element: Element) -> Mark:
        name = local_name(element)
        if name in _DELETIONS:
            if element.find(".//{*}fldChar") is not None:
                return Mark(element, Kind.BREAK)  # its field may end in another deletion
            has_words = has_letters(_text(element, "{*}delText", "{*}t"))
            reason = Untranslated.DELETED if has_words else None
            return Mark(element, Kind.ATTACHED, untranslated=reason)
        if name in ("oMath", "oMathPara"):
            return Mark(element, Kind.LITERAL, shown=_text(element, "{*}t"))
        if (
            name != "pPr" and len(element) and (runs := element.findall(".//{*}r"))
        ):  # of a kind that is not known
            text = "".join([run.findtext("{*}t", "") for run in runs])
            reason = Untranslated.FIELD if has_letters(text) else None
            return Mark(element, Kind.LITERAL, shown=text, untranslated=reason)
        return Mark(element, None, closes=name.endswith("End"))

    def style(self, properties: Element | None) -> Style:
        if properties is None:
            return Style()
        if (whole := appearance(properties)) not in self._known:
            self._known[whole] = self._new_style(properties)
        return self._known[whole]

    def add_words(self, parent: Element, namespace: str, words: Words) -> None:
        """Word shows a run in one direction, so Latin words amid Arabic have runs of their own."""
        is_mixed = words.is_translated and self._proofing.is_complex
        for index, text in enumerate(
            regex.split(_LEFT_TO_RIGHT, words.text) if is_mixed else [words.text]
        ):
            if not text:
                continue
            style = words.style
            if words.is_translated and self._proofing.tag:
                style = self._style_for_target(style.properties, is_latin=index % 2 == 1)
            run = add_run(parent, namespace, style)
            for place, piece in enumerate(text.split(_CHARACTERS["noBreakHyphen"])):
                if place:
                    add(run, f"{namespace}noBreakHyphen")
                element = add(run, f"{namespace}t")
                element.text = piece
                element.set(XML_SPACE, "preserve")

    def finish(self, paragraph: Element) -> None:
        is_right_to_left = self._proofing.is_right_to_left
        if self._proofing.tag and is_on(self._styles.of(paragraph, "bidi")) != is_right_to_left:
            bidi = setting_of(first_child(paragraph, "pPr"), "bidi")
            bidi.set(f"{self._styles.namespace}val", "1" if is_right_to_left else "0")

    def set_language(self, properties: Element) -> None:
        """Name the target among a run's properties, which have a language for each script."""
        script = "bidi" if self._proofing.is_complex else "val"
        if self._proofing.is_east_asian:
            script = "eastAsia"
        language = setting_of(properties, "lang")
        language.set(self._styles.namespace + script, self._proofing.tag)

    def _new_style(self, properties: Element) -> Style:
        seen, font, role = list[Element](), "", Role.PROSE
        for child in properties:
            name = local_name(child)
            if name == "rFonts":
                font = attribute(child, "asciiTheme") or attribute(child, "ascii")
            elif name == "rPrChange":  # a tracked change, which has an id and the older properties
                seen += child
            elif name not in _UNSEEN:
                seen.append(child)
                role = self._styles.role(child) or role
        role = role_of_font(font) if role is Role.PROSE else role
        if role is Role.MONOSPACED:
            role = Role.PROSE if self._styles.is_typewritten else Role.CODE
        key = appearance(seen)
        return Style((font, *key) if font else key, properties, role, any(map(_is_emphasis, seen)))

    def _style_for_target(self, properties: Element | None, is_latin: bool) -> Style:
        if (properties, is_latin) not in self._for_target:
            empty = etree.Element(f"{self._styles.namespace}rPr")
            self._set_script(new := empty if properties is None else deepcopy(properties), is_latin)
            self._for_target[properties, is_latin] = Style(properties=new)
        return self._for_target[properties, is_latin]

    def _set_script(self, properties: Element, is_latin: bool) -> None:
        """Make the properties of a run, which were for the source's script, fit the target's."""
        proofing, namespace = self._proofing, self._styles.namespace
        for child in list(properties):
            name = local_name(child)
            if name in ("cs", "rtl") or (name in ("bCs", "iCs", "szCs") and proofing.is_complex):
                properties.remove(child)
            elif name == "rFonts":
                child.attrib.pop(f"{namespace}hint", None)
            elif name in ("b", "i", "sz") and proofing.is_complex:
                twin = properties.makeelement(f"{namespace}{name}Cs", dict(child.attrib))
                child.addnext(twin)
        self.set_language(properties)
        if proofing.is_east_asian:  # so that quotation marks are as wide as its letters
            fonts = setting_of(properties, "rFonts")
            fonts.set(f"{namespace}hint", "eastAsia")
        elif proofing.is_complex and not is_latin:
            setting_of(properties, "rtl" if proofing.is_right_to_left else "cs")

    def _run(self, run: Element) -> Iterator[Node]:
        style = self.style(next(run.iterchildren("{*}rPr"), None))
        for child in run:
            name = local_name(child)
            if name == "t":
                text = child.text or ""
                if child.get(XML_SPACE) != "preserve":
                    text = text.strip(" \t\r\n")
                if text:
                    yield Words(text.replace("\n", " "), style)
            elif name in _CHARACTERS:
                yield Words(_CHARACTERS[name], style)
            elif name == "ruby":  # its reading is of the source's words
                for base in child.iterfind("{*}rubyBase"):
                    yield from self.nodes(base)
            elif name == "tab" and is_on(run.find("{*}rPr/{*}u")):  # a blank to fill in
                yield Mark(child, Kind.LITERAL, style)
            elif name not in _OUTDATED:
                yield Mark(child, _kind_in_run(child, name), style, _shown_in_run(child, name))

    def _wrapper(self, element: Element, name: str) -> Group:
        is_link = name in ("hyperlink", "fldSimple")
        group = Group(self.nodes(element), element=element, is_link=is_link)
        is_field = name == "fldSimple" and not _gives_prose(attribute(element, "instr"))
        if is_field or (name == "sdt" and holds_data(element)):
            group.kind, group.untranslated = Kind.LITERAL, Untranslated.FIELD
        elif name == "sdt" and not has_letters(shown(group.nodes)):
            group.kind = Kind.LITERAL
        return group


def holds_data(control: Element) -> bool:
    """Whether a content control shows a date, a choice or a stored value, which Word fills in."""
    properties = {local_name(child): child for child in control.iterfind("{*}sdtPr/*")}
    if "showingPlcHdr" in properties:
        return False
    if (binding := properties.get("dataBinding")) is not None:
        path = binding.get(f"{namespace_of(control)}xpath", "")
        return not ("repeatingSection" in properties or _TRANSLATED_PROPERTY.fullmatch(path))
    return any(name in properties for name in _CONTROLS_OF_DATA)


def _is_emphasis(setting: Element) -> bool:
    return local_name(setting) in _EMPHASES and attribute(setting) not in _NO_EMPHASIS


def _kind_in_run(element: Element, name: str) -> Kind:
    if name in _BREAKS or name in ("fldChar", "instrText"):  # of a field that goes on elsewhere
        return Kind.BREAK
    if name in _LITERALS or (name in _OBJECTS and not _floats(element)):
        return Kind.LITERAL
    return Kind.ATTACHED


def _shown_in_run(element: Element, name: str) -> str:
    return "" if name == "br" and attribute(element, "type") else _BREAKS.get(name, "")


def _floats(picture: Element) -> bool:
    """Whether a picture or a text box is only anchored in its paragraph, and not set in a line."""
    if (frame := next(picture.iter("{*}anchor", "{*}inline"), None)) is not None:
        return local_name(frame) == "anchor"
    return any(_FLOATING.search(shape.get("style", "")) for shape in picture.iterfind("*"))


def _text(element: Element, *tags: str) -> str:
    return "".join([text.text or "" for text in element.iter(tags)])


def _grouped(
    nodes: Sequence[Node],
    end_of: Callable[[int, Element], End | None],
    group: Callable[[list[Node]], Group],
) -> list[Node]:
    """The nodes with a group for each start and end that pair up, and for all between them."""
    ends = (end_of(at, node.element) for at, node in enumerate(nodes) if isinstance(node, Mark))
    closings = partners(filter(None, ends))
    lasts, levels = set(closings.values()), [list[Node]()]
    for at, node in enumerate(nodes):
        if at in closings and len(levels) <= _MOST_DEPTH:
            levels.append([])
        elif at in closings:
            lasts.remove(closings[at])
        levels[-1].append(node)
        if at in lasts:
            whole = group(levels.pop())
            levels[-1].append(whole)
    return levels[0]


def _field_end(position: int, element: Element) -> End | None:
    kind = field_character(element)
    return End(position, "field", kind == "begin") if kind in ("begin", "end") else None


def field_character(element: Element) -> str:
    """Which of a field's marks an element is: begin, separate or end. Others are none."""
    return attribute(element, "fldCharType") if local_name(element) == "fldChar" else ""


def _field(nodes: list[Node]) -> Group:
    """A field: its start, its code, and then its result after a separator, if it has one."""
    marks = {at: node.element for at, node in enumerate(nodes) if isinstance(node, Mark)}
    separators = (at for at, element in marks.items() if field_character(element) == "separate")
    start = next(separators, len(nodes) - 2) + 1
    code = "".join([_text(element, "{*}instrText") for at, element in marks.items() if at < start])
    result = _grouped(nodes[start:-1], _range_end, _range)
    field = Group(result, before=nodes[:start], after=nodes[-1:], is_link=True)
    if not result:  # such as an entry of the index
        field.kind = Kind.ATTACHED
    elif not (_gives_prose(code) and has_letters(shown(result))):
        field.kind, field.untranslated = Kind.LITERAL, Untranslated.FIELD
    return field


def _gives_prose(code: str) -> bool:
    return any(name in _FIELDS_OF_PROSE for name in code.upper().split()[:1])


def _range_end(position: int, element: Element) -> End | None:
    """The start or the end of a bookmark, of a comment's range, or the like."""
    found = _RANGE_END.fullmatch(local_name(element))
    return found and End(position, found[1] + attribute(element, "id"), found[2] == "Start")


def _range(nodes: list[Node]) -> Group:
    return Group(nodes[1:-1], before=nodes[:1], after=nodes[-1:])
