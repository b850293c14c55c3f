"""Markdown: CommonMark, with GitHub's tables, task lists, alerts, footnotes and maths."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from io import BufferedIOBase
from typing import Any

import pyromark
import regex
from pyromark import Options

from sampan.infer.formats.documents.document import MAX_DEPTH, LimitError, Segment, read_document
from sampan.infer.formats.documents.front_matter import front_matter
from sampan.infer.formats.documents.html import HTML, Elements
from sampan.infer.formats.documents.passages import (
    TEMPLATE,
    Kind,
    Piece,
    Syntax,
    interleave,
    mask_template,
    segments_of,
    text_pieces,
)
from sampan.infer.formats.record import FormatOptions, Record

_PARSER = pyromark.Markdown(
    options=Options.ENABLE_TABLES
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_GFM
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_MATH
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_DEFINITION_LIST
)
_EMPHASES = ("Emphasis", "Strong", "Strikethrough")
_ELEMENTS = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~": "del", "~~": "del"}
_KINDS = {
    "Code": Kind.WORD,
    "InlineMath": Kind.WORD,
    "DisplayMath": Kind.WORD,
    "FootnoteReference": Kind.CLOSING,
    "HardBreak": Kind.LINE_BREAK,
    "SoftBreak": Kind.SPACE,
}

# What site generators add to Markdown: lines of their own, and words.
_DIRECTIVE = re.compile(
    r"(?::::|!!! ?[a-z]|\?\?\?\+? [a-z]|=== \"|--8<--|\[![\w-]+\]).*|\{[:.#].*\}|"
    + TEMPLATE.pattern
)
_SHORTCODE = re.compile(
    r"(?<![\\\w:])(\[\[[^][\\]++\]\]|\[(?:\d++|TOC)\]|:[a-z+][a-z0-9_+-]*+:(?![\w/]))", re.ASCII
)
# The parser would read 从$5到$6 as maths, and a line that starts with :::tip as a definition.
_NO_MARKUP = re.compile(r"\$(?=\d[^$\n]*+\$\d)|:(?<![^\s>]:)(?=[^\s-])")
_ALIGNMENT = re.compile(r":(?<![^\s>]:)(?=-++:?[ \t]*+\|)")  # so too :--|--, below no header
_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])|&#?\w{1,32};")
_SPECIAL = re.compile(r"[\\`*\[\]|~<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\{(?=[{%:.#])")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=:-]))")
_HTML_BLOCK_START = re.compile(r"(?i)<[!?]|<(?:script|style|textarea)\b")
# GitHub finds tables that the parser does not, such as one without outer bars right below text.
_TABLE_LINE = re.compile(r"^[ \t>]*+(?:\||[-: \t]++\|[-:| \t]*+\r?$)", re.MULTILINE)
_TABLE_MARKUP = re.compile(r"(^[-: ]*+\|[-:| ]*+$|(?<!\\)\|)")
_LINE_START = re.compile(r"[\r\n][ \t>]*+")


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
        self._verbatim = self._images = 0  # how many are open of code blocks or autolinks; images
        self._html = Elements(in_markdown=True)
        self._html_depth = self._html.depth  # at the start of the passage
        self._html_lines: list[tuple[int, int]] = []
        for event, place in _PARSER.events_with_range(_masked(source)):
            self._read(*_named(event), place["start"], place["end"])
        self.segments.append(Segment(self._take(len(self._source))))

    def _read(self, name: str, details: Any, start: int, end: int) -> None:
        if name == "Text" and not self._verbatim:
            if not self._text_end:  # the backslash of an escape is left out of the event
                self._skip_to(start - (self._source[start - 1 : start] == b"\\"))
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
            pieces = self._read_html(raw, _LINE_START.sub(lambda own: " " * len(own[0]), raw))
            self._pieces += [
                own._replace(kind=Kind.STOP) if own.kind is Kind.BLOCK else own for own in pieces
            ]
        elif kind := _KINDS.get(name):
            self._skip_to(start)
            self._pieces.append(Piece(kind, self._take(end), "\n" * (kind is Kind.SPACE)))

    def _start(self, name: str, details: Any, start: int, end: int) -> None:
        if name in _EMPHASES:
            self._skip_to(start)
            is_double = name == "Strong" or self._source.startswith(b"~~", start)
            details = self._source[start : start + 1 + is_double]
            self._add_delimiter(Kind.OPENING, start + len(details))
        elif name in ("Link", "Image"):
            self._skip_to(start)
            if details["link_type"] in ("Autolink", "Email"):
                self._pieces.append(Piece(Kind.WORD, self._take(end)))
                name, self._verbatim = "Autolink", self._verbatim + 1
            else:
                self._pieces.append(Piece(Kind.OPENING, self._take(start + 1 + (name == "Image"))))
                self._images += name == "Image"
        else:
            self._end_passage()
            self._verbatim += name in ("CodeBlock", "HtmlBlock")
        self._open.append((name, details, start))
        if len(self._open) > MAX_DEPTH:
            before = self._head + self._source[:start].decode(errors="replace")
            raise LimitError(f"elements nest more than {MAX_DEPTH:,} deep.", before)

    def _end(self, name: str, details: Any, start: int, end: int) -> None:
        self._verbatim -= name in ("Autolink", "CodeBlock", "HtmlBlock")
        if name in _EMPHASES:
            self._skip_to(self._source.index(details, self._position))
            self._add_delimiter(Kind.CLOSING, self._position + len(details))
        elif name in ("Link", "Image"):
            self._images -= name == "Image"
            self._end_link(details["link_type"], start + 1 + (name == "Image"), end)
        elif name == "HtmlBlock":
            self._end_html_block()
        elif name == "Heading":
            self._end_passage(_UNDERLINED if b"\n" in self._source[start : end - 1] else _IN_LINE)
        elif name != "Autolink":
            follows_bar = name == "TableCell" and self._source[start - 1 : start] == b"|"
            self._end_passage(_IN_LINE if follows_bar else _PARAGRAPH)

    def _add_delimiter(self, kind: Kind, end: int) -> None:
        """Add a mark of emphasis. An image's description is plain text, and shows none."""
        self._pieces.append(Piece(Kind.SOURCE_ONLY if self._images else kind, self._take(end)))

    def _end_link(self, link_type: str, text_start: int, end: int) -> None:
        """Close a link. One that its own text names, as in [Home], is given that as its label."""
        self._skip_to(self._source.index(b"]", self._position))
        label = self._source[text_start : self._position].decode(errors="surrogatepass")
        if link_type == "Collapsed" and self._source.startswith(b"[]", end):
            end += 2
        is_named = link_type in ("Collapsed", "Shortcut") and not re.fullmatch("`[^`]*`", label)
        rewritten = f"][{_LINE_START.sub(' ', label)}]" if is_named else ""
        self._pieces.append(Piece(Kind.CLOSING, self._take(end), rewritten=rewritten))

    def _add_text(self) -> None:
        starts_line = not self._pieces or any(
            piece.kind in (Kind.SPACE, Kind.LINE_BREAK) and "\n" in piece.raw
            for piece in self._pieces[-2:]
        )
        ends_line = self._source[self._text_end : self._text_end + 1] in b"\r\n "
        raw, self._text_end = self._take(self._text_end), 0
        if starts_line and ends_line and _DIRECTIVE.fullmatch(raw):
            self._pieces.append(Piece(Kind.STOP, raw))
            return
        for place, part in enumerate([raw] if TEMPLATE.search(raw) else _SHORTCODE.split(raw)):
            if part:
                words = [Piece(Kind.WORD, part, part)]
                self._pieces += words if place % 2 else self._html.text(part, _PARAGRAPH)

    def _end_passage(self, syntax: Syntax | None = None) -> None:
        if self._pieces:
            if _TABLE_LINE.search("".join([piece.raw for piece in self._pieces])):
                self._pieces = list(_as_rows(self._pieces))
            self.segments += segments_of(self._pieces, syntax or _PARAGRAPH)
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
        first = next(place for place, piece in enumerate(pieces) if piece.kind is not Kind.SPACE)
        pieces[first] = pieces[first]._replace(kind=Kind.BLOCK)
        self.segments += segments_of(pieces, HTML)
        self._html_lines, self._html_depth = [], self._html.depth

    def _read_html(self, raw: str, shown: str) -> list[Piece]:
        """The pieces of `raw`, as they are found in `shown`, which has the same length."""
        try:
            pieces, end = self._html.read(shown), 0
        except LimitError as error:
            before = self._head + self._source[: self._position].decode(errors="replace")
            raise LimitError(str(error), before) from None
        return [own._replace(raw=raw[end : (end := end + len(own.raw))]) for own in pieces]

    def _skip_to(self, position: int) -> None:
        """Pass over what has no event, such as the marks of blocks, and definitions."""
        if position > self._position:
            if self._pieces:
                self._pieces.append(Piece(Kind.SPACE, self._take(position)))
            else:
                self.segments.append(Segment(self._take(position)))

    def _take(self, end: int) -> str:
        start, self._position = self._position, max(end, self._position)
        return self._source[start:end].decode(errors="surrogatepass")


