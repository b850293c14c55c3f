"""The elements of HTML: which are open at each place, and what that makes of tags and text."""

import re
from collections import Counter
from collections.abc import Mapping
from html.entities import html5
from typing import NamedTuple

from turbohtml import Token, TokenType, tokenize

from sampan.infer.formats.documents.document import (
    MAX_DEPTH,
    Edit,
    LimitError,
)
from sampan.infer.formats.documents.html.attributes import (
    Languages,
    added,
    attribute_edits,
    charset_edits,
    is_button,
    is_submitted,
    option_value,
    text_keys,
)
from sampan.infer.formats.documents.html.syntax import HTML, VOID, attribute_value, masked, names
from sampan.infer.formats.documents.pieces import Piece, Role, text_pieces
from sampan.infer.formats.markup import Escaping
from sampan.infer.formats.record import Untranslated
from sampan.infer.writing.scripts import has_letters

_ENDS_PARAGRAPH = names(
    """address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption
    figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p plaintext
    pre search section summary table ul xmp"""
)
_BLOCKS = _ENDS_PARAGRAPH | names(
    """audio body button canvas caption col colgroup datalist frame frameset head html iframe legend
    link meta noembed noframes object optgroup option select tbody td template textarea tfoot th
    thead title tr video"""
)
_NOT_PROSE = names(
    """code iframe kbd listing math noembed noframes plaintext pre samp script style svg textarea tt
    var xmp"""
)
_READINGS = names("rp rt rtc")
# The open blocks whose end tags may be left out before a start tag.
_ENDS = dict.fromkeys(_ENDS_PARAGRAPH, names("p")) | {
    "li": names("p li"),
    **dict.fromkeys(["dd", "dt"], names("p dd dt")),
    **dict.fromkeys(["td", "th"], names("p td th caption")),
    "tr": names("p td th caption tr"),
    **dict.fromkeys(["tbody", "tfoot"], names("p td th caption tr thead tbody")),
    "option": names("option"),
    "optgroup": names("option optgroup"),
    "body": names("head"),
}

_CUT_SHORT = re.compile(r"</?[A-Za-z]|\Z")
_COMPONENT = re.compile(r"</?[A-Z]\w*[a-z]")
_ENTITY = re.compile(r"&([A-Za-z][\w.-]{1,40};)")
_OPTION_TEXT = re.compile(r"[^<{]*+(?=</?opt(?:ion|group)\b|</select|</datalist)", re.IGNORECASE)
# An icon font draws a glyph for a name. Such an element is known by its name, class or font.
_ICON = re.compile(
    r"(?i)(?<![a-z])(?:icon|symbol)s?(?:[ -](?:outlined|round|rounded|sharp|two-tone))?(?![\w-])"
)
_SYMBOL = re.compile(r"\s*[a-z0-9_]+\s*")


