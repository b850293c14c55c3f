"""Passages: the running text of a block of Markdown or HTML, with numbered tags for its markup.

`See <a href="x">this</a>.` is translated as `See <1>this</1>.` The text pipeline returns such tags
once and in order, and all else that it returns is escaped, so the markup is the source's alone.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

import regex

from sampan.infer.formats.documents.document import Edit, Segment, edited, join
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS
from sampan.infer.text.protected import find_spans
from sampan.infer.writing.scripts import UNSPACED_LETTERS

WHITESPACE = " \t\n\r\f"
# A tag of Jinja, Liquid, Hugo, Vue or PHP. One that seems to leave its element or block is none.
_INSIDE = r"(?:(?!\{[{%]|<[%?]|</[A-Za-z]|-->|`|~~~|\n\s*?\n)[\s\S]){0,2000}?"
TEMPLATE = re.compile(rf"\{{\{{{_INSIDE}\}}\}}|\{{%{_INSIDE}%\}}|<%{_INSIDE}%>")

_ASCII = re.compile(r"[\x00-\x7f]")
_TAG = re.compile(r"</?(\d+)/?>")
_SPACES = re.compile(f"[{WHITESPACE}]{{2,}}|[\t\r\f]")
_LINE_ENDS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_WIDE = rf"[{UNSPACED_LETTERS}\u3000-\u303f\uff01-\uff65]"
_UNSPACED_LINE_END = regex.compile(rf"(?<={_WIDE})((?:</?\d+>)*+)\n(?=(?:</?\d+>)*+{_WIDE})")
_MAY_PAIR = re.compile(r"[*_\[\]`<~$\\]")


class Kind(Enum):
    """What a piece of the source is to the text around it."""

    TEXT = auto()
    SPACE = auto()  # between texts, with any indentation and the marks of a block quote
    OPENING = auto()  # markup that stays with the word after it
    CLOSING = auto()  # markup that stays with the word before it
    WORD = auto()  # such as code or a picture
    LINE_BREAK = auto()  # ends a sentence, unless that goes on in lower case
    STOP = auto()  # ends a sentence
    BLOCK = auto()  # ends a passage
    SOURCE_ONLY = auto()  # such as a ruby reading, which a translation drops


_BREAKS = (Kind.LINE_BREAK, Kind.STOP)


class Piece(NamedTuple):
    """A run of the source that is all of one kind."""

    kind: Kind
    raw: str
    text: str = ""  # what it says, if the source has it as text
    edits: Sequence[Edit] = ()
    rewritten: str = ""  # its form beside a translation, if that is not `raw`


class Syntax(NamedTuple):
    """How a format writes text."""

    escape: Callable[[str], str]
    unescape: Callable[[str], str]
    # From the escaped texts before, between and after the markup; the markup; and its kinds.
    join: Callable[[list[str], list[str], list[Kind]], str]


def interleave(gaps: Sequence[str], markup: Sequence[str], kinds: Sequence[Kind] = ()) -> str:
    """Markup, with the texts before, between and after it."""
    return "".join(map(str.__add__, gaps, [*markup, ""]))


def mask_template(found: re.Match[str]) -> str:
    """What a parser is shown for a template's tag: no markup, but as many characters and bytes."""
    return "{" + _ASCII.sub("x", found[0][1:-1]) + "}"


def text_pieces(raw: str, syntax: Syntax) -> list[Piece]:
    """Source that has no markup. What is not prose, and would be escaped anew, becomes a WORD."""
    if not (core := raw.strip(WHITESPACE)):
        return [Piece(Kind.SPACE, raw, raw)] if raw else []
    if len(core) < len(raw):
        before, _, after = raw.partition(core)
        return [piece for part in (before, core, after) for piece in text_pieces(part, syntax)]
    if syntax.escape(text := syntax.unescape(raw)) == raw:
        return [Piece(Kind.TEXT, raw, text)]
    pieces, position = [], 0
    for start, end, _ in find_spans(raw):
        own = syntax.unescape(span := raw[start:end])
        is_escape = len(own) <= 2  # or an entity
        may_pair = span[0] in "![]`*~" or span[-1] == "\\"  # with markup, once it has moved
        if not (is_escape or may_pair) and syntax.escape(own) != span:
            pieces += [_text(raw[position:start], syntax), Piece(Kind.WORD, span, span)]
            position = end
    return [piece for piece in (*pieces, _text(raw[position:], syntax)) if piece.raw]


def _text(raw: str, syntax: Syntax) -> Piece:
    return Piece(Kind.TEXT if raw.strip(WHITESPACE) else Kind.SPACE, raw, syntax.unescape(raw))


def segments_of(pieces: Iterable[Piece], syntax: Syntax) -> Iterator[Segment]:
    """A segment for each passage, and others for what lies between the passages."""
    run: list[Piece] = []
    for piece in (*pieces, Piece(Kind.BLOCK, "")):
        if piece.kind is not Kind.BLOCK and (run or piece.kind is not Kind.SPACE):
            run.append(piece)
            continue
        rest = [piece]
        if any(own.text and own.kind is not Kind.SPACE for own in run):
            while run[-1].kind is Kind.SPACE:
                rest.insert(0, run.pop())
            yield _Passage(run, syntax).segment()
        else:
            rest = run + rest
        yield from map(_copied, rest)
        run = []