def _as_rows(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """The pieces of a paragraph that may be shown as a table. Its bars and line ends stay."""
    for piece in pieces:
        if piece.kind is Kind.SPACE and "\n" in piece.raw:
            yield Piece(Kind.STOP, piece.raw)
        elif piece.kind is Kind.TEXT:
            for place, part in enumerate(_TABLE_MARKUP.split(piece.raw)):
                yield from [Piece(Kind.STOP, part)] if place % 2 else text_pieces(part, _PARAGRAPH)
        else:
            yield piece


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _masked(source: str) -> str:
    """The source as the parser is shown it, with the same length in bytes."""
    source = re.sub("[\ud800-\udfff]", "\ufffd", re.sub(r"\r(?!\n)", "\n", source))
    return _NO_MARKUP.sub("%", _ALIGNMENT.sub("-", TEMPLATE.sub(mask_template, source)))


def _unescape(raw: str) -> str:
    return _ESCAPED.sub(lambda found: found[1] or html.unescape(found[0]), raw)


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: _ENTITIES.get(found[0]) or f"\\{found[0]}", text)


def _join(starts_line: bool, gaps: list[str], markup: list[str], kinds: list[Kind]) -> str:
    """A passage's source, with its emphasis and line breaks in the first form that still holds."""
    _move_spaces_out(gaps, markup, kinds)
    _escape_edges(starts_line, gaps, markup)
    tags = list(map(_as_html, markup, kinds))
    if tags == markup:
        return interleave(gaps, markup)
    spaced = _spaced(gaps, markup, kinds)
    for own in [spaced] if "~~" in markup else [gaps, spaced]:  # GitHub is stricter about ~~
        if _rendered(written := interleave(own, markup)) == _rendered(interleave(own, tags)):
            return written
    return interleave(gaps, tags)


