"""Markdown: CommonMark, with GitHub's tables, task lists, alerts, footnotes and maths."""

import re
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from typing import Any

from sampan.infer.formats.documents.document import MAX_DEPTH, LimitError, Segment, read_document
from sampan.infer.formats.documents.front_matter import front_matter
from sampan.infer.formats.documents.html import Elements
from sampan.infer.formats.documents.html_syntax import HTML
from sampan.infer.formats.documents.markdown_syntax import (
    CELL,
    ESCAPING,
    HEADING,
    LINE_START,
    PARAGRAPH,
    PARSER,
    UNDERLINED_HEADING,
    masked,
)
from sampan.infer.formats.documents.passages import Syntax, segments_of
from sampan.infer.formats.documents.pieces import TEMPLATE, Piece, Role, text_pieces
from sampan.infer.formats.record import FormatOptions, Record, Untranslated, count_lines

_EMPHASES = ("Emphasis", "Strong", "Strikethrough")
_LINK_NAMES = {"Link": "a", "Image": "img"}
_LITERALS = ("Code", "InlineMath", "DisplayMath")
_ROLES = {"FootnoteReference": Role.ATTACHED, "HardBreak": Role.LINE_BREAK}

# What site generators add to Markdown: lines of their own, and words.
_DIRECTIVE = re.compile(
    rf"""(?: ::: | !!!\ ?[a-z] | \?\?\?\+?\ [a-z] | \[![\w-]+\] ).*   # a note
      | (?: ===\ " | --8<-- ).*                                     # a tab, or an included file
      | \{{[:.\#].*\}}                                               # attributes
      | {TEMPLATE.pattern}""",
    re.VERBOSE,
)
_SHORTCODE = re.compile(
    r"""(?<![\\\w:])
        ( \[\[[^][\\]++\]\]                    # a wiki's link
        | \[(?:\d++|TOC)\]
        | :[a-z+][a-z0-9_+-]*+:(?![\w/]) )     # an emoji
    """,
    re.ASCII | re.VERBOSE,
)
# GitHub finds tables that the parser does not, such as one without outer bars right below text.
_TABLE_LINE = re.compile(r"^[ \t>]*+(?:\||[-: \t]++\|[-:| \t]*+\r?$)", re.MULTILINE)
_TABLE_MARKUP = re.compile(r"(^[-: ]*+\|[-:| ]*+$|(?<!\\)\|)")


