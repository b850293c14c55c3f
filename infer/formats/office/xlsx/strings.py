"""The strings of cells and comments: plain or rich, in the cell or shared among cells."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.nodes import Node, Words
from sampan.infer.formats.office.package import local_name, namespace_of
from sampan.infer.formats.office.runs import XML_SPACE, Dialect, Paragraph, add
from sampan.infer.formats.record import Place
from sampan.infer.text.marked import Marked, Text

MAX_CELL = 32_767  # in UTF-16 units

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NEEDS_ESCAPE = re.compile("\r|_(?=x[0-9A-Fa-f]{4}_)")
_NEEDS_ESCAPE_IN_ATTRIBUTE = re.compile(f"[\n\t]|{_NEEDS_ESCAPE.pattern}")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def unescaped(source: str) -> str:
    """Text without Excel's escapes, such as _x000D_. A control character becomes a space."""
    if "_x" not in source:
        return source
    units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), source)
    return _CONTROL.sub(" ", units.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def escaped(text: str, in_attribute: bool = False) -> str:
    """Text with Excel's escapes."""
    pattern = _NEEDS_ESCAPE_IN_ATTRIBUTE if in_attribute else _NEEDS_ESCAPE
    return pattern.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def plain_text(string: Element) -> str:
    """What a reader sees of a string, without its phonetic readings."""
    if len(string) == 1 and local_name(string[0]) == "t":  # the usual case, quickly
        return unescaped(string[0].text or "")
    texts = [text for path in ("{*}t", "{*}r/{*}t", "{*}v") for text in string.iterfind(path)]
    return unescaped("".join([text.text or "" for text in texts]))


class RichText(Dialect):
    """Excel's runs, with its escapes."""

    def nodes(self, paragraph: Element) -> list[Node]:
        return [
            node._replace(text=unescaped(node.text)) if isinstance(node, Words) else node
            for node in super().nodes(paragraph)
        ]

    def add_words(self, parent: Element, namespace: str, words: Words) -> None:
        super().add_words(parent, namespace, words._replace(text=escaped(words.text)))


_RICH_TEXT = RichText()


class String:
    """A string as it was read. Its translations can be written in any number of elements."""

    __slots__ = ("_dialect", "_markup", "_runs", "element", "plain", "text")

    def __init__(self, element: Element, dialect: Dialect = _RICH_TEXT) -> None:
        self.element, self.plain = element, plain_text(element)
        self.text: Text = self.plain
        self._dialect, self._runs = dialect, None
        self._markup: Sequence[str] = ()
        if any(local_name(child) == "r" for child in element):
            self._runs, self.text = deepcopy(element), ""  # unless they have words
            for block in Paragraph(deepcopy(element), dialect).blocks(""):
                (self.text,), self._markup = block.texts, block.markup

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to translate."""
        return not str(self.text).strip()

    def block(
        self,
        part: str,
        put: Callable[[Sequence[Marked]], None],
        places: Sequence[Place] = (),
        limit: int = MAX_CELL,
    ) -> Block:
        """Its block at one of the places that have it."""
        return Block(part, [self.text], put, places=places, limit=limit, markup=self._markup)

    def write(self, translated: Marked, element: Element) -> None:
        """Make a translation the content of an element."""
        if self._runs is None:
            write_plain(translated.text, element)
            return
        runs = deepcopy(self._runs)
        if self.text:
            Paragraph(runs, self._dialect).put(translated)
        element[:] = list(runs)


class CellStrings:
    """The strings of a workbook's cells.

    A shared string is translated where it is, so that its sheets need not change. A cell that needs
    another text than those that share its string gets an inline string.
    """

    def __init__(self, shared: list[Element]) -> None:
        self._shared = shared
        self._read: dict[Element, String] = {}  # by cells, and by shared strings
        self._settled: dict[String, Marked] = {}  # what some cell needs a string to be

    def of(self, cell: Element) -> String:
        """A cell's string as it was read."""
        if cell not in self._read:
            element = self._element(cell)
            self._read[cell] = self._read[element] = self._read.get(element) or String(element)
        return self._read[cell]

    def current_text(self, cell: Element) -> str:
        """A cell's text with any translation that was put."""
        return plain_text(self._element(cell))

    def keep(self, cells: Iterable[Element]) -> None:
        """Let these cells keep their text, whatever is put in others."""
        for string in map(self.of, cells):
            self._settled[string] = Marked.of(string.text)

    def put(self, cell: Element, translated: Marked) -> None:
        """Replace a cell's text."""
        string = self.of(cell)
        if string not in self._settled:
            self._settled[string] = translated
            if translated != Marked.of(string.text):
                is_bare = string.element is cell
                string.write(translated, new_inline(cell) if is_bare else string.element)
        elif translated != self._settled[string]:
            string.write(translated, new_inline(cell))

    def _element(self, cell: Element) -> Element:
        """The element that holds a cell's string. That is the cell, if its value is the text."""
        for child in cell:
            name = local_name(child)
            if name == "is":
                return child
            if name == "v" and child.text and cell.get("t") == "s":
                return self._shared[int(child.text)]
        return cell


def write_plain(text: str, string: Element) -> None:
    """Make a text the content of a string. Any phonetic readings go, as they fit only the old."""
    settings = list(string.iterchildren("{*}phoneticPr"))
    del string[:]
    element = add(string, f"{namespace_of(string)}t")
    element.text = escaped(text)
    if text != text.strip() or "\n" in text:
        element.set(XML_SPACE, "preserve")
    string.extend(settings)


def new_inline(cell: Element) -> Element:
    """An empty string in the place of a cell's value. Its type says that it is no formula."""
    cell.set("t", "inlineStr")
    inline = cell.makeelement(f"{namespace_of(cell)}is")
    cell[:] = [inline, *cell.iterchildren("{*}extLst")]
    return inline
