"""Documents in both languages: each passage as it was, and then its translation.

The translation is a copy of the passage without what a page may have only once, such as an id.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from turbohtml import TokenType, tokenize

from sampan.infer.formats.documents.document import Edit, Segment
from sampan.infer.formats.documents.html.attributes import attributes_in, direction
from sampan.infer.formats.documents.html.syntax import is_balanced, masked
from sampan.infer.formats.documents.passages import Syntax, passage_segment, segments_of
from sampan.infer.formats.documents.pieces import Piece, Role, pairs, with_units_merged
from sampan.infer.formats.record import BESIDE, FormatFlag, Written
from sampan.infer.results import Translation
from sampan.infer.writing.languages import language_tag

_ON_ONE_LINE = ("a", "button", "label", "legend", "summary")
_LABELS = ("a", "img", "label", "span")  # one that holds a whole passage holds both languages
_ONLY_ONCE = re.compile(r"(?i)<(?:input|script|style|iframe)\b")
_STATEMENT = re.compile(
    r"\{% | <%(?!=) | <\?(?!=) | \{\{-?\s*(?:[\#/^]|(?:if|else|end|range|with|block|define)\b)",
    re.VERBOSE,
)
_SHORTCODE = re.compile(r"\{\{[<%]\s*(/?)\s*([\w/-]+)")
_MAY_END_IN_ATTRIBUTES = (Role.CLOSING, Role.LITERAL, Role.ATTACHED)  # in Markdown
_ATTRIBUTE_LIST_ID = re.compile(r"(?<=[{:\s])(?:#|id=)[^\s}]+")


class Bilingual:
    """Writes the passages of one page in both languages."""

    def __init__(self, page: str) -> None:
        self._paired_shortcodes = {name for slash, name in _SHORTCODE.findall(page) if slash}

    def segments_of(
        self, pieces: Sequence[Piece], syntax: Syntax, layout: Callable[[Piece | None], str]
    ) -> Iterator[Segment]:
        """The segments of some pieces.

        `layout` gives what follows a passage, with {} for its translation. It is given the markup
        before the passage, or None if the pieces are all one passage.
        """
        cut = [piece for run in _runs(list(map(self._cut_at, pieces))) for piece in _unwrapped(run)]
        runs = _runs(cut)
        before = None if len(runs) == 1 else Piece(Role.BLOCK, "")
        for run in runs:
            if not any(piece.role is Role.TEXT for piece in run):
                run = [piece._replace(edits=both_ways(piece.edits)) for piece in run]
            yield from segments_of(run, syntax, partial(_doubled, layout(before)))
            before = run[-1]

    def _cut_at(self, piece: Piece) -> Piece:
        """A template's statement ends a passage, since its partner may lie outside that."""
        if piece.role is Role.TEMPLATE:
            shortcode = _SHORTCODE.match(piece.raw)
            is_paired = shortcode and shortcode[2] in self._paired_shortcodes
            if not (is_paired or _STATEMENT.match(piece.raw)):
                return piece
        elif piece.role is not Role.STOP:
            return piece
        return piece._replace(role=Role.BLOCK)


def html_layout(target: str, before: Piece | None) -> str:
    """What follows a passage in both languages, given the markup before it."""
    name = before.name if before and not before.raw.startswith("</") else ""
    if name in ("title", "option"):  # which hold only text
        return BESIDE
    language = f' lang="{language_tag(target)}" dir="{direction(target)}"' if target else ""
    translation = f'<span class="translation"{language}>{{}}</span>'
    return BESIDE.format(translation) if name in _ON_ONE_LINE else f" <br />{translation}"


def both_ways(edits: Sequence[Edit]) -> list[Edit]:
    """The edits, of which each that translates a value keeps its source too."""
    return [edit._replace(quote=partial(_both, edit)) if edit.quote else edit for edit in edits]


def _both(edit: Edit, translation: str) -> str:
    assert edit.quote
    return edit.quote(edit.text.rstrip() + BESIDE.format(translation))


