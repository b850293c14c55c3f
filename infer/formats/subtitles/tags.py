"""The tags of subtitles, such as <i> and {\\i1}: reading them as spans, and writing them again."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sampan.infer.formats.markup import End, Escaping, partners
from sampan.infer.text.marked import SLOT, Kind, Marked, Span

ELEMENT = r"</?[A-Za-z][^<>]*>"
OVERRIDES = r"\{\\[^{}]*\}"

# What fits only the source's words, and so is not in a translation.
_RUBY = re.compile(r"<r[tp]\b[^<>]*>[^<>]*(?:</r[tp]>)?|</?r(?:uby|[tpb])\b[^<>]*>")
_WORD_TIME = re.compile(r"<\d[\d:.]+>")
_WORD_CLASS = re.compile(r"</?c(?:\.[^<>]*)?>")

_ELEMENT_NAME = re.compile(r"<(?P<slash>/?)(?P<name>[A-Za-z]+)")
# An override that sets one style, or without a value ends it.
_STYLE = re.compile(r"\{\\(?P<name>[ibus](?![a-z])|[1-4]?c(?![a-z])|f[ns])(?P<value>[^\\{}]*)\}")


class Dialect(NamedTuple):
    """The markup of one subtitle format."""

    tag: re.Pattern[str]  # what a viewer does not see as text; it is the pattern's only group
    escaping: Escaping

    def shown(self, line: str) -> str:
        """A line's source without its tags."""
        if "<" in line or "{" in line:
            line = self.tag.sub("", _without_word_markup(line))
        return line.strip()


class Tags:
    """The tags of some cues. Each becomes a span, and is kept here until it is written again."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._sources: dict[Span, str] = {}

    def read(self, source: str) -> Marked:
        """Some source with a span for each tag. What lies between them is still escaped."""
        if "<" not in source and "{" not in source:
            return Marked.of(source)
        first, *rest = self.dialect.tag.split(_without_word_markup(source))
        tags, gaps = rest[::2], rest[1::2]
        kinds = list(map(_kind_and_name, tags))
        closings = partners(
            End(index, name, kind is Kind.OPENING)
            for index, (kind, name) in enumerate(kinds)
            if name
        )
        openings = {closing: opening for opening, closing in closings.items()}
        parts: list[str | Span] = [first]
        first_number = len(self._sources) + 1
        for index, (tag, (kind, _), gap) in enumerate(zip(tags, kinds, gaps, strict=True)):
            is_paired = index in closings or index in openings
            # An override lasts until the next, so one without a partner has its meaning by order.
            span = Span(kind, first_number + openings.get(index, index), is_ordered=not is_paired)
            self._sources[span] = tag
            parts += [span, gap]
        return Marked.of(*parts)

    def written(self, marked: Marked) -> str:
        """The source again."""
        if not marked.spans:
            return marked.text
        parts = (part if isinstance(part, str) else self._sources[part] for part in marked.parts())
        return "".join(parts)


def pair_bounds(marked: Marked) -> Iterator[tuple[int, int]]:
    """Where each pair that has both its ends in the text begins and ends."""
    starts, position = {}, -1
    for span in marked.spans:
        position = marked.text.index(SLOT, position + 1)
        if span.kind is Kind.OPENING:
            starts[span.number] = position
        elif span.kind is Kind.CLOSING and span.number in starts:
            yield starts[span.number], position + 1


def has_only_pairs(marked: Marked) -> bool:
    """Whether each of its spans is an end of a pair that it holds whole."""
    return len(marked.spans) == 2 * len(list(pair_bounds(marked)))


def _without_word_markup(source: str) -> str:
    if _WORD_TIME.search(source):
        source = _WORD_CLASS.sub("", _WORD_TIME.sub("", source))
    return _RUBY.sub("", source) if "<ruby" in source else source


def _kind_and_name(tag: str) -> tuple[Kind, str]:
    """What a tag is, and the name by which it may pair."""
    if element := _ELEMENT_NAME.match(tag):
        name = element["name"].lower()
        if name == "br":
            return Kind.BREAK, ""
        return Kind.CLOSING if element["slash"] else Kind.OPENING, name
    if style := _STYLE.fullmatch(tag):
        return Kind.CLOSING if style["value"] in ("", "0") else Kind.OPENING, f"\\{style['name']}"
    if tag == r"{\r}":
        return Kind.CLOSING, ""
    return Kind.OPENING if re.fullmatch(OVERRIDES, tag) else Kind.ASIDE, ""
