"""A Word document's styles and numbering, from which a paragraph has what it does not state."""

import re
from collections.abc import Iterable, Iterator

from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.nodes import Role
from sampan.infer.formats.office.package import child, local_name, namespace_of
from sampan.infer.formats.office.runs import role_of_font

# Word refuses properties that are out of the schema's order. These are the ends of that order.
_OF_RUN = "rtl cs em lang eastAsianLayout specVanish oMath rPrChange"
_OF_PARAGRAPH = (
    "pageBreakBefore framePr widowControl numPr suppressLineNumbers pBdr shd tabs "
    "suppressAutoHyphens kinsoku wordWrap overflowPunct topLinePunct autoSpaceDE autoSpaceDN bidi "
    "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc "
    "textDirection textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange"
)
_TYPEWRITTEN_SHARE = 0.9  # as of a screenplay. A manual with many listings has less
_CODE_STYLE = re.compile(
    r"\bcode\b|verbatim|preformatted|source ?(code|text)|html (keyboard|sample|typewriter)|代码",
    re.IGNORECASE,
)


class Styles:
    """A document's styles and lists. Either part may be absent."""

    def __init__(self, body: Element, styles: Element | None, numbering: Element | None) -> None:
        self.namespace, self._numbering = namespace_of(body), numbering
        found = [] if styles is None else styles.findall("{*}style")
        self._styles = {attribute(style, "styleId"): style for style in found}
        defaults = (
            attribute(style, "styleId")
            for style in found
            if attribute(style, "type") == "paragraph" and attribute(style, "default")
        )
        self._default = next(defaults, "")
        self._lineages = {name: list(self._lineage(name)) for name in self._styles}
        self._roles = {name: self._role_of_style(name) for name in self._styles}
        # Then neither a font nor a paragraph's style is a sign of code.
        self.is_typewritten = self._share_set_as_code(body) > _TYPEWRITTEN_SHARE

    def role(self, setting: Element) -> Role | None:
        """What one of a run's properties says about its text, if anything."""
        name = local_name(setting)
        if name == "rStyle":
            return self._roles.get(attribute(setting))
        if name == "vanish" and is_on(setting):
            return Role.HIDDEN
        return Role.RAISED if name == "vertAlign" and attribute(setting) != "baseline" else None

    def is_code(self, paragraph: Element) -> bool:
        """Whether a paragraph's style is one for code."""
        return not self.is_typewritten and self._roles.get(_style_name(paragraph)) is Role.CODE

    def of(self, paragraph: Element, path: str) -> Element | None:
        """A paragraph's property, such as numPr/numId: its own, or else its style's."""
        tags = [self.namespace + name for name in ("pPr", *path.split("/"))]
        lineage = self._lineages.get(_style_name(paragraph) or self._default, ())
        found = (child(owner, *tags) for owner in [paragraph, *lineage])
        return next((setting for setting in found if setting is not None), None)

    def list_level(self, paragraph: Element) -> Element | None:
        """The level of a list that numbers or bullets a paragraph."""
        number, level = (attribute(self.of(paragraph, f"numPr/{n}")) for n in ("numId", "ilvl"))
        instance = _child_with(self._numbering, "num", "numId", number)
        shared = "" if instance is None else attribute(instance.find("{*}abstractNumId"))
        definition = _child_with(self._numbering, "abstractNum", "abstractNumId", shared)
        return _child_with(definition, "lvl", "ilvl", level or "0")

    def _share_set_as_code(self, body: Element) -> float:
        fonts = body.iter("{*}rFonts")
        typed = (
            font for font in fonts if role_of_font(attribute(font, "ascii")) is Role.MONOSPACED
        )
        texts = {text for font in typed for text in font.iterfind("../../{*}t")}
        for name in body.iter("{*}pStyle"):
            if self._roles.get(attribute(name)) is Role.CODE:
                texts.update(name.iterfind("../..//{*}t"))
        return _length(texts) / (_length(body.iter("{*}t")) or 1) if texts else 0

    def _lineage(self, name: str) -> Iterator[Element]:
        """A style, and those that it is based on."""
        seen = set()
        while name in self._styles and name not in seen:
            seen.add(name)
            yield self._styles[name]
            name = attribute(self._styles[name].find("{*}basedOn"))

    def _role_of_style(self, name: str) -> Role | None:
        for style in self._lineages[name]:
            if _CODE_STYLE.search(attribute(style.find("{*}name"))):
                return Role.CODE
            for setting in style.iterfind("{*}rPr/*"):
                if local_name(setting) != "rStyle" and (role := self.role(setting)):
                    return role
        return None


def attribute(element: Element | None, name: str = "val") -> str:
    """An attribute that is in its element's namespace, as Word's are. An absent one is empty."""
    return "" if element is None else element.get(namespace_of(element) + name, "")


def is_on(setting: Element | None) -> bool:
    """Whether a property such as bold is there, and is not switched off."""
    return setting is not None and attribute(setting) not in ("0", "false", "none", "off")


def setting_of(properties: Element, name: str) -> Element:
    """A property of a run or of a paragraph, which is added in its due place if need be."""
    tag = namespace_of(properties) + name
    if (setting := child(properties, tag)) is not None:
        return setting
    order = (_OF_RUN if local_name(properties) == "rPr" else _OF_PARAGRAPH).split()

    def is_later(other: Element) -> bool:
        if name == "rFonts":
            return local_name(other) != "rStyle"
        is_extension = namespace_of(other) != namespace_of(properties)
        return is_extension or local_name(other) in order[order.index(name) :]

    places = (at for at, other in enumerate(properties) if is_later(other))
    properties.insert(next(places, len(properties)), setting := properties.makeelement(tag))
    return setting


def _style_name(paragraph: Element) -> str:
    return attribute(child(paragraph, "{*}pPr", "{*}pStyle"))


def _length(texts: Iterable[Element]) -> int:
    return sum(len(text.text or "") for text in texts)


def _child_with(parent: Element | None, name: str, key: str, value: str) -> Element | None:
    children = () if parent is None else parent.iterfind(f"{{*}}{name}")
    return next((one for one in children if attribute(one, key) == value), None)
