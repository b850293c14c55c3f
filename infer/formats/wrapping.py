"""Line wrapping: joining wrapped lines into a text, and breaking its translation into lines."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from sampan.infer.text.marked import Marked
from sampan.infer.writing.punctuation import (
    STOPS,
    WIDE_CLAUSE_ENDS,
    WIDE_MARKS,
    WIDE_SENTENCE_ENDS,
)
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS
from sampan.infer.writing.verbatim import find_verbatim

AnyText = TypeVar("AnyText", str, Marked)

_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}{WIDE_MARKS}]")
_HYPHEN = re.compile(r"\w[-\u00ad]")
_NEVER_FIRST = "ぁぃぅぇぉっゃゅょァィゥェォッャュョー々・"
_BREAK = re.compile(
    rf"""(?<=\S)\ +(?=[^\s!?:;»%])   # a space, but not one that French puts before a mark
      | (?<=[{UNSPACED_LETTERS}{WIDE_CLAUSE_ENDS}{WIDE_SENTENCE_ENDS}」』）》])
        (?=[{UNSPACED_LETTERS}「『（《])(?![{_NEVER_FIRST}])
    """,
    re.VERBOSE,
)
_UNIT = re.compile(r"<[^\s<>][^<>]*+>|\{[^{}]*+\}|(?:://|www\.)\S++")  # a tag, a field, an address


def width(text: str) -> int:
    """The columns that a text takes, where an East Asian character takes two."""
    if text.isascii():
        return len(text)
    return len(text) + sum(map(("W", "F").__contains__, map(unicodedata.east_asian_width, text)))


def join_lines(lines: Sequence[str]) -> str:
    """Wrapped lines as one text, with a space at each break if their script has spaces."""
    texts = [text for line in lines if (text := line.strip())]
    return "".join([*texts[:1], *(_joiner(*pair) + pair[1] for pair in pairwise(texts))])


def join_marked(lines: Sequence[Marked]) -> Marked:
    """The same for marked text that has no outer spaces."""
    if len(lines) == 1:
        return lines[0]
    parts: list[str | Marked] = [lines[0]]
    for before, after in pairwise(lines):
        shown = str(before), str(after)
        parts += [_joiner(*shown) if all(shown) else "", after]
    return Marked.of(*parts)


def with_units_masked(text: str) -> str:
    """The text at its own length, with no space or mark within code, a tag or an address."""
    runs = [unit.span() for unit in _UNIT.finditer(text)]
    runs += [(run.start, run.end) for run in find_verbatim(text)]
    return _masked(text, runs)


def wrap(
    text: AnyText,
    shares: Sequence[int],
    unbroken: Iterable[tuple[int, int]] = (),
    clause_bonus: float = 0.0,
) -> list[AnyText]:
    """Break a text into a line for each share, with lengths in proportion to the shares.

    There are fewer lines only if it has too few places to break. None is within the `unbroken`
    ranges. A break moves by up to `clause_bonus` of a line, to follow punctuation.
    """
    if len(shares) < 2:
        return [text]
    masked = _masked(with_units_masked(text if isinstance(text, str) else text.text), unbroken)
    breaks = [found.span() for found in _BREAK.finditer(masked)]
    count, total = min(len(shares), len(breaks) + 1), sum(shares) or 1
    reach = clause_bonus * len(text) / count

    def cost(index: int, aim: float) -> tuple[float, int]:
        end = breaks[index][0]
        return abs(end - aim) - (reach if masked[end - 1] in STOPS else 0), index

    lines: list[AnyText] = []
    start = first = 0
    for done, share in enumerate(accumulate(shares[: count - 1]), 1):
        aim = len(text) * share / total
        last = len(breaks) - (count - done)  # each later line needs a break too
        low = max(first, bisect_left(breaks, (aim - reach,), first, last) - 1)
        high = bisect_left(breaks, (aim + reach,), low, last)
        _, best = min(cost(index, aim) for index in range(low, high + 1))
        lines.append(text[start : breaks[best][0]])
        start, first = breaks[best][1], best + 1
    lines.append(text[start:])
    return lines


def _masked(text: str, runs: Iterable[tuple[int, int]]) -> str:
    parts, position = [], 0
    for start, end in sorted(runs):
        if end > position:
            parts += [text[position:start], "_" * (end - max(start, position))]
            position = end
    return "".join(parts) + text[position:]


def _joiner(before: str, after: str) -> str:
    if _UNSPACED.match(before[-1]) or _UNSPACED.match(after):
        return ""
    if _HYPHEN.fullmatch(before[-2:]) and after[0].isalnum():
        return ""
    # Chinese and Japanese are wrapped at any character, even in a number or a Latin word.
    is_cut = " " not in before and HAN_OR_KANA.search(before) and not after[0].isupper()
    return "" if is_cut else " "
