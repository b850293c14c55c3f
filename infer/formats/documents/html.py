"""HTML. It is only tokenized, never rebuilt from a tree, so sloppy markup stays as it was.

To translate a string, `parse_html` it, translate the segments' texts, and `document.join` them.
"""

import html
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from io import BufferedIOBase
from typing import NamedTuple

import webencodings
from turbohtml import Token, TokenType, tokenize

from sampan.infer.formats.documents.document import (
    MAX_DEPTH,
    Edit,
    LimitError,
    Segment,
    is_utf8,
    read_document,
)
from sampan.infer.formats.documents.passages import Syntax, interleave, segments_of
from sampan.infer.formats.documents.pieces import (
    TEMPLATE,
    WHITESPACE,
    Piece,
    Role,
    mask_template,
    text_pieces,
)
from sampan.infer.formats.markup import Escaping
from sampan.infer.formats.record import FormatOptions, Record, Untranslated
from sampan.infer.writing.languages import language_tag, plain_code


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_ENDS_PARAGRAPH = _names(
    """address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p plaintext
    pre search section summary table ul xmp"""
)
_BLOCKS = _ENDS_PARAGRAPH | _names(
    """audio body button canvas caption col colgroup datalist frame frameset head html iframe legend
    link meta noembed noframes object optgroup option select tbody td template textarea tfoot th
    thead title tr video"""
)
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_NOT_PROSE = _names(
    """code iframe kbd listing math noembed noframes plaintext pre samp script style svg textarea tt
    var xmp"""
)
_READINGS = _names("rp rt rtc")
# The open blocks whose end tags may be left out before a start tag.
_ENDS = dict.fromkeys(_ENDS_PARAGRAPH, _names("p")) | {
    "li": _names("p li"),
    **dict.fromkeys(["dd", "dt"], _names("p dd dt")),
    **dict.fromkeys(["td", "th"], _names("p td th caption")),
    "tr": _names("p td th caption tr"),
    **dict.fromkeys(["tbody", "tfoot"], _names("p td th caption tr thead tbody")),
    "option": _names("option"),
    "optgroup": _names("option optgroup"),
    "body": _names("head"),
}
_TEXT_ATTRIBUTES = _names("alt placeholder title")
_LANGUAGE_ATTRIBUTES = _names("lang xml:lang")

