"""Hard-wrapped prose: telling it from a text with a sentence a line, and finding its paragraphs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.formats.wrapping import width
from sampan.infer.writing.punctuation import CLAUSE_ENDS, CLOSERS, SENTENCE_ENDS, TWO_WAY_QUOTES
from sampan.infer.writing.scripts import HAN_OR_KANA
from sampan.infer.writing.sentences import ends_sentence

FULL_STOP = re.compile(r"""(?<!\.)\.["'”’»)]*(?:\s|$)|。""")
END_MARK = re.compile(rf"[{SENTENCE_ENDS}][{CLOSERS}{TWO_WAY_QUOTES}\]]*$")

_INDENT = re.compile(r"\s*(?:>\s*)*")
_BULLET = re.compile(
    r"""(?: [-–—*+•·]
          | \d{1,2}(?:\.\d{1,2})*[.)]              # 1. and 2.3)
          | [a-z]\) | \((?:\d{1,2}|[a-z]|[ivx]{2,4})\) ) \s+
      | [•・●] | [0-9一二三四五六七八九十]{1,3}、 | （[0-9一二三四五六七八九十]{1,3}）
    """,
    re.VERBOSE,
)
_NOT_PROSE = re.compile(
    r"""^\#{1,6}\s                          # a heading
      | ^\| | \t | \S\ {4}                  # a row of a table
      | ([-=*_~.])\1{3}                     # a rule
      | ^</?(?:p|div|li|t[dhr]|h\d)\b
      | [\r\udc00-\udcff]                   # a stray line end, or invalid bytes
    """,
    re.VERBOSE,
)

# Whether a sample of lines is wrapped. Together these recognise all 187 samples of NTREX wrapped at
# 40, 72 or 100 columns, and mistake 2 of 348 samples of NTREX and Tatoeba with a sentence a line.
_MARGINS = range(30, 161)  # in columns; a narrower text is a list, and a wider one is not wrapped
_MOST_ENDED = 0.7  # of its lines. In wrapped prose, few sentences happen to end with a line
_FEW_CUTS = 5  # so many lines may reach a margin in mid-clause by chance
_MOST_CUTS_FOR_AN_END = 40  # a corpus without punctuation has no sentence ends
_MOST_CUTS_FOR_A_STOP = 10  # in prose, a full stop comes within so many lines
_LEAST_MID_CLAUSE = 0.3  # of the cuts. Verse, items and titles begin with a capital, as nouns may
_LEAST_CUT_OF_UNENDED = 0.6  # a line that stops short with no end mark is no wrapped line
_LEAST_CUT_OF_PROSE = 0.15  # with fewer, it is a corpus whose longest lines lack their marks
_STOPS_WITHIN_PER_STOP_AT_MARGIN = 1.5  # a corpus that is sorted by length has them at the margin
_USUAL_MARGINS = range(56, 101)  # one cut alone shows wrapping only at a typewriter's width

# People and typesetters even out their lines, so in a wide text these may stop a little short.
_NARROW, _WIDE, _MOST_SLACK = 45, 70, 0.15
# Shares of the margin, in a text that is known to be wrapped.
_NEARLY_FULL, _LONG, _HALF_FULL, _SHORTEST_FULL = 0.85, 2 / 3, 1 / 2, 1 / 4


class Margin(NamedTuple):
    """Where a text's lines were broken. Wrappers differ in how they count wide characters."""

    columns: int
    characters: int

    def is_reached(self, line: str, following: str, exactly: bool = False) -> bool:
        """Whether the line is full: the first word of the following one would not have fitted."""
        word = following.lstrip().partition(" ")[0]
        if HAN_OR_KANA.search(word) and not (line[-1].isascii() or word[0].isascii()):
            word = word[:2]  # no space was here, so the line could have ended anywhere
        filled, share = f"{line} {word}", 1.0 if exactly else 1 - self._slack
        overruns = width(filled) > self.columns * share or len(filled) > self.characters * share
        return overruns and width(line) > self.columns * _SHORTEST_FULL

    @property
    def _slack(self) -> float:
        return _MOST_SLACK * min(max(self.columns - _NARROW, 0) / (_WIDE - _NARROW), 1)


