"""Word's documents: the body, and the headers, notes, comments and graphics that it refers to."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from sampan.infer.formats.office import drawing
from sampan.infer.formats.office.bilingual import put_after
from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Container, Element
from sampan.infer.formats.office.package import local_name, main_part, namespace_of, related
from sampan.infer.formats.office.proofing import proofing_of
from sampan.infer.formats.office.runs import Paragraph, property_blocks, value_blocks
from sampan.infer.formats.office.word_styles import Styles, attribute
from sampan.infer.formats.office.wordprocessing import Wordprocessing, holds_data
from sampan.infer.formats.record import FormatOptions, Untranslated, text_of
from sampan.infer.text.marked import Kind, Marked, Span

# The parts that have paragraphs, by their relationships, and what the report calls them.
_STORIES = {
    "footnotes": "footnote",
    "endnotes": "endnote",
    "comments": "comment",
    "header": "a header",
    "footer": "a footer",
    "glossaryDocument": "a building block",
}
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
        self._namespace = namespace_of(container.xml(self._main))
        self._proofing = proofing_of(options.language)
        self._styles = Styles(self._namespace, self._root("styles"), self._root("numbering"))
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
            yield from self._story(self._container.xml(name), part)
            yield from self._drawing.graphics(self._container, name, "a chart or SmartArt", seen)
        if not self._is_bilingual:  # which leaves the document in its source's language
            yield from self._list_labels()
            yield from property_blocks(self._container)
            yield Block("", put=self._set_default_language)

    def _root(self, kind: str) -> Element | None:
        return next(map(self._container.xml, related(self._container, self._main, kind)), None)

    def _story(self, root: Element, name: str) -> Iterator[Block]:
        """The blocks of one part. The body numbers its paragraphs, and notes are numbered too."""
        paragraph_tag = f"{self._namespace}p"
        controls = filter(holds_data, root.iter(f"{self._namespace}sdt"))
        filled_in = {one for control in controls for one in control.iter(paragraph_tag)}
        put = partial(put_after, self._styles) if self._is_bilingual else Paragraph.put
        number, part = 0, name
        for element in root.iter(paragraph_tag, *self._attributes, *drawing.TAGS, _numbered(name)):
            if local_name(element) == name or (
                name == "paragraph" and element.tag == paragraph_tag
            ):
                number += not attribute(element, "type")  # as the line above footnotes has
                part = f"{name} {number}"
            if element.tag == paragraph_tag:
                reason = Untranslated.FIELD if element in filled_in else None
                reason = Untranslated.CODE if self._styles.is_code(element) else reason
                paragraph = Paragraph(element, self._word)
                if not reason:
                    yield from paragraph.blocks(part, put)
                elif paragraph.text or paragraph.untranslated:
                    yield Block(part, untranslated={reason: 1})
            elif key := self._attributes.get(str(element.tag)):
                yield from value_blocks(element, key, part, self._is_bilingual)
            elif local_name(element) != name:
                yield from self._drawing.blocks(element, part)

    def _list_labels(self) -> Iterator[Block]:
        """The words in numbers such as "Chapter 1", which a list's level has as "Chapter %1"."""
        numbering = self._root("numbering")
        for label in () if numbering is None else numbering.iter("{*}lvlText"):
            pieces = _LIST_NUMBER.split(attribute(label))
            if len(pieces) > 1 and any(map(str.isalpha, attribute(label))):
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


def _numbered(name: str) -> str:
    return f"{{*}}{name.replace(' ', '')}"