def _runs(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """The pieces of each passage, and those between the passages."""
    return [list(run) for _, run in groupby(pieces, lambda piece: piece.role is Role.BLOCK)]


def _unwrapped(run: list[Piece]) -> list[Piece]:
    """A passage's pieces, with any link that encloses them all made a block."""
    closings = pairs(run)
    inner = [index for index, piece in enumerate(run) if piece.role not in (Role.SPACE, Role.ASIDE)]
    for first, last in zip(inner, reversed(inner), strict=True):
        if closings.get(first) != last or run[first].name not in _LABELS or run[last].rewritten:
            break
        for index in (first, last):
            run[index] = run[index]._replace(role=Role.BLOCK)
    return run


def _doubled(layout: str, pieces: Sequence[Piece], syntax: Syntax) -> Segment:
    raw, copy = "".join([piece.raw for piece in pieces]), _repeatable(pieces, syntax)
    if not any(piece.role is Role.TEXT for piece in copy):
        return Segment(raw, starts_record=True)
    segment = passage_segment(copy, syntax)

    def write(translations: Sequence[Translation]) -> Written:
        assert segment.write
        written = segment.write(translations)
        if written.flags or translations[0].text.strip() in ("", str(segment.texts[0]).strip()):
            return written._replace(text=raw)
        added = layout.format(written.text.strip(" "))
        if _count_markup(raw + added, syntax) != sum(
            _count_markup(part, syntax) for part in (raw, f"x{added}")
        ):  # a sign that is harmless alone, such as *, found a partner
            return Written(raw, {0: FormatFlag.MARKUP})
        return written._replace(text=raw + added)

    return Segment(raw, segment.texts, write, markup=segment.markup)


def _count_markup(passage: str, syntax: Syntax) -> int:
    return len(syntax.outline(passage)) - len(syntax.outline("x"))


def _repeatable(pieces: Sequence[Piece], syntax: Syntax) -> list[Piece]:
    """Those of a passage's pieces that may stand in a page twice."""
    merged = with_units_merged(_without_outer_pictures(pieces))
    paired = {index for pair in pairs(merged).items() for index in pair}
    return [
        _without_ids(piece)
        for index, piece in enumerate(merged)
        if index in paired or _stands_alone(piece, syntax)
    ]


def _stands_alone(piece: Piece, syntax: Syntax) -> bool:
    if piece.role is Role.LITERAL:
        return not _ONLY_ONCE.match(piece.raw) and is_balanced(syntax.outline(piece.raw))
    return piece.role not in (Role.ASIDE, Role.OPENING, Role.CLOSING)


def _without_outer_pictures(pieces: Sequence[Piece]) -> list[Piece]:
    """A picture between words is a part of their sentence. One before or after them is not."""
    pictures = {index for index, piece in enumerate(pieces) if piece.name == "img"}
    for opening, closing in pairs(pieces).items():
        if opening in pictures:  # Markdown's, whose description lies between its ends
            pictures.update(range(opening, closing))
    words = [
        index
        for index, piece in enumerate(pieces)
        if piece.role is Role.TEXT and index not in pictures
    ]
    inside = range(words[0], words[-1]) if words else ()
    return [piece for index, piece in enumerate(pieces) if index in inside or index not in pictures]


def _without_ids(piece: Piece) -> Piece:
    if piece.role in _MAY_END_IN_ATTRIBUTES and piece.raw.endswith("}"):
        piece = piece._replace(
            raw=_without_listed_id(piece.raw), rewritten=_without_listed_id(piece.rewritten)
        )
    if piece.role is Role.TEXT or "<" not in piece.raw or piece.raw.startswith("`"):
        return piece
    removals = [
        Edit(token.col + attribute.start - 1, token.col + attribute.end, "")
        for token in tokenize(masked(piece.raw), capture_source=True)
        if token.type is TokenType.START_TAG and token.tag and token.source
        for attribute in attributes_in(token.source, token.tag)
        if attribute.key in ("id", "xml:id") or (attribute.key, token.tag) == ("name", "a")
    ]
    return piece._replace(edits=sorted([*piece.edits, *removals], key=attrgetter("start")))


def _without_listed_id(markup: str) -> str:
    before, brace, attributes = markup.rpartition("{")
    rest = _ATTRIBUTE_LIST_ID.sub("", brace + attributes)
    return before + rest if rest.strip("{:} ") else before
