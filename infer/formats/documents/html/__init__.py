"""HTML. It is only tokenized, never rebuilt from a tree, so sloppy markup stays as it was.

To translate a string, `parse_html` it, translate the segments' texts, and `document.join` them.
"""

from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase

from sampan.infer.formats.documents.document import Edit, Segment, read_document
from sampan.infer.formats.documents.html.attributes import (
    Languages,
    declared_charsets,
    declared_encoding,
)
from sampan.infer.formats.documents.html.bilingual import Bilingual, html_layout
from sampan.infer.formats.documents.html.elements import Elements
from sampan.infer.formats.documents.html.syntax import HTML
from sampan.infer.formats.documents.passages import segments_of
from sampan.infer.formats.documents.pieces import Piece, Role
from sampan.infer.formats.record import FormatOptions, Record

_CHARSET_DECLARATION = '<meta charset="utf-8" />'


def read_html(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each passage, and for each tag between them that has attributes to translate."""

    def parse(page: str) -> list[Segment]:
        is_xml = page.startswith("<?xml") or ".xhtml" in options.name.lower()
        declares = not is_xml and not any(declared_charsets(page))
        languages = options.source_language, options.language
        return parse_html(page, *languages, bilingual=options.bilingual, declares=declares)

    return read_document(file, options, parse, declared_encoding, signs="<")


def parse_html(
    page: str,
    source: str = "",
    target: str = "",
    *,
    bilingual: bool = False,
    declares: bool = False,
) -> list[Segment]:
    """The segments of a page or a fragment. With the languages, its `lang` and `dir` are updated.

    If it `declares`, a whole page gains a declaration of its charset.
    """
    pieces = Elements(Languages(source, target) if target and not bilingual else None).read(page)
    if declares:
        _declare_charset(pieces)
    if bilingual:
        return list(Bilingual(page).segments_of(pieces, HTML, partial(html_layout, target)))
    return list(segments_of(pieces, HTML))


def _declare_charset(pieces: list[Piece]) -> None:
    """Add the declaration after the last of the tags with which a whole page begins."""
    declaration, last = Piece(Role.BLOCK, "", edits=[Edit(0, 0, _CHARSET_DECLARATION)]), None
    for index, piece in enumerate(pieces):
        if piece.name in ("html", "head") or piece.raw[:9].lower() == "<!doctype":
            last = index
            if piece.name == "head":
                break
        elif last is None and piece.name in ("title", "body"):
            pieces.insert(index, declaration)
            return
        elif piece.name or (last is not None and piece.role is Role.TEXT):
            break
    if last is not None:
        pieces.insert(last + 1, declaration)