def _move_spaces_out(gaps: list[str], markup: Sequence[str], kinds: Sequence[Kind]) -> None:
    """Emphasis cannot begin or end with a space."""
    for place in reversed(range(len(markup))):
        if (
            markup[place] in _ELEMENTS
            and kinds[place] is Kind.OPENING
            and gaps[place + 1][:1] == " "
        ):
            gaps[place : place + 2] = gaps[place].rstrip(" ") + " ", gaps[place + 1].lstrip(" ")
    for place in range(len(markup)):
        if markup[place] in _ELEMENTS and kinds[place] is Kind.CLOSING and gaps[place][-1:] == " ":
            gaps[place : place + 2] = gaps[place].rstrip(" "), " " + gaps[place + 1].lstrip(" ")
    gaps[0] = gaps[0].lstrip(" ")
    gaps[-1] = gaps[-1].rstrip(" ")


def _escape_edges(starts_line: bool, gaps: list[str], markup: Sequence[str]) -> None:
    """Escape what is markup only at a line's start or end, or beside other markup."""
    has_dollars = re.search(r"\S\$", interleave(gaps, markup).partition("$")[2])  # as maths has
    for place, (before, after) in enumerate(zip(["", *markup], [*markup, ""], strict=True)):
        gap = gaps[place].replace("$", "\\$") if has_dollars else gaps[place]
        if before.rstrip(" \t>")[-1:] in ("\r", "\n") if place else starts_line:
            gap = _BLOCK_START.sub(r"\1\\", gap.lstrip(" "))
            gap = gap or "&#8203;" * bool(_HTML_BLOCK_START.match(after))
        elif before.endswith("]") and gap.startswith(("(", ":")):
            gap = f"\\{gap}"
        elif not gap and before[-1:] + after[:1] in ("``", "$$", "]["):
            gap = " "
        is_last = place == len(markup)
        if (gap.endswith("!") and after.startswith("[")) or (is_last and gap.endswith(("#", "}"))):
            gap = regex.sub(r"(?<!\\)((?:\\\\)*+)(.)$", r"\1\\\2", gap, count=1)
        elif (is_last or after.startswith("|")) and gap.endswith(
            "\\\\"
        ):  # it would escape the bar after a cell
            gap = f"{gap[:-2]}&#92;"
        gaps[place] = gap


def _spaced(gaps: Sequence[str], markup: Sequence[str], kinds: Sequence[Kind]) -> list[str]:
    """The gaps with spaces around emphasis, as **这样。**的话 and _foo_bar need."""
    spaced = list(gaps)
    for place, (raw, kind) in enumerate(zip(markup, kinds, strict=True)):
        if raw in _ELEMENTS and kind is Kind.OPENING and spaced[place][-1:].isalnum():
            spaced[place] += " "
        elif raw in _ELEMENTS and kind is Kind.CLOSING and spaced[place + 1][:1].isalnum():
            spaced[place + 1] = f" {spaced[place + 1]}"
    return spaced


def _as_html(raw: str, kind: Kind) -> str:
    """Markup in a form that holds wherever it stands."""
    if kind is Kind.LINE_BREAK and "<" not in raw:
        return "<br />"
    if kind is Kind.WORD or raw not in _ELEMENTS:
        return raw
    return f"<{'/' * (kind is Kind.CLOSING)}{_ELEMENTS[raw]}>"


def _rendered(passage: str) -> str:
    return _PARSER.html(_masked(_LINE_START.sub("\n", passage.replace("\r", "")))).replace("\n", "")


_PARAGRAPH = Syntax(_escape, _unescape, partial(_join, True))
_IN_LINE = Syntax(_escape, _unescape, partial(_join, False))  # a cell, or a heading after its #
# Some parsers take a heading for a table's first row, if it has a bar and is underlined by dashes.
_UNDERLINED = _PARAGRAPH._replace(escape=lambda text: _escape(text).replace("\\|", "&#124;"))
