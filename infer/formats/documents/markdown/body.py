"""The body of a Markdown page, cut into pieces as its parser reads it."""

import re
from pathlib import Path
from typing import Any

import pyromark
from pyromark.event import BrokenLink

from sampan.infer.formats.documents.document import MAX_DEPTH, LimitError, Segment
from sampan.infer.formats.documents.html.elements import Elements
from sampan.infer.formats.documents.markdown.anchors import Anchors
from sampan.infer.formats.documents.markdown.blocks import Blocks, raw_of
from sampan.infer.formats.documents.markdown.code import is_code_paragraph
from sampan.infer.formats.documents.markdown.extensions import Extension, Kind
from sampan.infer.formats.documents.markdown.generators import generator_of
from sampan.infer.formats.documents.markdown.layouts import NEXT_LINE, paragraph_layout
from sampan.infer.formats.documents.markdown.sites import included_names, site_at
from sampan.infer.formats.documents.markdown.syntax import (
    CELL,
    EMPHASES,
    ESCAPING,
    HEADING,
    LINE_START,
    OPTIONS,
    PARAGRAPH,
    UNDERLINED_HEADING,
    as_meant,
    masked,
)
from sampan.infer.formats.documents.passages import Syntax
from sampan.infer.formats.documents.pieces import Piece, Role
from sampan.infer.formats.record import BESIDE, FormatOptions, Untranslated, count_lines

_LINK_NAMES = {"Link": "a", "Image": "img"}
_LITERALS = ("Code", "InlineMath", "DisplayMath")
# The targets of a shortcut link that another file defines, and of one that a missing file may.
_ELSEWHERE, _UNSURE = "\0elsewhere", "\0unsure"
_MAY_BE_LABEL = re.compile(r"(?![!^]|TOC\Z).*[^\W\d]{2}.*", re.DOTALL)
_ROLES = {"FootnoteReference": Role.ATTACHED, "HardBreak": Role.LINE_BREAK}

# It begins an item of a list that only some generators see, and which must stay on its line.
_ITEM_LABEL = re.compile(
    rb"[ \t>]*+(?:[-*+]|(?:[a-z#]|[ivx]{2,4}|\d\d?)[.)]|[A-Z]\)|[A-Z]\. ) ++(?=\S)"
)
_OPENING_HASHES = re.compile(rb"#{1,6}(?!\S)")
_AT_END = re.compile(rb"[ \t]*+(?:[\r\n|]|\Z)")  # of a line or a cell
_ATTRIBUTES = re.compile(r"\{:?\s*(?:[.#]|[\w-]+=)")
_SHORTCODE = re.compile(
    r"""(?<![\\\w:])
        ( \[\[[^][\\]++\]\]                    # a wiki's link
        | \[(?:\d++|TOC)\]
        | \+\+\w[^\n]{0,60}?(?<=\S)\+\+         # keys to press
        | :[a-z+][a-z0-9_+-]*+:(?![\w/]) )     # an emoji
    """,
    re.ASCII | re.VERBOSE,
)


