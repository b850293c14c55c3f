"""Markdown's blocks as segments: passages, headings with their anchors, and blocks of HTML."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from sampan.infer.formats.documents.document import Segment
from sampan.infer.formats.documents.html.bilingual import Bilingual, html_layout
from sampan.infer.formats.documents.html.syntax import HTML
from sampan.infer.formats.documents.markdown.anchors import Anchors, tail_start
from sampan.infer.formats.documents.markdown.layouts import part_layout
from sampan.infer.formats.documents.markdown.syntax import ESCAPING, HEADING
from sampan.infer.formats.documents.passages import Syntax, segments_of
from sampan.infer.formats.documents.pieces import Piece, Role, text_pieces
from sampan.infer.formats.record import BESIDE, FormatOptions

# GitHub finds tables that the parser does not, such as one without outer bars right below text.
_TABLE_LINE = re.compile(r"^[ \t>]*+(?:\||[-: \t]++\|[-:| \t]*+\r?$)", re.MULTILINE)
_TABLE_MARKUP = re.compile(r"(^[-: ]*+\|[-:| ]*+$|(?<!\\)\|)")


class Blocks:
    """The segments of a page, which are added as the pieces of each block are given."""

    def __init__(self, source: str, anchors: Anchors, options: FormatOptions) -> None:
        self.segments: list[Segment] = []
        self._anchors, self._language = anchors, options.language
        self._bilingual = Bilingual(source) if options.bilingual else None

    def add_passage(self, pieces: Sequence[Piece], syntax: Syntax, layout: str) -> None:
        """Add running text. In both languages, the `layout` is that of its translation."""
        if _TABLE_LINE.search(raw_of(pieces)):
            pieces = list(_as_rows(pieces))
        if self._bilingual:
            layouts = partial(part_layout, layout)
            self.segments += self._bilingual.segments_of(pieces, syntax, layouts)
        else:
            self.segments += segments_of(pieces, syntax)

    def add_heading(self, pieces: list[Piece], syntax: Syntax, rest: str = "") -> None:
        """Add a heading, which the `rest` of a directive may follow."""
        raw = raw_of(pieces)
        tail, tail_size = "", len(raw) - tail_start(raw)
        while pieces and len(pieces[-1].raw + tail) <= tail_size:
            tail = pieces.pop().raw + tail
        first = len(self.segments)
        if pieces:
            self.add_passage(pieces, syntax, BESIDE)
        if not any(segment.texts for segment in self.segments[first:]):
            self.segments.append(Segment(tail + rest))
            return
        if tail_start(rest) == 0:  # its attributes
            tail, rest = tail + rest, ""
        self.segments[first:] = [self._anchors.heading(self.segments[first:], tail), Segment(rest)]

    def add_directive(self, pieces: Sequence[Piece]) -> None:
        """Add the line of a directive. Its title is a heading if it begins with hashes."""
        directive, *title = pieces
        if not directive.raw.endswith("# "):
            self.add_passage(pieces, HEADING, BESIDE)
            return
        rest = title.pop().raw if title and title[-1].role is Role.BLOCK else ""
        self.segments += segments_of([directive], HEADING)
        self.add_heading(title, HEADING, rest)

    def add_html(self, pieces: list[Piece]) -> None:
        """Add a block of HTML."""
        # Its first tag makes it one, and must stay first on its line, or alone there.
        first = next(place for place, piece in enumerate(pieces) if piece.role is not Role.SPACE)
        pieces[first] = pieces[first]._replace(role=Role.BLOCK)
        self._anchors.name_html_headings(pieces)
        if self._bilingual:
            layouts = partial(html_layout, self._language)
            self.segments += self._bilingual.segments_of(pieces, HTML, layouts)
        else:
            self.segments += segments_of(pieces, HTML)


def raw_of(pieces: Sequence[Piece]) -> str:
    """The source of some pieces."""
    return "".join([piece.raw for piece in pieces])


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
