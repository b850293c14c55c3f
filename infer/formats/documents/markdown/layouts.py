"""Where a translation stands in bilingual Markdown. A layout follows its source, with {} for it."""

import re

from sampan.infer.formats.documents.pieces import Piece
from sampan.infer.formats.record import BESIDE

NEXT_LINE = " <br />{}"  # within its source's block


def paragraph_layout(marks: str, is_tight: bool, line_end: str) -> str:
    """A paragraph of its own; or in a list, which that would loosen, a line of its own.

    The `marks` are what stands before the paragraph on its first line.
    """
    indentation = re.sub(r"[^\s>]", " ", marks)
    is_in_item = is_tight or marks != indentation
    gap = "  " if is_in_item else line_end + indentation.rstrip()
    return f"{gap}{line_end}{indentation}{{}}"


def part_layout(whole: str, before: Piece | None) -> str:
    """A part of a block has its translation within that block, and a link within that link."""
    if before is None or whole == BESIDE:
        return whole
    return BESIDE if before.name in ("a", "img") else NEXT_LINE
