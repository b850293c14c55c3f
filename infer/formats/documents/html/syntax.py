"""HTML's syntax: what its tokenizer is shown, and how a passage is written in it."""

import html
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import regex
from turbohtml import TokenType, tokenize

from sampan.infer.formats.documents.passages import Syntax, interleave
from sampan.infer.formats.documents.pieces import EXPRESSION, TEMPLATE, Piece, mask_template
from sampan.infer.formats.markup import Escaping


def names(spaced: str) -> frozenset[str]:
    """A set of the names of elements or of attributes."""
    return frozenset(spaced.split())


VOID = names("area base br col embed frame hr img input link meta param source track wbr")
PHP = re.compile(r"<\?(?:php\b|=)(?:(?!<\?).)*?\?>", re.DOTALL)

# HTML's tokenizer would end these at their first >.
_XML_SECTION = re.compile(
    r"<!\[CDATA\[(?:(?!<!\[CDATA\[).)*?\]\]>|<!DOCTYPE[^<>\[]*+\[[^\[\]]*+\]\s*>", re.DOTALL
)
_COMPUTED_VALUE = regex.compile(f"={EXPRESSION}", regex.VERBOSE)  # of JSX and Svelte
_HIDES_MARKUP = re.compile(r"(?i)<(script|style|title|textarea|iframe)(?=(?:\s[^<>]*)?/>)")
_NOSCRIPT = re.compile(r"(?i)(</?)noscript\b")
_SPECIAL = re.compile(r"[&<>]|\{(?=[{%])")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}


def masked(page: str) -> str:
    """The page as the tokenizer is shown it: one line, so that a column is a position."""
    page = PHP.sub(_mask_section, TEMPLATE.sub(mask_template, page))
    page = _XML_SECTION.sub(_mask_section, page)
    page = _COMPUTED_VALUE.sub(lambda value: f"={{{'x' * (len(value[0]) - 3)}}}", page)
    # It would take for text all that follows XHTML's <script/>, and all that <noscript> holds.
    page = _HIDES_MARKUP.sub(lambda tag: "<" + "x" * len(tag[1]), page)
    page = _NOSCRIPT.sub(r"\1fieldset", page)
    return page.replace("</>", "<?>").replace("\r", " ").replace("\n", " ")


class _Stray(NamedTuple):
    """An end tag that is misnested, or closes what an earlier block opened."""

    name: str
    number: int
    depth: int


def outline(page: str) -> list[Hashable]:
    """The tags and comments of some HTML, with what shows whether they nest well.

    The description of an image is text, and is left out.
    """
    found: list[Hashable] = []
    unclosed: list[str] = []
    depths: dict[str, int] = {}
    strays = 0
    for token in tokenize(page) if "<" in page else ():
        kind, tag = token.type, token.tag
        if tag is None:
            if kind is not TokenType.TEXT:
                found.append(kind)
        elif kind is TokenType.START_TAG:
            attributes = tuple([pair for pair in token.attrs or () if pair[0] != "alt"])
            found.append((tag, attributes, depths.get(tag, 0)))
            if tag not in VOID and not token.self_closing:
                unclosed.append(tag)
                depths[tag] = depths.get(tag, 0) + 1
        elif unclosed and unclosed[-1] == tag:
            depths[unclosed.pop()] -= 1
            found.append(tag)
        elif tag not in VOID:
            strays += 1
            found.append(_Stray(tag, strays, len(unclosed)))
    return [*found, tuple(unclosed)]


def is_balanced(outlined: Sequence[Hashable]) -> bool:
    """Whether each element of an outline both starts and ends in it."""
    *tags, unclosed = outlined
    return not unclosed and not any(isinstance(tag, _Stray) for tag in tags)


def attribute_value(quote: str, text: str) -> str:
    """A value's source. It is on one line and has no bar, as a table in Markdown needs."""
    escaped = re.sub(f"[{quote or chr(34)}|]", _entity, _escape(" ".join(text.split())))
    return escaped if quote else f'"{escaped}"'


def _mask_section(found: re.Match[str]) -> str:
    return f"<?{'x' * (len(found[0]) - 3)}>"


def _entity(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or f"&#{ord(found[0])};"


def _escape(text: str) -> str:
    return _SPECIAL.sub(_entity, _NOT_IN_XML.sub("", text))


def _spellings(gaps: list[str], markup: list[Piece]) -> list[str]:
    return [interleave(gaps, [piece.raw for piece in markup])]


HTML = Syntax(
    Escaping(_escape, html.unescape),
    _spellings,
    surest_form=lambda piece: piece.raw,
    outline=lambda passage: outline(masked(passage) if "<" in passage else passage),
)
