"""Word's documents: the body, and the headers, notes, comments and graphics that it refers to."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from sampan.infer.formats.office import drawing
from sampan.infer.formats.office.bilingual import put_after
from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import addresses, main_part, namespace_of, related
from sampan.infer.formats.office.proofing import proofing_of
from sampan.infer.formats.office.runs import Paragraph, property_blocks, value_blocks
from sampan.infer.formats.office.word_styles import Styles, attribute
from sampan.infer.formats.office.wordprocessing import Wordprocessing, holds_data
from sampan.infer.formats.record import FormatOptions, Untranslated, text_of
from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.writing.scripts import has_letters

# The parts that have paragraphs, by their relationships, and what the report calls them.
_STORIES = {
    "footnotes": "footnote",
    "endnotes": "endnote",
    "comments": "comment",
    "header": "a header",
    "footer": "a footer",
    "glossaryDocument": "a building block",
}
_NUMBERED = {"paragraph": "p", "footnote": "footnote", "endnote": "endnote", "comment": "comment"}
_OF_WORD = {"hyperlink": "tooltip", "tblCaption": "val", "tblDescription": "val"}
_VML = "{urn:schemas-microsoft-com:vml}"
_OF_VML = {f"{_VML}shape": "alt", f"{_VML}textpath": "string"}  # the latter is a watermark's text
_LIST_NUMBER = re.compile(r"(%\d)")
_EAST_ASIAN_NUMERALS = re.compile(r"(chinese|japanese|korean|taiwanese)(Counting|Legal|Digital).*")


def contents(container: Container, options: FormatOptions) -> Iterator[Block]:
    """The blocks of a document, with the body first."""
    return _Document(container, options).blocks()


class _Document:
    """An open document."""

    def __init__(self, container: Container, options: FormatOptions) -> None:
        self._container, self._is_bilingual = container, options.bilingual
        self._main = main_part(container, "document")
        body = container.xml(self._main)
        self._namespace = namespace_of(body)
        self._proofing = proofing_of(options.language)
        self._styles = Styles(body, self._root("styles"), self._root("numbering"))
        self._word = Wordprocessing(self._styles, self._proofing)
        self._drawing = drawing.Drawing(options)
        self._attributes = _OF_VML | {
            self._namespace + name: self._namespace + key for name, key in _OF_WORD.items()
        }

    def blocks(self) -> Iterator[Block]:
        stories = {self._main: "paragraph"} | {
            name: part
            for kind, part in _STORIES.items()
            for name in related(self._container, self._main, kind)
        }
        seen: set[str] = set()
        for name, part in stories.items():
            yield from self._story(name, part)
            yield from self._drawing.graphics(self._container, name, "a chart or SmartArt", seen)
        if not self._is_bilingual:  # which leaves the document in its source's language
            yield from self._list_labels()
            yield from property_blocks(self._container)
            yield Block("", put=self._set_default_language)

    def _root(self, kind: str) -> Element | None:
        return next(map(self._container.xml, related(self._container, self._main, kind)), None)

    def _story(self, name: str, part: str) -> Iterator[Block]:
        """The blocks of one member."""
        root, links = self._container.xml(name), addresses(self._container, name)
        paragraph_tag = f"{self._namespace}p"
        numbered_tag = self._namespace + _NUMBERED.get(part, "-")
        controls = filter(holds_data, root.iter(f"{self._namespace}sdt"))
        filled_in = {one for control in controls for one in control.iter(paragraph_tag)}
        put = partial(put_after, self._styles) if self._is_bilingual else Paragraph.put
        number, place = 0, part
        for element in root.iter(numbered_tag, paragraph_tag, *self._attributes, *drawing.TAGS):
            if element.tag == numbered_tag and not attribute(element, "type"):  # as separators have
                number += 1
                place = f"{part} {number}"
            if element.tag == paragraph_tag:
                paragraph = Paragraph(element, self._word, links)
                if paragraph.text and element in filled_in:
                    yield Block(place, untranslated={Untranslated.FIELD: 1})
                elif paragraph.text and self._styles.is_code(element):
                    yield Block(place, untranslated={Untranslated.CODE: 1})
                else:
                    yield from paragraph.blocks(place, put)
            elif key := self._attributes.get(str(element.tag)):
                yield from value_blocks(element, key, place, self._is_bilingual)
            elif element.tag != numbered_tag:
                yield from self._drawing.blocks(element, place, links)

    def _list_labels(self) -> Iterator[Block]:
        """The words in numbers such as "Chapter 1", which a list's level has as "Chapter %1"."""
        numbering = self._root("numbering")
        for label in () if numbering is None else numbering.iter("{*}lvlText"):
            pieces = _LIST_NUMBER.split(attribute(label))
            if len(pieces) > 1 and has_letters(attribute(label)):
                source = Marked.of(
                    *(
                        Span(Kind.LITERAL, at, piece[1:]) if at % 2 else piece
                        for at, piece in enumerate(pieces)
                    )
                )
                put = partial(self._put_list_label, label, source)
                yield Block("the numbering", [text_of(source)], put)

    def _put_list_label(self, label: Element, source: Marked, found: Sequence[Marked]) -> None:
        if found[0] == source:
            return
        label.set(f"{self._namespace}val", found[0].replaced(lambda span: f"%{span.text}").text)
        for numerals in label.iterfind("../{*}numFmt"):
            is_east_asian = _EAST_ASIAN_NUMERALS.fullmatch(attribute(numerals))
            if is_east_asian and not self._proofing.is_east_asian:
                numerals.set(f"{self._namespace}val", "decimal")

    def _set_default_language(self, _: Sequence[Marked]) -> None:
        """Name the target for new paragraphs too. Translated runs name it themselves."""
        styles = self._root("styles")
        if styles is not None and self._proofing.tag and self._container.has_changed():
            for properties in styles.iterfind("{*}docDefaults/{*}rPrDefault/{*}rPr"):
                self._word.set_language(properties)
