"""The attributes of HTML that a translation changes: texts, the language, and the charset."""

import html
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import webencodings
from turbohtml import Token, tokenize

from sampan.infer.formats.documents.document import Edit, is_utf8
from sampan.infer.formats.documents.html.syntax import PHP, attribute_value, masked, names
from sampan.infer.formats.documents.pieces import TEMPLATE, WHITESPACE
from sampan.infer.writing.languages import is_right_to_left, language_tag, plain_code

_TEXTS = names(
    """alt placeholder title aria-description aria-label aria-placeholder aria-roledescription
    aria-valuetext"""
)
_LABELLED = names("optgroup option track")
_BUTTON_TYPES = names("button reset submit")
_DESCRIPTION = re.compile(r"(?i)(?:\w+[:.])?(?:description|title|image:alt)")  # such as og:title
_LANGUAGES = names("lang xml:lang")
_ROOTS = names("html body")

_ATTRIBUTE = re.compile(
    r"""([^\s/>][^\s/>=]*+)(?:\s*+=\s*+(?:(["'])(.*?)\2|([^\s>]*+)))?""", re.ASCII | re.DOTALL
)
_SPACES = re.compile(f"[{WHITESPACE}]+")
_CHARSET = re.compile(r"""(?i)(?:charset|encoding)\s*=\s*["']?\s*([\w:.-]+)""")
_HEAD_CHARACTERS = 1 << 16


class Attribute(NamedTuple):
    """An attribute in the source of a start tag."""

    key: str
    start: int
    end: int
    value_span: tuple[int, int]
    quote: str


def attributes_in(tag: str, name: str) -> Iterator[Attribute]:
    """The attributes of the start tag of an element of that name."""
    for found in _ATTRIBUTE.finditer(masked(tag), 1 + len(name)):
        quote = found[2] or ""
        yield Attribute(found[1].lower(), *found.span(), found.span(3 if quote else 4), quote)


def added(name: str, key: str, value: str) -> Edit:
    """The edit that gives the start tag of such an element one more attribute."""
    return Edit(1 + len(name), 1 + len(name), f' {key}="{value}"')


def direction(language: str) -> str:
    """The value of `dir` for a language."""
    return "rtl" if is_right_to_left(language) else "ltr"


def text_keys(name: str, attributes: Mapping[str, str]) -> set[str]:
    """The keys of those attributes of an element that readers see or hear."""
    keys = attributes.keys() & _TEXTS
    if name in _LABELLED:
        keys.add("label")
    elif name == "meta":
        if _DESCRIPTION.fullmatch(attributes.get("name") or attributes.get("property", "")):
            keys.add("content")
    elif is_button(name, attributes) and not is_submitted(attributes):
        keys.add("value")
    return keys


def is_button(name: str, attributes: Mapping[str, str]) -> bool:
    """Whether an element is a button whose label is its value."""
    return name == "input" and attributes.get("type", "").lower() in _BUTTON_TYPES


def is_submitted(button: Mapping[str, str]) -> bool:
    """Whether a form sends a button's value, which must then stay as it is."""
    return button["type"].lower() == "submit" and "name" in button


class Languages:
    """Makes `lang` and `dir` say the target language where they said the source language."""

    def __init__(self, source: str, target: str) -> None:
        self._source, self._target = plain_code(source), language_tag(target)
        self._source_direction, self._direction = direction(source), direction(target)
        self._lacks_direction = self._direction == "rtl"  # the page's, which is ltr by default

    def values(self, name: str, attributes: Mapping[str, str]) -> dict[str, str]:
        """The new values of an element's attributes, which it may not have yet."""
        is_root = name in _ROOTS
        if not is_root and _LANGUAGES.isdisjoint(attributes) and "dir" not in attributes:
            return {}
        keys = attributes.keys() & _LANGUAGES
        if not is_root and any(plain_code(attributes[key]) != self._source for key in keys):
            return {}  # a quotation in another language
        values = dict.fromkeys(keys, self._target)
        stated = attributes.get("dir", "").lower()
        if is_root:
            if stated in ("ltr", "rtl") or (self._lacks_direction and not stated):
                values["dir"] = self._direction
            self._lacks_direction = False
        elif stated == self._source_direction and name != "bdo":
            values["dir"] = self._direction
        return values


def attribute_edits(
    tag: str, name: str, texts: Collection[str], values: Mapping[str, str]
) -> list[Edit]:
    """The edits of a start tag that translate some attributes, and give others new values."""
    edits, seen = [], set()
    for key, _, _, (start, end), quote in attributes_in(tag, name):
        is_wanted = (key in texts or key in values) and key not in seen  # of two, the first counts
        seen.add(key)
        value = tag[start:end].strip(WHITESPACE)
        is_computed = TEMPLATE.search(value) or PHP.search(value) or (not quote and "{" in value)
        if is_computed or not (is_wanted and value):
            continue
        if key in values:
            edits.append(Edit(start, end, values[key]))
        else:
            text = _SPACES.sub(" ", html.unescape(value))
            edits.append(Edit(start, end, text, partial(attribute_value, quote)))
    return [added(name, key, value) for key, value in values.items() if key not in seen] + edits


def option_value(text: str) -> str:
    """The source of the value that an option submits, if it has only this source as its text."""
    return _SPACES.sub(" ", text).strip(" ").replace('"', "&quot;")


def charset_edits(token: Token, tag: str) -> list[Edit]:
    """The edit that makes a tag declare UTF-8, if it declares another charset."""
    found = _charset(token, tag)
    return [Edit(*found.span(1), "utf-8")] if found and not is_utf8(found[1]) else []


def declared_charsets(page: str) -> Iterator[str]:
    """The labels of the charsets that a page declares, valid or not."""
    tokens = tokenize(page[:_HEAD_CHARACTERS], capture_source=True)
    return (found[1] for token in tokens if (found := _charset(token, token.source or "")))


def declared_encoding(page: str) -> str:
    """The first valid charset that a page declares, or nothing."""
    return next(filter(webencodings.lookup, declared_charsets(page)), "")


def _charset(token: Token, tag: str) -> re.Match[str] | None:
    """Where a tag declares the page's encoding, if it does."""
    is_header = (token.attr("http-equiv") or "").lower() == "content-type"
    is_meta = token.tag == "meta" and (is_header or token.attr("charset"))
    return _CHARSET.search(tag) if is_meta or tag.startswith("<?xml ") else None