def _copied(piece: Piece) -> Segment:
    return edited(piece.raw, piece.edits) if piece.edits else Segment(piece.raw)


class _Markup(NamedTuple):
    """The pieces for which one numbered tag stands."""

    kind: Kind
    pieces: list[Piece]


class _Passage:
    """A passage as its markup, and the gaps before, between and after that, which are text."""

    def __init__(self, pieces: Sequence[Piece], syntax: Syntax) -> None:
        self._pieces, self._syntax = pieces, syntax
        self._markup: list[_Markup] = []
        self._gaps: list[list[Piece]] = [[]]
        for piece in pieces:
            self._add(piece)
        self._texts = [_collapse("".join([own.text for own in gap])) for gap in self._gaps]
        self._tags = list(self._number()) if self._markup else []
        self._text = self._tagged()

    def segment(self) -> Segment:
        """Its first text is the passage, and the others are those of its attributes."""
        raw = "".join([piece.raw for piece in self._pieces])
        if len(self._text) > MAX_RECORD_CHARACTERS:
            return Segment(raw, problem=f"a block of over {MAX_RECORD_CHARACTERS:,} characters.")
        attributes = [edit.text for own in self._pieces for edit in own.edits if edit.quote]
        return Segment(raw, [self._text, *attributes], self._write)

    def _add(self, piece: Piece) -> None:
        """Add a piece. Words in a row share a tag, and a break takes in the space around it."""
        gap, kind = self._gaps[-1], piece.kind
        last = self._markup[-1].kind if self._markup and not gap else None
        if (kind is Kind.SPACE and last in _BREAKS) or kind is last is Kind.WORD:
            self._markup[-1].pieces.append(piece)
        elif kind in (Kind.TEXT, Kind.SPACE, Kind.SOURCE_ONLY):
            gap.append(piece)
        else:
            own = [piece]
            while kind in _BREAKS and gap and gap[-1].kind is Kind.SPACE:
                own.append(gap.pop())
            self._markup.append(_Markup(kind, own[::-1]))
            self._gaps.append([])

    def _number(self) -> Iterator[str]:
        """The tags. Their numbers are none of those in text that itself looks like a tag."""
        taken = {number for text in self._texts for number in _TAG.findall(text)}
        numbers = (own for own in map(str, count(1)) if own not in taken)
        opened: list[str] = []
        for kind, _ in self._markup:
            if kind is Kind.CLOSING:
                yield f"</{opened.pop() if opened else next(numbers)}>"
            else:
                number = next(numbers)
                opened += [number] * (kind is Kind.OPENING)
                yield f"<{number}/>" if kind is Kind.WORD else f"<{number}>"

    def _tagged(self) -> str:
        parts = [self._texts[0]]
        for (kind, _), tag, text in zip(self._markup, self._tags, self._texts[1:], strict=True):
            goes_on = kind is Kind.LINE_BREAK and text[:1].islower()
            parts += ["" if kind not in _BREAKS else " " if goes_on else "\t", tag, text]
        text = "".join(parts)
        return _UNSPACED_LINE_END.sub(r"\1", text).replace("\n", " ") if "\n" in text else text

    def _write(self, translations: Sequence[str]) -> str:
        translation, *attributes = translations
        if translation == self._text or not translation.strip():
            return join(map(_copied, self._pieces), attributes)
        remaining, kinds = iter(attributes), [markup.kind for markup in self._markup]
        markup = [
            "".join([piece.rewritten or _copied(piece).written(remaining) for piece in pieces])
            for _, pieces in self._markup
        ]
        edges = [Kind.STOP, *kinds, Kind.STOP]
        gaps = []
        for place, text in enumerate(self._split(translation)):
            text = _LINE_ENDS.sub(" ", text)
            text = text.lstrip(" ") if edges[place] in _BREAKS else text
            text = text.rstrip(" ") if edges[place + 1] in _BREAKS else text
            gaps.append(self._gap(place, text))
        return self._syntax.join(gaps, markup, kinds)

    def _split(self, translation: str) -> Iterator[str]:
        """The translation's gaps. Should a tag be lost, it follows the one before it."""
        position, last = 0, {tag[0]: tag.start() for tag in _TAG.finditer(translation)}
        for tag in self._tags:
            if last.get(tag, -1) < position:
                yield ""
            else:
                yield translation[position : (found := translation.index(tag, position))]
                position = found + len(tag)
        yield translation[position:]

    def _gap(self, place: int, text: str) -> str:
        """A gap's new source. One that is unchanged keeps its entities and its line ends."""
        if text == self._texts[place].replace("\n", " "):
            raw = "".join(
                [own.raw for own in self._gaps[place] if own.kind is not Kind.SOURCE_ONLY]
            )
            if not _MAY_PAIR.search(raw):
                return raw
        return self._syntax.escape(text)


def _collapse(text: str) -> str:
    """Each run of white space as one space, or as a line end if it has one."""
    return _SPACES.sub(lambda run: "\n" if "\n" in run[0] or "\r" in run[0] else " ", text)
