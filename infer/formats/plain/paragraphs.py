"""Hard-wrapped prose: telling it from a text with a sentence a line, and finding its paragraphs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.formats.wrapping import width
from sampan.infer.writing.scripts import HAN_OR_KANA
from sampan.infer.writing.sentences import ends_sentence

FULL_STOP = re.compile(r"""(?<!\.)\.["'”’»)]*(?:\s|$)|。""")
END_MARK = re.compile(r"""[.!?…。！？؟।]["'”’“»«」』）)\]]*$""")

_INDENT = re.compile(r"\s*(?:>\s*)*")
_BULLET = re.compile(
    r"(?:[-–—*+•·]|\d{1,2}(?:\.\d{1,2})*[.)]|[a-z]\)|\((?:\d{1,2}|[a-z]|[ivx]{2,4})\))\s+"
    r"|[•・●]|[0-9一二三四五六七八九十]{1,3}、|（[0-9一二三四五六七八九十]{1,3}）"
)
# A heading, a row of a table, a rule, a tag, or invalid bytes.
_NOT_PROSE = re.compile(
    r"^(?:#{1,6}\s|\||</?(?:p|div|li|t[dhr]|h\d)\b)|\t|\S {4}|([-=*_~.])\1{3}|[\r\udc00-\udcff]"
)
_PAUSE_MARKS = ",;:，、；："
_FEW_LINES = 5
_MARGINS = range(30, 161)  # in columns


class Margin(NamedTuple):
    """Where a text's lines were broken. Wrappers differ in how they count wide characters."""

    columns: int
    characters: int

    def is_reached(self, line: str, following: str, exactly: bool = False) -> bool:
        """Whether the line is full: the first word of the following one would not have fitted."""
        word = following.lstrip().partition(" ")[0]
        if HAN_OR_KANA.search(word) and not (line[-1].isascii() or word[0].isascii()):
            word = word[:2]  # no space was here, so the line could have ended anywhere
        # People and typesetters even out their lines, so these may stop a little short.
        slack = 0.0 if exactly else min(max(self.columns - 45, 0) / 170, 0.15)
        filled = f"{line} {word}"
        return width(line) > self.columns / 4 and (
            width(filled) > self.columns * (1 - slack)
            or len(filled) > self.characters * (1 - slack)
        )


def margin_of(lines: Sequence[str]) -> Margin:
    """The margin that the lines have, if they are wrapped. A few may overrun it."""
    prose = [line for line in lines if _is_prose(line)] or [""]
    place = len(prose) * 9 // 10
    return Margin(sorted(map(width, prose))[place], sorted(map(len, prose))[place])


def is_wrapped(lines: Sequence[str], code: str) -> bool:
    """Whether lines are evidently wrapped: they end at a margin, and sentences end elsewhere.

    Lines of even length prove nothing, as a corpus may be sorted by length.
    """
    pairs = [pair for pair in pairwise(lines) if pair[0] and pair[1]]
    if sum(bool(END_MARK.search(line)) for line, _ in pairs) >= 0.7 * len(pairs):
        return False  # quickly, for most files
    if (margin := margin_of(lines)).columns not in _MARGINS:
        return False
    pairs = [pair for pair in pairs if _may_run_on(*pair) and not _BULLET.match(pair[1].lstrip())]
    full = [pair for pair in pairs if margin.is_reached(*pair)]
    unended = [pair for pair in pairs if not ends_sentence(pair[0], code)]
    cut = [pair for pair in unended if margin.is_reached(*pair)]
    # Lines of verse end with a pause or begin with a capital, and so do items and titles.
    starts = [after.lstrip()[0] for line, after in cut if line[-1] not in _PAUSE_MARKS]
    mid_clause = sum(not start.isupper() for start in starts)
    ends_at_margin = len(full) - len(cut)
    ends_elsewhere = len(FULL_STOP.findall("\n".join(lines))) - ends_at_margin
    return (
        (mid_clause > _FEW_LINES or (mid_clause > 0 and _is_beyond_chance(lines, cut, margin)))
        and sum(bool(END_MARK.search(line)) for line in lines) > len(cut) / 40
        and mid_clause >= 0.3 * len(cut)
        and len(cut) >= max(0.6 * len(unended), 0.15 * sum(map(_is_prose, lines)))
        and ends_elsewhere >= max(1.5 * (ends_at_margin - 1), len(cut) / 10)
    )


def paragraphs(lines: Sequence[str], margin: Margin, code: str, surely: bool) -> Iterator[int]:
    """Cut wrapped lines into runs that hold whole sentences, and yield the length of each.

    If the text is `surely` wrapped, a line need not be full to run on.
    """
    start = 0
    for end, (line, after) in enumerate(pairwise([*lines, ""]), 1):
        if _runs_on(lines[start], line, after, margin, surely) and not ends_sentence(line, code):
            continue
        run = lines[start:end]
        yield from [1] * len(run) if _is_verse(run, margin) else [len(run)]
        start = end


def prefix_of(line: str, is_first: bool = False) -> str:
    """A line's indent and marks of quotation; in a paragraph's first line, its bullet too."""
    rest = _INDENT.sub("", line, count=1)
    bullet = _BULLET.match(rest) if is_first else None
    return line[: len(line) - len(rest) + (bullet.end() if bullet else 0)]


def _is_prose(line: str) -> bool:
    text = line[len(prefix_of(line, is_first=True)) :]
    return bool(text) and not _NOT_PROSE.search(text)


def _may_run_on(line: str, after: str) -> bool:
    is_quoted_alike = prefix_of(line).count(">") == prefix_of(after).count(">")
    return _is_prose(line) and _is_prose(after) and is_quoted_alike


def _runs_on(first: str, line: str, after: str, margin: Margin, surely: bool) -> bool:
    if not _may_run_on(line, after):
        return False
    indent, text = prefix_of(after), after[len(prefix_of(after)) :]
    if _BULLET.match(text) and (prefix_of(first, is_first=True) or line[-1] in ":："):
        return False  # elsewhere it is a dash or a number that happens to begin a line
    if len(indent) > len(prefix_of(line, is_first=True)) and (
        line[-1] == ":" or not text[0].islower()
    ):
        return False
    if line.isupper() and text[0].isupper() and not (text.isupper() or HAN_OR_KANA.search(line)):
        return False  # a heading
    if margin.is_reached(line, text):
        return True
    share, is_lower = width(line) / margin.columns, text[0].islower()
    if surely:
        return (is_lower or share > 2 / 3) and not _BULLET.match(text)
    # Editing leaves a short line here and there. In verse, the lines around it are short too.
    is_amid_prose = max(width(first), width(after)) > 0.85 * margin.columns
    return is_lower and is_amid_prose and share > 1 / 2 and line[-1] not in ":;"


def _is_beyond_chance(lines: Sequence[str], cut: Sequence[tuple[str, str]], margin: Margin) -> bool:
    """Whether a few lines that reach the margin show more than that."""
    text = "".join(lines)
    if text != text.lower() and any(after.lstrip()[0].islower() for _, after in cut):
        return len(cut) > 1 or 55 < margin.columns <= 100
    even = [width(line) >= margin.columns - 2 or len(line) == margin.characters for line, _ in cut]
    return sum(even) > 1 and bool(END_MARK.search(text))


def _is_verse(run: Sequence[str], margin: Margin) -> bool:
    return (
        len(run) > 2
        and all(line.lstrip()[0].isupper() for line in run)
        and not all(margin.is_reached(*pair, exactly=True) for pair in pairwise(run))
    )
