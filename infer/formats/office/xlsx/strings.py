"""The strings of cells and comments: plain or rich, and with Excel's escapes."""

import re
from collections.abc import Callable, Sequence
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

    __slots__ = ("_dialect", "_markup", "_runs", "index", "plain", "text")

    def __init__(
        self, element: Element, dialect: Dialect = _RICH_TEXT, index: int | None = None
    ) -> None:
        self.index = index  # among the shared strings, if it is one
        self.plain = plain_text(element)
        self.text: Text = self.plain
        self._dialect, self._runs = dialect, None
        self._markup: Sequence[str] = ()
        if any(local_name(child) == "r" for child in element):
            self._runs, self.text = deepcopy(element), ""  # unless they have words
            block = next(Paragraph(element, dialect).blocks(""), None)
            if block and block.texts:
                self.text, self._markup = block.texts[0], block.markup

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