class Body:
    """Turns the parser's events into each block's pieces. Positions are in bytes."""

    def __init__(self, source: str, head: str, options: FormatOptions) -> None:
        self._path = path = Path(options.name).absolute()
        generator = generator_of(path, head + source)
        self._included = included_names(source) | generator.appended
        is_in_site = generator.root or self._included
        self._site = site_at(generator.root or path.parent) if is_in_site else None
        shown, extensions = masked(source, generator.is_mdx)
        if not generator.is_mdx and any(found.kind is Kind.MODULE for found in extensions):
            generator = generator._replace(is_mdx=True)
            shown, extensions = masked(source, is_mdx=True)
        shown = as_meant(shown)
        self._shown, self._extensions = shown.encode(), extensions[::-1]  # the next is the last
        self._blocks = Blocks(source, Anchors(generator, source, self._site), options)
        self.segments = self._blocks.segments
        self._is_bilingual, self._line_end = options.bilingual, "\r\n" if "\r\n" in source else "\n"
        self._source, self._head = source.encode(errors="surrogatepass"), head
        self._position = self._text_end = 0  # up to there is text that is not yet a piece
        self._pieces: list[Piece] = []  # of the present passage
        self._open: list[tuple[str, Any, int]] = []  # each element's name, details and start
        self._verbatim = 0  # how many code blocks and HTML blocks are open
        self._literal_end = 0  # of the latest link that was taken whole
        self._images = 0  # how many are open
        self._html = Elements(in_markdown=True)
        self._html_depth = self._html.depth  # at the start of the passage
        self._html_lines: list[tuple[int, int]] = []
        for event, place in pyromark.events_with_range(
            shown, options=OPTIONS, broken_link_callback=self._defined_elsewhere
        ):
            if place["end"] >= self._literal_end:
                self._read(*_named(event), place["start"], place["end"])
        self.segments.append(Segment(self._take(len(self._source))))

    def _defined_elsewhere(self, link: BrokenLink) -> tuple[str, str] | None:
        """Take brackets for a link if another file may define it, or a generator reads them."""
        start, end = link["span"]["start"], link["span"]["end"]
        label, is_shortcut = link["reference"], link["link_type"] == "Shortcut"
        if is_shortcut and (self._source[start] == ord("^") or self._source.startswith(b"{", end)):
            return "", ""  # Pandoc's ^[note] and [span]{.class}
        is_index = self._source[start - 1 : start].isalnum() or label.isdigit()
        if is_index or self._source.startswith((b"(", b"["), end):  # a[i][j], [1][2] or [a][b](c)
            return None
        if not is_shortcut:
            return "", ""
        if not (self._site and _MAY_BE_LABEL.fullmatch(label)):
            return None
        is_defined = self._site.defines(label, self._path.name, self._included)
        return {True: (_ELSEWHERE, ""), None: (_UNSURE, ""), False: None}[is_defined]

    def _read(self, name: str, details: Any, start: int, end: int) -> None:
        if name == "Text" and not self._verbatim:
            if not self._text_end:  # the backslash of an escape is left out of the event
                is_escaped = self._source.endswith(b"\\", 0, start)
                self._skip_to(start - 1 if is_escaped else start)
            self._text_end = end
            return
        if self._text_end:
            self._add_text()
        if name == "Start":
            self._start(*_named(details), start, end)
        elif name == "End":
            self._end(*self._open.pop(), end)
        elif name == "Html":
            self._html_lines.append((start, end))
        elif name == "InlineHtml":
            self._skip_to(start)
            self._add_tags(end, block_role=Role.STOP)
        elif name in _LITERALS:
            self._skip_to(start)
            self._add(Role.LITERAL, end, text=details)
        elif name == "SoftBreak":
            self._skip_to(start)
            if label := _ITEM_LABEL.match(self._source, end):
                self._pieces.append(Piece(Role.STOP, self._take(label.end())))
            else:
                self._pieces.append(Piece(Role.SPACE, self._take(end), "\n"))
        elif name in _ROLES:
            self._skip_to(start)
            self._add(_ROLES[name], end)

    def _start(self, name: str, details: Any, start: int, end: int) -> None:
        if name in EMPHASES:
            self._skip_to(start)
            is_double = name == "Strong" or self._source.startswith(b"~~", start)
            details = self._shown[start : start + (2 if is_double else 1)]
            self._add_emphasis(Role.OPENING, name, start + len(details))
        elif name in _LINK_NAMES:
            self._skip_to(start)
            is_unsure = details["dest_url"] == _UNSURE
            if is_unsure:
                self.segments.append(Segment("", untranslated={Untranslated.LINK: 1}))
            if is_unsure or details["link_type"] in ("Autolink", "Email"):
                self._add(Role.LITERAL, end, text=self._decoded(start, end).strip("<>"))
                name, self._literal_end = "Literal", end
            else:
                start = self._source.index(b"[", start) + 1
                self._add(Role.OPENING, start, name=_LINK_NAMES[name])
                if name == "Image":
                    self._images += 1
        else:
            self._end_passage(PARAGRAPH)
            if name in ("CodeBlock", "HtmlBlock"):
                self._verbatim += 1
            elif name == "Heading" and self._add_block_extension(start):
                name = "Title"
        self._open.append((name, details, start))
        if len(self._open) > MAX_DEPTH:
            before = self._head + self._decoded(0, start)
            raise LimitError(f"elements nest more than {MAX_DEPTH:,} deep.", before)

    def _end(self, name: str, details: Any, start: int, end: int) -> None:
        if name in ("CodeBlock", "HtmlBlock"):
            self._verbatim -= 1
        if name in EMPHASES:
            self._skip_to(self._shown.index(details, self._position))
            self._add_emphasis(Role.CLOSING, name, self._position + len(details))
        elif name in _LINK_NAMES:
            if name == "Image":
                self._images -= 1
            link_type = "Shortcut" if details["dest_url"] == _ELSEWHERE else details["link_type"]
            self._end_link(_LINK_NAMES[name], link_type, start, end)
        elif name == "CodeBlock":
            self._count_code(self._decoded(start, end), details)
        elif name == "HtmlBlock":
            self._end_html_block()
        elif name == "Heading":
            self._end_heading(start, end)
        elif name == "Paragraph" and is_code_paragraph(self._decoded(start, end)):
            self._pieces = [Piece(Role.BLOCK, raw_of(self._pieces), untranslated=Untranslated.CODE)]
            self._end_passage(PARAGRAPH)
        elif name == "Title":
            self._blocks.add_directive(self._take_pieces())
        elif name == "TableCell":
            follows_bar = self._source.endswith(b"|", 0, start)
            self._end_passage(CELL if follows_bar else PARAGRAPH, NEXT_LINE)
        elif name != "Literal":
            self._end_passage(PARAGRAPH, BESIDE if name == "DefinitionListTitle" else "")

    def _add(self, role: Role, end: int, **details: Any) -> None:
        """Add markup. Within an element such as <code>, it is a part of that literal."""
        if self._html.untranslated and role is not Role.LINE_BREAK:
            role = Role.LITERAL
        self._pieces.append(Piece(role, self._take(end), **details))

    def _add_emphasis(self, role: Role, name: str, end: int) -> None:
        """Add a mark of emphasis. An image's description is plain text, and shows none."""
        self._add(Role.SOURCE_ONLY if self._images else role, end, name=name)

    def _end_link(self, name: str, link_type: str, text_start: int, end: int) -> None:
        """Close a link. One that its own text names, as in [Home], is given that as its label."""
        self._skip_to(self._shown.index(b"]", self._position))
        label = self._decoded(text_start, self._position)
        is_collapsed = link_type.startswith("Collapsed")
        if is_collapsed and self._source.startswith(b"[]", end):
            end += 2
        is_named = (is_collapsed or link_type == "Shortcut") and not re.fullmatch("`[^`]*`", label)
        rewritten = f"][{LINE_START.sub(' ', label)}]" if is_named else ""
        self._add(Role.CLOSING, end, name=name, rewritten=rewritten)

    def _count_code(self, block: str, kind: Any) -> None:
        code = block if kind == "Indented" else block.partition("\n")[2]
        if lines := count_lines(code):
            self.segments.append(Segment("", untranslated={Untranslated.CODE: lines}))

    def _add_text(self) -> None:
        end, self._text_end = self._text_end, 0
        while self._extensions and self._extensions[-1].start < end:
            extension = self._extensions.pop()
            if extension.start >= self._position:  # or else it lay in other markup
                self._add_words(extension.start)
                self._add_extension(extension)
        self._add_words(end)

    def _add_words(self, end: int) -> None:
        for index, part in enumerate(_SHORTCODE.split(self._take(end))):
            if index % 2:
                self._pieces.append(Piece(Role.LITERAL, part, part))
            elif part:
                self._pieces += self._html.text(part, ESCAPING)

    def _add_block_extension(self, heading_start: int) -> bool:
        """Add the extension whose mask the parser took for this heading, if there is one."""
        while self._extensions and self._extensions[-1].end <= heading_start:
            self._extensions.pop()
        if not self._extensions or self._shown[heading_start] != ord("#"):
            return False
        if self._extensions[-1].start > heading_start:
            return False
        extension = self._extensions.pop()
        self._skip_to(extension.start)
        self._add_extension(extension, Role.BLOCK)
        self._html_depth = self._html.depth
        return True

    def _add_extension(self, extension: Extension, block_role: Role = Role.STOP) -> None:
        kind, end = extension.kind, extension.end
        counted_as = Untranslated.COMMENT if kind is Kind.COMMENT else Untranslated.CODE
        if kind is Kind.TITLE_END and self._open[-1][0] == "Title":
            self._pieces.append(Piece(Role.BLOCK, self._take(end)))
        elif extension.is_block or kind is Kind.TITLE_END:
            raw = self._take(end)
            pieces = self._read_html(raw, raw) if kind is Kind.TAGS else [Piece(block_role, raw)]
            self._pieces += [
                piece._replace(role=block_role, untranslated=counted_as) for piece in pieces
            ]
        elif kind is Kind.TAGS:
            is_within_markup = self._open[-1][0] in (*EMPHASES, *_LINK_NAMES, "Heading")
            self._add_tags(end, Role.STOP if is_within_markup else Role.BLOCK)
        elif kind is Kind.BRACES:
            self._add_braces(self._take(end))
        elif kind is Kind.NOTE_MARK:
            self._add(Role.ATTACHED, end)
        elif kind is Kind.COMMENT:
            self._pieces.append(Piece(Role.ASIDE, self._take(end), untranslated=counted_as))
        elif kind is Kind.TEMPLATE:
            self._add(Role.TEMPLATE, end, text=self._decoded(extension.start, end))
        else:
            text = self._decoded(extension.start, end)
            self._add(Role.LITERAL, end, text=text, untranslated=counted_as)

    def _add_braces(self, raw: str) -> None:
        """Attributes are a part of the markup that they follow, or stay at their line's end."""
        last = self._pieces[-1] if self._pieces else None
        if last and last.role in (Role.CLOSING, Role.LITERAL) and not last.raw.endswith("}"):
            rewritten = last.rewritten and last.rewritten + raw
            self._pieces[-1] = last._replace(raw=last.raw + raw, rewritten=rewritten)
        elif _ATTRIBUTES.match(raw) and _AT_END.match(self._source, self._position):
            self._pieces.append(Piece(Role.STOP, raw))
        elif _ATTRIBUTES.match(raw) and last and last.role is Role.TEXT:  # as in x^2^{.a}
            self._pieces.append(Piece(Role.ATTACHED, raw))
        else:
            self._pieces.append(Piece(Role.LITERAL, raw, raw))

    def _add_tags(self, end: int, block_role: Role) -> None:
        raw = self._take(end)
        for piece in self._read_html(raw, LINE_START.sub(_as_spaces, raw)):
            is_block = piece.role is Role.BLOCK
            self._pieces.append(piece._replace(role=block_role) if is_block else piece)

    def _end_heading(self, start: int, end: int) -> None:
        is_underlined = not _OPENING_HASHES.match(self._shown, start)
        if not is_underlined:
            self._skip_to(start + len(self._source[start:end].rstrip(b"\r\n")))
        syntax = UNDERLINED_HEADING if is_underlined else HEADING
        self._blocks.add_heading(self._take_pieces(), syntax)

    def _end_passage(self, syntax: Syntax, layout: str = "") -> None:
        """In both languages, the `layout` is that of its translation, unless it is a paragraph."""
        if pieces := self._take_pieces():
            if self._is_bilingual and not layout:
                layout = self._paragraph_layout(raw_of(pieces))
            self._blocks.add_passage(pieces, syntax, layout)

    def _take_pieces(self) -> list[Piece]:
        """End the present passage."""
        pieces, self._pieces = self._pieces, []
        if pieces:
            self._html.close_to(self._html_depth)  # a stray <code> ends with its paragraph
        return pieces

    def _paragraph_layout(self, paragraph: str) -> str:
        start = self._position - len(paragraph.encode(errors="surrogatepass"))
        marks = self._decoded(self._source.rfind(b"\n", 0, start) + 1, start)
        is_tight = bool(self._open) and self._open[-1][0] == "Item"
        return paragraph_layout(marks, is_tight, self._line_end)

    def _end_html_block(self) -> None:
        self._skip_to(self._html_lines[0][0])
        position, shown = self._position, []
        for start, end in self._html_lines:  # with spaces for the marks of quotes and lists
            shown += [b" " * (start - position), self._source[start:end]]
            position = end
        page = b"".join(shown).decode(errors="surrogatepass")
        self._blocks.add_html(self._read_html(self._take(position), page))
        self._html_lines, self._html_depth = [], self._html.depth

    def _read_html(self, raw: str, shown: str) -> list[Piece]:
        """The pieces of `raw`, as they are found in `shown`, which has the same length."""
        try:
            pieces = self._html.read(shown)
        except LimitError as error:
            before = self._head + self._decoded(0, self._position)
            raise LimitError(str(error), before) from None
        position = 0
        for index, piece in enumerate(pieces):
            pieces[index] = piece._replace(raw=raw[position : position + len(piece.raw)])
            position += len(piece.raw)
        return pieces

    def _skip_to(self, position: int) -> None:
        """Pass over what has no event, such as the marks of blocks, and definitions."""
        if position > self._position:
            if self._pieces:
                self._pieces.append(Piece(Role.SPACE, self._take(position)))
            else:
                self.segments.append(Segment(self._take(position)))

    def _take(self, end: int) -> str:
        start, self._position = self._position, max(end, self._position)
        return self._decoded(start, end)

    def _decoded(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="surrogatepass")


def _as_spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))