class _Element(NamedTuple):
    """An element that is open."""

    name: str
    block: int  # the place, among those that are open, of the nearest block
    is_code: bool = False  # or otherwise no prose; these four are inherited
    is_exempt: bool = False  # by translate="no"
    is_reading: bool = False
    is_page_list: bool = False  # whose links are the numbers of a book's pages
    attributes: Mapping[str, str] = {}

    @property
    def is_symbol(self) -> bool:
        """Whether a lone word in it is an icon's name or a page's number."""
        looks = [self.name, self.attributes.get("class", ""), self.attributes.get("style", "")]
        is_icon = self.attributes.get("aria-hidden") == "true" or _ICON.search(" ".join(looks))
        is_page_link = self.is_page_list and self.name == "a"
        return bool(is_icon) or is_page_link or _has_purpose(self.attributes, "pagebreak")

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

    def __init__(self, languages: Languages | None = None, in_markdown: bool = False) -> None:
        self._languages, self._in_markdown = languages, in_markdown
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
        if _SYMBOL.fullmatch(raw) and element.is_symbol:
            return [Piece(Role.ASIDE, raw, untranslated=Untranslated.CODE)]
        if not self._has_prose:
            self._has_prose = not self._counts["a"] and has_letters(raw)
        return text_pieces(raw, escaping)

    def read(self, page: str) -> list[Piece]:
        """The pieces of the next run of HTML."""
        pieces, position = [], 0
        for token in tokenize(masked(page), capture_source=True):
            if token.source is None:  # text
                continue
            if position < token.col:
                pieces += self._text_and_entities(page[position : token.col])
            position = token.col + len(token.source)
            raw = page[token.col : position]
            if token.type is TokenType.END_TAG and pieces and pieces[-1].name == token.tag in VOID:
                pieces[-1] = pieces[-1]._replace(raw=pieces[-1].raw + raw)  # XHTML's <br></br>
                continue
            pieces += self._markup(token, raw)
            if token.tag == "option" and _lacks_value(token):
                self._keep_value(pieces, _OPTION_TEXT.match(page, position))
            if len(self._open) > MAX_DEPTH:
                raise LimitError(f"elements nest more than {MAX_DEPTH:,} deep.", page[:position])
        end = next(_CUT_SHORT.finditer(masked(page[position:]))).start() + position
        if position < end:
            pieces += self._text_and_entities(page[position:end])
        if end < len(page):  # a tag that never ends
            pieces.append(Piece(Role.BLOCK, page[end:], untranslated=Untranslated.CODE))
        return pieces

    def _text_and_entities(self, raw: str) -> list[Piece]:
        """The pieces of text, in which an entity that only the page itself defines is a literal."""
        pieces, position = [], 0
        for found in _ENTITY.finditer(raw):
            if found[1] not in html5:
                pieces += self.text(raw[position : found.start()], HTML.escaping)
                pieces.append(Piece(Role.LITERAL, found[0], found[0]))
                position = found.end()
        return pieces + self.text(raw[position:], HTML.escaping)

    def _keep_value(self, pieces: list[Piece], text: re.Match[str] | None) -> None:
        """Give the option that just began its text as its value, or else leave that text alone."""
        if not text or self._in_markdown:
            self._open[-1] = self._open[-1]._replace(is_code=True)
        elif has_letters(text[0]) and not self.untranslated:
            value = added("option", "value", option_value(text[0]))
            pieces[-1] = pieces[-1]._replace(edits=[value, *pieces[-1].edits])

    def _markup(self, token: Token, raw: str) -> list[Piece]:
        name = token.tag
        if name is None:
            return [self._other_markup(token, raw)]
        is_component = self._in_markdown and _COMPONENT.match(raw)
        if is_component:  # whose name, such as Link, says nothing of what it is
            name = name.capitalize()
        edits, untranslated = [], None
        if token.type is TokenType.END_TAG:
            role, element = Role.CLOSING, self._end(name)
        else:
            attributes, is_in_code = dict(token.attrs or ()), self._open[-1].is_code
            role, element = Role.OPENING, self._start(name, attributes)
            if name == "meta" and not self._in_markdown:
                edits = charset_edits(token, raw)
            if not (edits or is_in_code or element.is_exempt):
                edits = self._edits(name, attributes, raw)
            if is_button(name, attributes) and is_submitted(attributes):
                role, untranslated = Role.ASIDE, Untranslated.CODE
            elif name in VOID or (is_component and token.self_closing):
                role = Role.LITERAL
            elif token.self_closing:
                role = Role.ASIDE
            if role is not Role.OPENING:
                self.close_to(len(self._open) - 1)

        if name in _BLOCKS and not self._counts["svg"]:
            role, self._has_links, self._has_prose = Role.BLOCK, False, False
        elif name in ("ruby", "rb", "wbr") or element.is_reading:
            if anchor := token.attr("id"):  # a link may lead there
                rewritten = f"<span id={attribute_value('', anchor)}></span>"
                return [Piece(Role.ASIDE, raw, rewritten=rewritten)]
            return [Piece(Role.SOURCE_ONLY, raw)]
        elif element.untranslated:
            role = Role.LITERAL
        elif name == "br":
            role = Role.LINE_BREAK
        is_note_mark = element.name == name == "a" and _has_purpose(element.attributes, "noteref")
        paired_as = "sup" if is_note_mark else name
        piece = Piece(role, raw, name=paired_as, edits=edits, untranslated=untranslated)
        if paired_as == "a" and role is Role.OPENING and not self._in_markdown:
            is_menu = self._has_links and not self._has_prose
            self._has_links = True
            if is_menu:  # links in a row are no sentence
                return [Piece(Role.STOP, ""), piece]
        return [piece]

    def _other_markup(self, token: Token, raw: str) -> Piece:
        """The piece of a declaration, of PHP or of a comment."""
        if raw.startswith(("<?xml", "<!DOCTYPE")) or token.type is TokenType.DOCTYPE:
            edits = [] if self._in_markdown else charset_edits(token, raw)
            return Piece(Role.BLOCK, raw, edits=edits)
        if self.untranslated:
            return Piece(Role.LITERAL, raw, untranslated=self.untranslated)
        if raw.startswith("<?"):
            return Piece(Role.TEMPLATE, raw, untranslated=Untranslated.CODE)
        is_data = raw.startswith("<![CDATA[")
        return Piece(
            Role.ASIDE, raw, untranslated=Untranslated.CODE if is_data else Untranslated.COMMENT
        )

    def _end(self, name: str) -> _Element:
        """Close an element, with any that are open in it. A stray end tag closes none."""
        element = self._open[-1]
        if self._counts[name]:
            while (element := self._open[-1]).name != name:
                self.close_to(len(self._open) - 1)
            self.close_to(len(self._open) - 1)
        return element

    def _start(self, name: str, attributes: Mapping[str, str]) -> _Element:
        """Open an element, after those that it ends."""
        while self._open[block := self._open[-1].block].name in _ENDS.get(name, ()):
            self.close_to(block)
        if (name in _READINGS or name == "rb") and self._open[-1].name in ("rb", "rp", "rt"):
            self.close_to(len(self._open) - 1)
        outer = self._open[-1]
        element = _Element(
            name,
            len(self._open) if name in _BLOCKS else outer.block,
            outer.is_code or name.rpartition(":")[2] in _NOT_PROSE,  # XML's m:math too
            _is_exempt(attributes, outer.is_exempt) if attributes else outer.is_exempt,
            outer.is_reading or (name in _READINGS and self._counts["ruby"] > 0),
            outer.is_page_list or _has_purpose(attributes, "pagelist"),
            attributes,
        )
        self._open.append(element)
        self._counts[name] += 1
        return element

    def _edits(self, name: str, attributes: Mapping[str, str], tag: str) -> list[Edit]:
        texts = attributes.keys() & {"alt"} if self._in_markdown else text_keys(name, attributes)
        values = {}
        if self._languages and not self.untranslated:
            values = self._languages.values(name, attributes)
        return attribute_edits(tag, name, texts, values) if texts or values else []


def _is_exempt(attributes: Mapping[str, str], is_outer_exempt: bool) -> bool:
    translate = attributes.get("translate", "inherit").lower()
    if translate == "no" or "notranslate" in attributes.get("class", "").split():
        return True
    return is_outer_exempt and translate not in ("yes", "")


def _has_purpose(attributes: Mapping[str, str], purpose: str) -> bool:
    """Whether EPUB's type or ARIA's role says so, as page-list or doc-pagelist does."""
    stated = attributes.get("epub:type", "") + attributes.get("role", "")
    return purpose in stated.replace("-", "")


def _lacks_value(option: Token) -> bool:
    is_open = option.type is TokenType.START_TAG and not option.self_closing
    return is_open and "value" not in dict(option.attrs or ())
