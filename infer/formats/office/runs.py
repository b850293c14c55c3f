"""Paragraphs of runs, as Word, PowerPoint and Excel all store text: `<r><rPr/><t>text</t></r>`."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache, partial

from lxml import etree

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.nodes import Group, Mark, Node, Role, Style, Words
from sampan.infer.formats.office.package import (
    child,
    local_name,
    namespace_of,
    related,
    relationship_id,
)
from sampan.infer.formats.office.phrasing import Phrasing
from sampan.infer.formats.record import BESIDE, text_of
from sampan.infer.text.marked import Kind, Marked, Text
from sampan.infer.writing.scripts import has_letters

XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"

_NAMING = {"anchor", "author", "char", "instr", "name", "type"}  # tell one mark from another
_MONOSPACED = re.compile(r"Consolas|Courier|Lucida Console|Menlo|Monaco|\bMono\b|\bCode\b")


class Dialect:
    """One application's way to store runs. This is Excel's, and the others add to it."""

    def nodes(self, paragraph: Element) -> list[Node]:
        """A paragraph's content. What is left out, such as a reading, no translation has."""
        nodes: list[Node] = []
        for element in paragraph:
            name = local_name(element)
            if name == "r" and (text := child(element, "{*}t")) is not None and text.text:
                nodes.append(Words(text.text, self.style(child(element, "{*}rPr"))))
            elif name == "t" and element.text:
                nodes.append(Words(element.text, Style()))
            elif name not in ("r", "t", "rPh"):
                nodes.append(self.mark(element))
        return nodes

    def mark(self, element: Element) -> Mark:
        """What a paragraph's child is, if it is no run."""
        return Mark(element, None)

    def style(self, properties: Element | None) -> Style:
        """The style of a run with these properties."""
        if properties is None:
            return Style()
        is_raised = properties.find("{*}vertAlign[@val!='baseline']") is not None
        role = Role.RAISED if is_raised else Role.PROSE
        is_emphatic = any(local_name(one) in ("b", "i", "u") for one in properties)
        return Style(appearance(properties), properties, role, is_emphatic)

    def add_words(self, parent: Element, namespace: str, words: Words) -> None:
        """Append the runs of some words."""
        text = add(add_run(parent, namespace, words.style), f"{namespace}t")
        text.text = words.text
        text.set(XML_SPACE, "preserve")

    def finish(self, paragraph: Element) -> None:
        """Make a paragraph that now holds a translation fit its language."""


class Paragraph:
    """A paragraph's text, which is None if it has no words, and the way to replace that."""

    def __init__(
        self, element: Element, dialect: Dialect, addresses: Mapping[str, str] = {}
    ) -> None:
        """`addresses` say where the relationships of its part lead."""
        self.element, self.dialect, self.addresses = element, dialect, addresses
        self._phrasing = Phrasing(dialect.nodes(element), partial(_described, addresses=addresses))
        self.untranslated = self._phrasing.untranslated
        self.marked = self._phrasing.marked
        self.text: Text | None = None if self.marked is None else text_of(self.marked)

    def put(self, translated: Marked) -> None:
        """Write a translation's runs in the place of the paragraph's, unless it is the same."""
        if translated == self.marked:
            return
        self._phrasing.put(translated)
        self._phrasing.root.element = self.element
        self._write_group(self._phrasing.root, self.element)
        self.dialect.finish(self.element)

    def blocks(
        self, part: str, put: "Callable[[Paragraph, Marked], None]" = put
    ) -> Iterator[Block]:
        """Its block, unless it has nothing to translate or count."""
        if self.marked is not None:
            markup = [
                _described(self._phrasing.node(span), self.addresses) if span.number else ""
                for span in self.marked.spans
            ]
            texts = [text_of(self.marked)]
            yield Block(
                part, texts, lambda found: put(self, found[0]), self.untranslated, markup=markup
            )
        elif self.untranslated:
            yield Block(part, untranslated=self.untranslated)

    def _write_group(self, group: Group, parent: Element) -> None:
        """Write a group's nodes in its own element, if it has one, and else in its parent's."""
        if group.element is not None:
            parent = group.element
            del parent[:]
        namespace = namespace_of(self.element)
        for node in (*group.before, *group.nodes, *group.after):
            if isinstance(node, Words):
                self.dialect.add_words(parent, namespace, node)
            elif isinstance(node, Group):
                if node.element is not None:
                    parent.append(node.element)
                self._write_group(node, parent)
            elif node.style is None:
                parent.append(node.element)
            else:
                add_run(parent, namespace, node.style).append(node.element)


def _described(node: Node, addresses: Mapping[str, str]) -> str:
    """What a node stands for, without the ids that Office changes when it saves a file."""
    if isinstance(node, Words):
        return node.text
    if isinstance(node, Mark):
        return _identity(node.element, addresses)
    elements = [] if node.element is None else [node.element]
    if node.style.properties is not None:
        elements += node.style.properties.iterfind("{*}hlinkClick")
    is_told_by_content = node.kind is not Kind.OPENING and not node.before
    parts = [_identity(element, addresses) for element in elements]
    parts += [
        _described(one, addresses) for one in (node.nodes if is_told_by_content else node.before)
    ]
    return "".join(parts) or repr(node.style.key)


def _identity(element: Element, addresses: Mapping[str, str]) -> str:
    name = local_name(element)
    if name == "instrText":  # a field's code, which may be cut anywhere
        return element.text or ""
    values = [value for key, value in element.items() if key.rpartition("}")[2] in _NAMING]
    return f"<{name} {addresses.get(relationship_id(element), '')} {values}>"


def appearance(elements: Iterable[Element]) -> tuple[Hashable, ...]:
    """Some elements as a value, which is equal for equal ones."""
    return tuple([(str(one.tag), tuple(sorted(one.items())), appearance(one)) for one in elements])


def add(parent: Element, tag: str) -> Element:
    """A new last child."""
    return etree.SubElement(parent, tag)


def add_run(parent: Element, namespace: str, style: Style) -> Element:
    """A new last child, which is a run that has only its properties so far."""
    run = add(parent, f"{namespace}r")
    if style.properties is not None:
        run.append(deepcopy(style.properties))
    return run


def first_child(parent: Element, name: str) -> Element:
    """A child in its parent's namespace, which is added before all others if it is not there."""
    tag = namespace_of(parent) + name
    if (found := child(parent, tag)) is None:
        parent.insert(0, found := parent.makeelement(tag))
    return found


@lru_cache
def role_of_font(font: str) -> Role:
    """What a font's name says about its text."""
    if font.startswith(("Symbol", "Webdings", "Wingdings")):
        return Role.SYMBOL
    return Role.MONOSPACED if _MONOSPACED.search(font) else Role.PROSE


def value_blocks(
    element: Element, attribute: str | None, part: str, is_bilingual: bool = False
) -> Iterator[Block]:
    """The block of an attribute, or else of an element's own text, if that has letters."""
    source = (element.get(attribute) if attribute else element.text) or ""

    def put(translations: Sequence[Marked]) -> None:
        text = str(translations[0])
        if is_bilingual and text != source:
            text = source + BESIDE.format(text)
        if attribute:
            element.set(attribute, text)
        else:
            element.text = text

    if has_letters(source):
        yield Block(part, [source], put)


def property_blocks(container: Container) -> Iterator[Block]:
    """The blocks of a file's title and subject, which a cover page or a header may show."""
    for name in related(container, "", "core-properties"):
        for element in container.xml(name).iter("{*}title", "{*}subject"):
            yield from value_blocks(element, None, "the properties")
