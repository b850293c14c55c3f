"""A sheet's notes, its threaded comments, and the messages of its validations."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from sampan.infer.formats.office.blocks import Block
from sampan.infer.formats.office.container import Element
from sampan.infer.formats.office.nodes import Mark, Node
from sampan.infer.formats.office.xlsx.sheet import Sheet
from sampan.infer.formats.office.xlsx.strings import MAX_CELL, RichText, String, escaped, unescaped
from sampan.infer.formats.office.xlsx.workbook import Workbook
from sampan.infer.formats.record import text_of
from sampan.infer.text.marked import Kind, Marked, Span

_MESSAGE_LIMITS = {"promptTitle": 32, "prompt": 255, "errorTitle": 32, "error": 255}


class _Note(RichText):
    """Rich text that may begin with a run for its author's name, which stays."""

    def __init__(self, authors: Collection[str]) -> None:
        self._signatures = {f"{author}:" for author in authors}

    def nodes(self, paragraph: Element) -> list[Node]:
        nodes = super().nodes(paragraph)
        run = paragraph.find("{*}r")
        if run is not None and (run.findtext("{*}t") or "").strip() in self._signatures:
            nodes[0] = Mark(run, None)
        return nodes


def comment_blocks(workbook: Workbook, sheet: Sheet) -> Iterator[Block]:
    """A block for each comment and each message of a sheet."""
    for notes in workbook.parts(sheet.part, "comments"):
        dialect = _Note([author.text or "" for author in notes.iter("{*}author")])
        for note in notes.iter("{*}comment"):
            for element in note.iterchildren("{*}text"):
                string = String(element, dialect)
                if not string.is_blank:
                    yield string.block(_location(sheet, note), partial(_put_note, string, element))
    for threads in workbook.parts(sheet.part, "threadedComment"):
        for comment in threads.iter("{*}threadedComment"):
            yield from _threaded_blocks(comment, _location(sheet, comment))
    yield from _message_blocks(sheet)


def _message_blocks(sheet: Sheet) -> Iterator[Block]:
    for rule in sheet.settings.iter("{*}dataValidation"):
        cells = rule.get("sqref") or rule.findtext("{*}sqref")
        location = f"the validation of {sheet.name}!{cells}"
        for attribute, limit in _MESSAGE_LIMITS.items():
            if (text := unescaped(rule.get(attribute, ""))).strip():
                yield Block(location, [text], partial(_put_message, rule, attribute), limit=limit)


def _location(sheet: Sheet, comment: Element) -> str:
    return f"a comment on {sheet.name}!{comment.get('ref')}"


def _put_note(string: String, element: Element, translations: Sequence[Marked]) -> None:
    if translations[0] != Marked.of(string.text):
        string.write(translations[0], element)


def _put_message(rule: Element, attribute: str, translations: Sequence[Marked]) -> None:
    if translations[0].text != unescaped(rule.get(attribute, "")):
        rule.set(attribute, escaped(translations[0].text, in_attribute=True))


def _threaded_blocks(comment: Element, location: str) -> Iterator[Block]:
    """Its block, in which each @mention is a literal. The file places those in UTF-16 units."""
    element = comment.find("{*}text")
    if element is None or not (element.text or "").strip():
        return
    units = unescaped(element.text or "").encode("utf-16-le")
    mentions = sorted(comment.iter("{*}mention"), key=lambda one: int(one.get("startIndex", 0)))
    parts, end = list[str | Span](), 0
    for number, mention in enumerate(mentions, 1):
        start = 2 * int(mention.get("startIndex", 0))
        parts.append(_decoded(units[end:start]))
        end = start + 2 * int(mention.get("length", 0))
        parts.append(Span(Kind.LITERAL, number, _decoded(units[start:end])))
    source = Marked.of(*parts, _decoded(units[end:]))

    def put(translations: Sequence[Marked]) -> None:
        if translations[0] == source:
            return
        text = ""
        for part in translations[0].parts():
            if isinstance(part, Span):
                mentions[part.number - 1].set("startIndex", str(len(text.encode("utf-16-le")) // 2))
            text += part.text if isinstance(part, Span) else part
        element.text = escaped(text)

    yield Block(location, [text_of(source)], put, limit=MAX_CELL)


def _decoded(units: bytes) -> str:
    return units.decode("utf-16-le", "replace")
