"""Line wrapping: joining wrapped lines into a text, and breaking its translation into lines."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

from sampan.infer.text.protected import find_spans, mask
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS

_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}\u3001-\u303f\uff01-\uff65]")
_HYPHEN = re.compile(r"\w[-\u00ad]")
_NEVER_FIRST = "ぁぃぅぇぉっゃゅょァィゥェォッャュョー々・"
_BREAK = re.compile(
    rf"(?<=\S) +(?=[^\s!?:;»%])|(?<=[{UNSPACED_LETTERS}，、。！？；：」』）》])"
    rf"(?=[{UNSPACED_LETTERS}「『（《])(?![{_NEVER_FIRST}])"
)
_CLAUSE_ENDS = ",.?!;:，、。！？；："


def width(text: str) -> int:
    """The columns that a text takes, where an East Asian character takes two."""
    if text.isascii():
        return len(text)
    return len(text) + sum(map(("W", "F").__contains__, map(unicodedata.east_asian_width, text)))


def join_lines(lines: Sequence[str]) -> str:
    """Wrapped lines as one text, with a space at each break if their script has spaces."""
    texts = [text for line in lines if (text := line.strip())]
    return "".join([*texts[:1], *(_joiner(*pair) + pair[1] for pair in pairwise(texts))])


def wrap(
    text: str,
    shares: Sequence[int],
    keep: re.Pattern[str] | None = None,
    clause_bonus: float = 0.0,
) -> list[str]:
    """Break a text into a line for each share, with lengths in proportion to the shares.

    There are fewer lines only if it has too few places to break. None is inside protected text or
    a match of `keep`. A break moves by up to `clause_bonus` of a line, to follow punctuation.
    """
    if len(shares) < 2:
        return [text]
    masked = mask(text, find_spans(text), filler="_")
    kept = (
        {place for found in keep.finditer(text) for place in range(*found.span())} if keep else ()
    )
    breaks = [found.span() for found in _BREAK.finditer(masked) if found.start() not in kept]
    count, total = min(len(shares), len(breaks) + 1), sum(shares) or 1
    reach = clause_bonus * len(text) / count
    lines, start, first = [], 0, 0
    for done, share in enumerate(accumulate(shares[: count - 1]), 1):
        aim = len(text) * share / total
        last = len(breaks) - (count - done)  # each later line needs a break too
        low = max(first, bisect_left(breaks, (aim - reach,), first, last) - 1)
        high = bisect_left(breaks, (aim + reach,), low, last)
        _, best = min(
            (abs(end - aim) - reach * (masked[end - 1] in _CLAUSE_ENDS), place)
            for place, (end, _) in enumerate(breaks[low : high + 1], low)
        )
        lines.append(text[start : breaks[best][0]])
        start, first = breaks[best][1], best + 1
    return [*lines, text[start:]]


def _joiner(before: str, after: str) -> str:
    if _UNSPACED.match(before[-1]) or _UNSPACED.match(after):
        return ""
    if _HYPHEN.fullmatch(before[-2:]) and after[0].isalnum():
        return ""
    # Chinese and Japanese are wrapped at any character, even in a number or a Latin word.
    is_cut = " " not in before and HAN_OR_KANA.search(before) and not after[0].isupper()
    return "" if is_cut else " "