_ATTRIBUTE = re.compile(
    r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:(["'])(.*?)\2|([^\s>]*+)))?""", re.ASCII | re.DOTALL
)
_CHARSET = re.compile(r"""(?i)(?:charset|encoding)\s*=\s*["']?\s*([\w:.-]+)""")
_PHP = re.compile(r"<\?(?:php\b|=)(?:(?!<\?).)*?\?>", re.DOTALL)
_HIDES_MARKUP = re.compile(r"(?i)(?<=<)(?:script|style|title|textarea|iframe)(?=(?:\s[^<>]*)?/>)")
_NOSCRIPT = re.compile(r"(?i)(?:(?<=<)|(?<=</))noscript\b")
_CUT_SHORT = re.compile(r"</?[A-Za-z]|\Z")
_SPECIAL = re.compile(r"[&<>]|\{(?=[{%])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_HEAD_CHARACTERS = 1 << 16


def _entity(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"&#{ord(found[0])};"


def _spellings(gaps: list[str], markup: list[Piece]) -> list[str]:
    return [interleave(gaps, [piece.raw for piece in markup])]


def outline(page: str) -> list[Hashable]:
    """The tags and comments of some HTML, each with the number of its kind that are open.

    The description of an image is text, and is left out.
    """
    found: list[Hashable] = []
    depths: dict[str | None, int] = {}
    for token in tokenize(page) if "<" in page else ():
        if token.type is not TokenType.TEXT:
            attributes = tuple(pair for pair in token.attrs or () if pair[0] != "alt")
            depth = depths.get(token.tag, 0)
            found.append((token.type, token.tag, attributes, depth))
            if token.type is TokenType.START_TAG and token.tag not in _VOID:
                depths[token.tag] = depth + 1
            elif token.type is TokenType.END_TAG:
                depths[token.tag] = max(depth - 1, 0)
    return found


HTML = Syntax(
    Escaping(partial(_SPECIAL.sub, _entity), html.unescape),
    _spellings,
    surest_form=lambda piece: piece.raw,
    outline=lambda passage: outline(_masked(passage) if "<" in passage else passage),
)


def read_html(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each passage, and for each tag between them that has attributes to translate."""
    parse = partial(parse_html, source=options.source_language, target=options.language)
    return read_document(file, options, parse, _declared_encoding, signs="<")


def parse_html(page: str, source: str = "", target: str = "") -> list[Segment]:
    """The segments of a page or a fragment. With the languages, its `lang` is updated."""
    return list(segments_of(Elements(source, target).read(page), HTML))


class _Element(NamedTuple):
    """An element that is open."""

    name: str
    block: int  # the place, among those that are open, of the nearest block
    is_code: bool = False  # or otherwise no prose; all of these are inherited
    is_exempt: bool = False  # by translate="no"
    is_reading: bool = False

    @property
    def untranslated(self) -> Untranslated | None:
        """Why its text is not translated, if it is not."""
        if self.is_code:
            return Untranslated.CODE
        return Untranslated.EXEMPT if self.is_exempt else None


class Elements:
    """Cuts HTML into pieces, and follows which elements are open from one call to the next.

    `in_markdown`, the markup stays as it is, but for the descriptions of images.
    """

    def __init__(self, source: str = "", target: str = "", in_markdown: bool = False) -> None:
        self._source, self._target = plain_code(source), target and language_tag(target)
        self._attributes = {"alt"} if in_markdown else _TEXT_ATTRIBUTES
        self._in_markdown = in_markdown
        self._open, self._counts = [_Element("", 0)], Counter[str]()
        self._has_links = self._has_prose = False  # in this block, and the prose outside links

    @property
    def depth(self) -> int:
        """How many elements are open."""
        return len(self._open)

    @property
    def untranslated(self) -> Untranslated | None:
        """Why text at this place is not translated, if it is not."""
        return self._open[-1].untranslated

    def close_to(self, depth: int) -> None:
        """Close the innermost elements, until so many are left."""
        while len(self._open) > depth:
            self._counts[self._open.pop().name] -= 1

    def text(self, raw: str, escaping: Escaping) -> list[Piece]:
        """The pieces of text at this place."""
        element = self._open[-1]
        if element.is_reading:
            return [Piece(Role.SOURCE_ONLY, raw)]
        if element.untranslated:
            shown = escaping.unescape(raw)
            return [Piece(Role.LITERAL, raw, shown, untranslated=element.untranslated)]
        if self._has_links or not self._has_prose:
            self._has_prose |= not self._counts["a"] and any(map(str.isalpha, raw))
        return text_pieces(raw, escaping)

    def read(self, page: str) -> list[Piece]:
        """The pieces of the next run of HTML."""
        pieces, position = [], 0
        for token in tokenize(_masked(page), capture_source=True):
            if token.source is None:  # text
                continue
            if position < token.col:
                pieces += self.text(page[position : token.col], HTML.escaping)
            position = token.col + len(token.source)
            pieces += self._markup(token, page[token.col : position])
            if len(self._open) > MAX_DEPTH:
                raise LimitError(f"elements nest more than {MAX_DEPTH:,} deep.", page[:position])
        end = next(_CUT_SHORT.finditer(_masked(page[position:]))).start() + position
        if position < end:
            pieces += self.text(page[position:end], HTML.escaping)
        if end < len(page):  # a tag that never ends
            pieces.append(Piece(Role.BLOCK, page[end:], untranslated=Untranslated.CODE))
        return pieces

    def _markup(self, token: Token, raw: str) -> list[Piece]:
        name = token.tag
        if name is None:
            return [self._other_markup(token, raw)]
        edits = []
        if token.type is TokenType.END_TAG:
            role, element = Role.CLOSING, self._end(name)
        else:
            edits = self._start(name, token, raw)
            role, element = Role.OPENING, self._open[-1]
            if name in _VOID or token.self_closing:
                self.close_to(len(self._open) - 1)
                role = Role.LITERAL if name in _VOID else Role.ASIDE

        if name in _BLOCKS and not self._counts["svg"]:
            role, self._has_links, self._has_prose = Role.BLOCK, False, False
        elif name in ("ruby", "rb", "wbr") or element.is_reading:
            return [Piece(Role.SOURCE_ONLY, raw)]
        elif element.untranslated:
            role = Role.LITERAL
        elif name == "br":
            role = Role.LINE_BREAK
        piece = Piece(role, raw, name=name, edits=edits)
        if name == "a" and role is Role.OPENING and not self._in_markdown:
            is_menu = self._has_links and not self._has_prose
            self._has_links = True
            if is_menu:  # links in a row are no sentence
                return [Piece(Role.STOP, ""), piece]
        return [piece]

    def _other_markup(self, token: Token, raw: str) -> Piece:
        """The piece of a declaration, of PHP or of a comment."""
        if raw.startswith("<?xml") or token.type is TokenType.DOCTYPE:
            return Piece(Role.BLOCK, raw, edits=self._charset_edits(token, raw))
        if self.untranslated:
            return Piece(Role.LITERAL, raw, untranslated=self.untranslated)
        if raw.startswith("<?"):
            return Piece(Role.TEMPLATE, raw, untranslated=Untranslated.CODE)
        return Piece(Role.ASIDE, raw, untranslated=Untranslated.COMMENT)

    def _end(self, name: str) -> _Element:
        """Close an element, with any that are open in it. A stray end tag closes none."""
        element = self._open[-1]
        if self._counts[name]:
            while (element := self._open[-1]).name != name:
                self.close_to(len(self._open) - 1)
            self.close_to(len(self._open) - 1)
        return element

    def _start(self, name: str, token: Token, raw: str) -> list[Edit]:
        """Open an element, after those that it ends. Return the edits of its attributes."""
        while self._open[block := self._open[-1].block].name in _ENDS.get(name, ()):
            self.close_to(block)
        if (name in _READINGS or name == "rb") and self._open[-1].name in ("rb", "rp", "rt"):
            self.close_to(len(self._open) - 1)
        outer, attributes = self._open[-1], dict(token.attrs or ())
        translate = attributes.get("translate", "inherit").lower()
        is_exempt = translate == "no" or "notranslate" in attributes.get("class", "").split()
        is_exempt |= outer.is_exempt and translate not in ("yes", "")
        self._open.append(
            _Element(
                name,
                len(self._open) if name in _BLOCKS else outer.block,
                outer.is_code or name in _NOT_PROSE,
                is_exempt,
                outer.is_reading or (name in _READINGS and self._counts["ruby"] > 0),
            )
        )
        self._counts[name] += 1
        if name == "meta":
            return self._charset_edits(token, raw)
        wanted = attributes.keys() & (self._attributes | _LANGUAGE_ATTRIBUTES)
        if not wanted or is_exempt or outer.is_code:
            return []
        return list(self._attribute_edits(name, raw, wanted))

    def _attribute_edits(self, name: str, raw: str, wanted: set[str]) -> Iterator[Edit]:
        for found in _ATTRIBUTE.finditer(_masked(raw), 1 + len(name)):
            key, quote = found[1].lower(), found[2] or ""
            start, end = found.span(3 if quote else 4)
            if key not in wanted or not (value := raw[start:end].strip(WHITESPACE)):
                continue
            wanted.remove(key)  # of two, the first counts
            if TEMPLATE.search(value) or _PHP.search(value):
                continue
            if key in self._attributes:
                text = re.sub(f"[{WHITESPACE}]+", " ", html.unescape(value))
                yield Edit(start, end, text, partial(_attribute_value, quote))
            elif self._target and (name in ("html", "body") or plain_code(value) == self._source):
                yield Edit(start, end, self._target)

    def _charset_edits(self, token: Token, raw: str) -> list[Edit]:
        found = None if self._in_markdown else _charset(token, raw)
        return [Edit(*found.span(1), "utf-8")] if found and not is_utf8(found[1]) else []


def _masked(page: str) -> str:
    """The page as the tokenizer is shown it: one line, so that a column is a position."""
    page = _PHP.sub(
        lambda code: f"<?{'x' * (len(code[0]) - 3)}>", TEMPLATE.sub(mask_template, page)
    )
    # It would take for text all that follows XHTML's <script/>, and all that <noscript> holds.
    page = _NOSCRIPT.sub("fieldset", _HIDES_MARKUP.sub(lambda name: "x" * len(name[0]), page))
    return page.replace("</>", "<?>").replace("\r", " ").replace("\n", " ")


def _attribute_value(quote: str, text: str) -> str:
    """A value's source. It is on one line and has no bar, as a table in Markdown needs."""
    escaped = re.sub(
        f"[{quote or chr(34)}|]", _entity, HTML.escaping.escape(" ".join(text.split()))
    )
    return escaped if quote else f'"{escaped}"'


def _charset(token: Token, raw: str) -> re.Match[str] | None:
    """Where a tag declares the page's encoding, if it does."""
    is_header = (token.attr("http-equiv") or "").lower() == "content-type"
    is_meta = token.tag == "meta" and (is_header or token.attr("charset"))
    return _CHARSET.search(raw) if is_meta or raw.startswith("<?xml ") else None


def _declared_encoding(page: str) -> str:
    tokens = tokenize(page[:_HEAD_CHARACTERS], capture_source=True)
    labels = (found[1] for token in tokens if (found := _charset(token, token.source or "")))
    return next(filter(webencodings.lookup, labels), "")
