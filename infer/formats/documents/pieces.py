"""Pieces: the runs of text and of markup into which a reader cuts a document's source."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from sampan.infer.formats.documents.document import Edit
from sampan.infer.formats.markup import End, Escaping, partners
from sampan.infer.formats.record import Untranslated
from sampan.infer.writing.scripts import UNSPACED_LETTERS, has_letters
from sampan.infer.writing.verbatim import find_verbatim

WHITESPACE = " \t\n\r\f"

_WITHIN_TEMPLATE = r"""(?:
    (?! \{[{%] | <[%?]                    # no other such tag,
      | </[A-Za-z] | --> | ` | ~~~        # no end of an element, a comment or code,
      | \n\s*?\n )                        # and no blank line
    [\s\S]){0,2000}?"""
# A tag of Jinja, Liquid, Hugo, Vue or ERB.
TEMPLATE = re.compile(
    rf"\{{\{{{_WITHIN_TEMPLATE}\}}\}} | \{{%{_WITHIN_TEMPLATE}%\}} | <%{_WITHIN_TEMPLATE}%>",
    re.VERBOSE,
)


def _braces(depth: int) -> str:
    nested = f"| {_braces(depth - 1)}" if depth > 1 else ""
    string = r"""(?<!\w) (?:"[^"\n]{0,500}+" | '[^'\n]{0,500}+') | `[^`]{0,5000}+`"""
    return rf"""\{{ (?: [^{{}}"'`]++ | {string} | ["'] {nested} )*+ \}}"""


# Balanced braces, as around an expression of JSX. The pattern is verbose.
EXPRESSION = _braces(depth=7)

_ASCII = re.compile(r"[\x00-\x7f]")
_MAY_HAVE_MARKUP = re.compile(r"[{%\\$]")
_NOTE_MARK = re.compile(r"\[\w{1,4}\]|[*†‡]+")
_ADDRESS = re.compile(r"[#@]\w[\w@.-]*|https?://\S+")  # a hashtag too, though markup divides it
_PHRASE = re.compile(rf"[^\W\d_]{{2}}\s+[^\W\d_]{{2}}|[{UNSPACED_LETTERS}]{{3}}")
_MOST_PIECES_OF_NOTE = 30  # so that time stays linear; Wikipedia's marks have 11


class Role(IntEnum):
    """What a piece of the source is to the text around it."""

    TEXT = auto()
    SPACE = auto()  # between texts, with any indentation and the marks of a block quote
    SOURCE_ONLY = auto()  # such as a ruby reading, which a translation drops
    OPENING = auto()
    CLOSING = auto()
    LITERAL = auto()  # such as code or a picture
    TEMPLATE = auto()  # a literal that a program runs, so it keeps its order among others
    ATTACHED = auto()  # such as a footnote's mark, which stays with the word before it
    ASIDE = auto()  # such as a comment
    LINE_BREAK = auto()  # ends a sentence, unless that goes on in lower case
    STOP = auto()  # ends a sentence
    BLOCK = auto()  # ends a passage


class Piece(NamedTuple):
    """A run of the source that has one role."""

    role: Role
    raw: str
    text: str = ""  # what a reader sees of it
    name: str = ""  # of an opening or a closing, which pair by it; as in HTML, if that has one
    edits: Sequence[Edit] = ()
    rewritten: str = ""  # its form beside a translation, if that is not `raw`
    untranslated: Untranslated | None = None  # what its lines count as


def mask_template(found: re.Match[str]) -> str:
    """What a parser is shown for a template's tag: no markup, but as many characters and bytes."""
    return "{" + _ASCII.sub("x", found[0][1:-1]) + "}"


def text_pieces(raw: str, escaping: Escaping) -> list[Piece]:
    """The pieces of source in which its parser found no markup. Others may: templates and maths."""
    if not _MAY_HAVE_MARKUP.search(raw):
        return _words_and_spaces(raw, escaping)
    pieces, position = [], 0
    for start, end, role in _foreign_markup(raw):
        if start >= position:
            pieces += _words_and_spaces(raw[position:start], escaping)
            pieces.append(Piece(role, raw[start:end], raw[start:end]))
            position = end
    return pieces + _words_and_spaces(raw[position:], escaping)


def pairs(pieces: Sequence[Piece]) -> dict[int, int]:
    """The index of each opening's closing."""
    return partners(
        End(index, piece.name, piece.role is Role.OPENING)
        for index, piece in enumerate(pieces)
        if piece.role in (Role.OPENING, Role.CLOSING)
    )


def with_units_merged(pieces: Sequence[Piece]) -> list[Piece]:
    """A passage's pieces, with one for each run that a translation must not take apart."""
    merged, roles = list(pieces), [piece.role for piece in pieces]
    if Role.OPENING in roles:
        merged = list(_with_wordless_pairs_merged(merged))
    if roles.count(Role.LITERAL) > 1:
        merged = list(_with_literals_merged(merged))
    if Role.LINE_BREAK in roles or Role.STOP in roles:
        merged = _with_spaces_in_breaks(merged)
    return merged


def _foreign_markup(raw: str) -> list[tuple[int, int, Role]]:
    found = [(*tag.span(), Role.TEMPLATE) for tag in TEMPLATE.finditer(raw)]
    maths = (run for run in find_verbatim(raw) if raw[run.start] in "\\$")
    found += [(run.start, run.end, Role.LITERAL) for run in maths]
    return sorted(found, key=lambda run: run[0])


def _words_and_spaces(raw: str, escaping: Escaping) -> list[Piece]:
    words = raw.strip(WHITESPACE)
    if not words:
        return [Piece(Role.SPACE, raw, raw)] if raw else []
    before, _, after = raw.partition(words)
    pieces = [Piece(Role.TEXT, words, escaping.unescape(words))]
    if before:
        pieces.insert(0, Piece(Role.SPACE, before, before))
    if after:
        pieces.append(Piece(Role.SPACE, after, after))
    return pieces


def _with_wordless_pairs_merged(pieces: Sequence[Piece]) -> Iterator[Piece]:
    closings, index = pairs(pieces), 0
    while index < len(pieces):
        end = closings.get(index, index) + 1
        is_short = 1 < end - index <= _MOST_PIECES_OF_NOTE
        if is_short and (role := _role_of_pair(pieces, index, end)):
            yield _merged(role, pieces[index:end])
            index = end
        else:
            yield pieces[index]
            index += 1


def _role_of_pair(pieces: Sequence[Piece], start: int, end: int) -> Role | None:
    """The role of a pair with all that it holds, unless that is words to translate."""
    pair = pieces[start:end]
    if all(piece.role is Role.ASIDE for piece in pair[1:-1]):  # an anchor, an icon or a picture
        return Role.LITERAL if pair[0].name == "img" else Role.ASIDE
    shown = "".join([piece.text for piece in pair])
    if len(pair) > 3 and _ADDRESS.fullmatch(shown):
        return Role.LITERAL
    if not (_is_raised(pair) or _NOTE_MARK.fullmatch(shown)) or _PHRASE.search(shown):
        return None
    if any(piece.role in (Role.LINE_BREAK, Role.STOP) for piece in pair):
        return None
    if start > 0 and pieces[start - 1].role is not Role.SPACE:
        return Role.ATTACHED
    if has_letters(shown):
        return None  # small print
    leads_word = (
        end < len(pieces) and pieces[end].role is Role.TEXT and pieces[end].text[0].isalnum()
    )
    return Role.OPENING if leads_word or start == 0 else Role.ATTACHED  # as in <sup>14</sup>C


def _is_raised(pair: Sequence[Piece]) -> bool:
    """Whether it is a superscript or a subscript, or a link that holds only one."""
    outer = pair[0].name in ("sup", "sub")
    return outer or (pair[1].name in ("sup", "sub") and pair[-2].name == pair[1].name)


def _with_literals_merged(pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Literals in a row, such as <code>, its text and </code>, are one."""
    for role, run in groupby(pieces, attrgetter("role")):
        if role is Role.LITERAL:
            yield _merged(role, list(run))
        else:
            yield from run


def _with_spaces_in_breaks(pieces: Sequence[Piece]) -> list[Piece]:
    """A break takes in the space around it, which holds a line's end and its indentation."""
    groups: list[list[Piece]] = []
    roles: list[Role] = []
    for piece in pieces:
        if piece.role is Role.SPACE and roles and roles[-1] in (Role.LINE_BREAK, Role.STOP):
            groups[-1].append(piece)
            continue
        group = [piece]
        while piece.role in (Role.LINE_BREAK, Role.STOP) and roles and roles[-1] is Role.SPACE:
            roles.pop()
            group += groups.pop()
        groups.append(group[::-1])
        roles.append(piece.role)
    return list(map(_merged, roles, groups))


def _merged(role: Role, pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    edits, offset = [], 0
    for piece in pieces:
        edits += [edit.moved(offset) for edit in piece.edits]
        offset += len(piece.raw)
    raw = "".join([piece.raw for piece in pieces])
    return Piece(role, raw, "".join([piece.text for piece in pieces]), edits=edits)