def margin_of(lines: Sequence[str]) -> Margin:
    """The margin that the lines have, if they are wrapped. A tenth may overrun it."""
    prose = [line for line in lines if _is_prose(line)] or [""]
    place = len(prose) * 9 // 10
    return Margin(sorted(map(width, prose))[place], sorted(map(len, prose))[place])


def is_wrapped(lines: Sequence[str], code: str) -> bool:
    """Whether lines are evidently wrapped: they end at a margin, and sentences end elsewhere.

    Lines of even length prove nothing, as a corpus may be sorted by length.
    """
    pairs = [pair for pair in pairwise(lines) if pair[0] and pair[1]]
    if sum(bool(END_MARK.search(line)) for line, _ in pairs) >= _MOST_ENDED * len(pairs):
        return False  # quickly, for most files
    if (margin := margin_of(lines)).columns not in _MARGINS:
        return False
    pairs = [pair for pair in pairs if _may_run_on(*pair) and not _BULLET.match(pair[1].lstrip())]
    full = [pair for pair in pairs if margin.is_reached(*pair)]
    unended = [pair for pair in pairs if not ends_sentence(pair[0], code)]
    cut = [pair for pair in unended if margin.is_reached(*pair)]
    # Lines of verse end with a pause or begin with a capital, and so do items and titles.
    starts = [after.lstrip()[0] for line, after in cut if line[-1] not in CLAUSE_ENDS]
    mid_clause = sum(not start.isupper() for start in starts)
    if mid_clause == 0 or (mid_clause <= _FEW_CUTS and not _is_beyond_chance(lines, cut, margin)):
        return False
    ended = sum(bool(END_MARK.search(line)) for line in lines)
    stops_at_margin = len(full) - len(cut)
    stops_within = len(FULL_STOP.findall("\n".join(lines))) - stops_at_margin

    has_sentences = (
        len(cut) < _MOST_CUTS_FOR_AN_END * ended
        and len(cut) <= _MOST_CUTS_FOR_A_STOP * stops_within
    )
    cuts_clauses = mid_clause >= _LEAST_MID_CLAUSE * len(cut)
    unended_lines_are_full = len(cut) >= _LEAST_CUT_OF_UNENDED * len(unended)
    has_many_cuts = len(cut) >= _LEAST_CUT_OF_PROSE * sum(map(_is_prose, lines))
    stops_ignore_margin = stops_within >= _STOPS_WITHIN_PER_STOP_AT_MARGIN * (stops_at_margin - 1)
    return all(
        [has_sentences, cuts_clauses, unended_lines_are_full, has_many_cuts, stops_ignore_margin]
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
        return (is_lower or share > _LONG) and not _BULLET.match(text)
    # Editing leaves a short line here and there. In verse, the lines around it are short too.
    is_amid_prose = max(width(first), width(after)) > _NEARLY_FULL * margin.columns
    return is_lower and is_amid_prose and share > _HALF_FULL and line[-1] not in ":;"


def _is_beyond_chance(lines: Sequence[str], cut: Sequence[tuple[str, str]], margin: Margin) -> bool:
    """Whether a few lines that reach the margin show more than that."""
    text = "".join(lines)
    if text != text.lower() and any(after.lstrip()[0].islower() for _, after in cut):
        return len(cut) > 1 or margin.columns in _USUAL_MARGINS
    even = [width(line) >= margin.columns - 2 or len(line) == margin.characters for line, _ in cut]
    return sum(even) > 1 and bool(END_MARK.search(text))


def _is_verse(run: Sequence[str], margin: Margin) -> bool:
    return (
        len(run) > 2
        and all(line.lstrip()[0].isupper() for line in run)
        and not all(margin.is_reached(*pair, exactly=True) for pair in pairwise(run))
    )
