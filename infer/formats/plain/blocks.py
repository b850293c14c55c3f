"""Blocks of code, maths or comment in plain text, whose lines must be one text to be found.

A mark that opens one may be stray. Then the prose after it must not be taken for its inside.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from textwrap import dedent

from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines
from sampan.infer.formats.plain.paragraphs import END_MARK
from sampan.infer.writing.code import code_lines
from sampan.infer.writing.scripts import has_letters
from sampan.infer.writing.verbatim import open_block

log = logging.getLogger(__name__)

_LIKE_CODE = re.compile(
    r"""^[ \t]                 # indented
      | [=(){}<>_\\] | ;\s*$
      | ^[$\#/@] | ^-\S        # a prompt, a comment, a path, a decorator or an option
      | ^[!-~]+:\ \S+$         # a setting
    """,
    re.VERBOSE,
)
_NAMED_FENCE = re.compile(r"```+\w")
_WORDS_THEN_COMMENT = re.compile(r"[^\W\d_][^<>]{0,200}<!--")

# The most lines of prose in a block that is mostly prose. With more, its marks are stray.
_MOST_AFTER_WORDS = 3  # a comment that begins within a sentence is a short remark
_MOST_UNNAMED = 20  # a screenful, such as a program's output
_MOST_NAMED = 200  # nobody types <pre> or ```text by accident
# With less, it is code that has comments and strings. Of runs of 30 lines, 0.3% in Python's
# standard library have more, and none in NTREX has less.
_SHARE_OF_PROSE = 0.7


class Blocks:
    """Finds the blocks among the lines of one file."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._unclosed: dict[object, int] = {}  # by closing: the line up to which none opens
        self._most_prose = 0  # lines, in a copied block that the user was told of

    def from_line(self, first: Line) -> list[Line]:
        """The line, with the rest of any block that it opens."""
        opened = closing = open_block(first.text)
        if not closing or first.number <= self._unclosed.get(opened, 0):
            return [first]
        block, size = [first], 0
        for line in self._lines.ahead():
            block.append(line)
            if found := closing.search(line.text):
                closing = open_block(line.text[found.end() :])
            elif line.text.startswith("```") and open_block(line.text) is closing:
                self._lines.unread(block[1:])  # another fence opens, so the first was stray
                return [first]
            if not closing or (size := size + len(line.raw)) > MAX_RECORD_CHARACTERS:
                break
        if _is_code_cut_short(block) if closing else self._is_block(block):
            return block
        self._unclosed[opened] = block[-1].number
        self._lines.unread(block[1:])
        return [first]

    def _is_block(self, block: Sequence[Line]) -> bool:
        """Whether the lines are a block. If they read like prose, the user is told either way."""
        opening, inside = block[0].text, _with_text(block[1:-1])
        prose = inside if "<!--" in opening else list(filter(_is_prose, inside))
        is_brief = len(prose) <= 2 and not any(map(END_MARK.search, prose))
        if is_brief or len(prose) <= _SHARE_OF_PROSE * len(inside):
            return True
        is_block = len(prose) <= _most_prose(opening)
        if is_block and len(prose) <= self._most_prose:  # a manual may have hundreds of examples
            return True
        if is_block:
            self._most_prose = len(prose)
        log.warning(
            f"{self._lines.name}, lines {block[0].number:,} to {block[-1].number:,}: marked as "
            f"code or maths, but like prose. They are {'copied' if is_block else 'translated'}."
        )
        return is_block


def with_code_joined(units: Sequence[list[Line]]) -> Iterator[list[Line]]:
    """Lines and blocks, with a block for each run of code that has no fence.

    Only a paragraph with indentation is looked at, since the lines of a corpus each stand alone.
    """
    for is_paragraph, group in groupby(
        units, lambda unit: len(unit) == 1 and not unit[0].raw.isspace()
    ):
        paragraph = list(group)
        if not (is_paragraph and any(line.raw.startswith((" ", "\t")) for (line,) in paragraph)):
            yield from paragraph
            continue
        remaining = iter(paragraph)
        texts = dedent("\n".join(line.text for (line,) in paragraph)).split("\n")
        for is_code, run in groupby(code_lines(texts)):
            taken = list(islice(remaining, len(list(run))))
            yield from [[line for (line,) in taken]] if is_code else taken


def _is_code_cut_short(block: Sequence[Line]) -> bool:
    """Whether a block that never closes is code all the same, as at the end of a model's answer."""
    inside = _with_text(block[1:])
    return bool(_NAMED_FENCE.match(block[0].text)) and sum(map(_is_prose, inside)) < len(inside) / 2


def _most_prose(opening: str) -> int:
    if "<!--" in opening:
        return _MOST_AFTER_WORDS if _WORDS_THEN_COMMENT.search(opening) else _MOST_UNNAMED
    return _MOST_NAMED if has_letters(opening) else _MOST_UNNAMED


def _with_text(lines: Sequence[Line]) -> list[str]:
    return [line.text for line in lines if line.text.strip()]


def _is_prose(text: str) -> bool:
    return not _LIKE_CODE.search(text)