def read_markdown(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for the front matter, and for each paragraph, heading and cell."""
    return read_document(file, options, parse_markdown, signs="\n\r|*_~`$[<>&\\")


def parse_markdown(source: str) -> list[Segment]:
    """The segments of a Markdown document."""
    head = front_matter(source)
    return [head, *_Body(source[len(head.raw) :], head.raw).segments]


class _Body:
    """Turns the parser's events into segments. Positions are in bytes, as the parser's are."""

    def __init__(self, source: str, head: str) -> None:
        self.segments: list[Segment] = []
        self._source, self._head = source.encode(errors="surrogatepass"), head
        self._position = self._text_end = 0  # up to there is text that is not yet a piece
        self._pieces: list[Piece] = []  # of the present passage
        self._open: list[tuple[str, Any, int]] = []  # each element's name, details and start
        self._verbatim = 0  # how many code blocks, HTML blocks and autolinks are open
        self._images = 0  # how many are open
        self._html = Elements(in_markdown=True)
        self._html_depth = self._html.depth  # at the start of the passage
        self._html_lines: list[tuple[int, int]] = []
        for event, place in PARSER.events_with_range(masked(source)):
            self._read(*_named(event), place["start"], place["end"])
        self.segments.append(Segment(self._take(len(self._source))))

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
            raw = self._take(end)
            for piece in self._read_html(raw, LINE_START.sub(_as_spaces, raw)):
                is_block = piece.role is Role.BLOCK
                self._pieces.append(piece._replace(role=Role.STOP) if is_block else piece)
        elif name in _LITERALS:
            self._skip_to(start)
            self._add(Role.LITERAL, end, text=details)
        elif name == "SoftBreak":
            self._skip_to(start)
            self._pieces.append(Piece(Role.SPACE, self._take(end), "\n"))
        elif name in _ROLES:
            self._skip_to(start)
            self._add(_ROLES[name], end)

    def _start(self, name: str, details: Any, start: int, end: int) -> None:
        if name in _EMPHASES:
            self._skip_to(start)
            is_double = name == "Strong" or self._source.startswith(b"~~", start)
            details = self._source[start : start + (2 if is_double else 1)]
            self._add_emphasis(Role.OPENING, name, start + len(details))
        elif name in _LINK_NAMES:
            self._skip_to(start)
            if details["link_type"] in ("Autolink", "Email"):
                self._add(Role.LITERAL, end, text=details["dest_url"])
                name, self._verbatim = "Autolink", self._verbatim + 1
            else:
                start = self._source.index(b"[", start) + 1
                self._add(Role.OPENING, start, name=_LINK_NAMES[name])
                if name == "Image":
                    self._images += 1
        else:
            self._end_passage(PARAGRAPH)
            if name in ("CodeBlock", "HtmlBlock"):
                self._verbatim += 1
        self._open.append((name, details, start))
        if len(self._open) > MAX_DEPTH:
            before = self._head + self._source[:start].decode(errors="replace")
            raise LimitError(f"elements nest more than {MAX_DEPTH:,} deep.", before)

    def _end(self, name: str, details: Any, start: int, end: int) -> None:
        if name in ("Autolink", "CodeBlock", "HtmlBlock"):
            self._verbatim -= 1
        if name in _EMPHASES:
            self._skip_to(self._source.index(details, self._position))
            self._add_emphasis(Role.CLOSING, name, self._position + len(details))
        elif name in _LINK_NAMES:
            if name == "Image":
                self._images -= 1
            self._end_link(_LINK_NAMES[name], details["link_type"], start, end)
        elif name == "CodeBlock":
            self._count_code(self._source[start:end].decode(errors="replace"), details)
        elif name == "HtmlBlock":
            self._end_html_block()
        elif name == "Heading":
            is_underlined = b"\n" in self._source[start : end - 1]
            self._end_passage(UNDERLINED_HEADING if is_underlined else HEADING)
        elif name != "Autolink":
            follows_bar = name == "TableCell" and self._source.endswith(b"|", 0, start)
            self._end_passage(CELL if follows_bar else PARAGRAPH)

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
        self._skip_to(self._source.index(b"]", self._position))
        label = self._source[text_start : self._position].decode(errors="surrogatepass")
        if link_type == "Collapsed" and self._source.startswith(b"[]", end):
            end += 2
        is_named = link_type in ("Collapsed", "Shortcut") and not re.fullmatch("`[^`]*`", label)
        rewritten = f"][{LINE_START.sub(' ', label)}]" if is_named else ""
        self._add(Role.CLOSING, end, name=name, rewritten=rewritten)

    def _count_code(self, block: str, kind: Any) -> None:
        code = block if kind == "Indented" else block.partition("\n")[2]
        if lines := count_lines(code):
            self.segments.append(Segment("", untranslated={Untranslated.CODE: lines}))

    def _add_text(self) -> None:
        starts_line = not self._pieces or any(
            piece.role in (Role.SPACE, Role.LINE_BREAK) and "\n" in piece.raw
            for piece in self._pieces[-2:]
        )
        ends_line = self._source[self._text_end : self._text_end + 1] in b"\r\n "
        raw, self._text_end = self._take(self._text_end), 0
        if starts_line and ends_line and _DIRECTIVE.fullmatch(raw):
            self._pieces.append(Piece(Role.STOP, raw, untranslated=Untranslated.CODE))
            return
        for index, part in enumerate([raw] if TEMPLATE.search(raw) else _SHORTCODE.split(raw)):
            if index % 2:
                self._pieces.append(Piece(Role.LITERAL, part, part))
            elif part:
                self._pieces += self._html.text(part, ESCAPING)

    def _end_passage(self, syntax: Syntax) -> None:
        if self._pieces:
            if _TABLE_LINE.search("".join([piece.raw for piece in self._pieces])):
                self._pieces = list(_as_rows(self._pieces))
            self.segments += segments_of(self._pieces, syntax)
            self._pieces = []
            self._html.close_to(self._html_depth)  # a stray <code> ends with its paragraph

    def _end_html_block(self) -> None:
        self._skip_to(self._html_lines[0][0])
        position, shown = self._position, []
        for start, end in self._html_lines:  # with spaces for the marks of quotes and lists
            shown += [b" " * (start - position), self._source[start:end]]
            position = end
        page = b"".join(shown).decode(errors="surrogatepass")
        pieces = self._read_html(self._take(position), page)
        # Its first tag makes it a block of HTML, and must stay first on its line, or alone there.
        first = next(place for place, piece in enumerate(pieces) if piece.role is not Role.SPACE)
        pieces[first] = pieces[first]._replace(role=Role.BLOCK)
        self.segments += segments_of(pieces, HTML)
        self._html_lines, self._html_depth = [], self._html.depth

    def _read_html(self, raw: str, shown: str) -> list[Piece]:
        """The pieces of `raw`, as they are found in `shown`, which has the same length."""
        try:
            pieces = self._html.read(shown)
        except LimitError as error:
            before = self._head + self._source[: self._position].decode(errors="replace")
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
        return self._source[start:end].decode(errors="surrogatepass")


def _as_rows(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """The pieces of a paragraph that may be shown as a table. Its bars and line ends stay."""
    for piece in pieces:
        if piece.role is Role.SPACE and "\n" in piece.raw:
            yield Piece(Role.STOP, piece.raw)
        elif piece.role is Role.TEXT:
            for index, part in enumerate(_TABLE_MARKUP.split(piece.raw)):
                if index % 2:
                    yield Piece(Role.STOP, part)
                else:
                    yield from text_pieces(part, ESCAPING)
        else:
            yield piece


def _as_spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))
