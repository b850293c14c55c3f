"""Cut a line that is too long for the model into pieces that fit, losing nothing."""

import re
from collections.abc import Callable, Iterator

# From the best place to cut to the worst. Each match ends where a piece may end.
_BOUNDARIES = [
    re.compile(r"""[。！？]+[”’」』）]*|[.!?]["'”’)]*\s"""),
    re.compile(r"[，、；：]|[,;:]\s"),
    re.compile(r"\s"),
]


def cut_to_fit(text: str, encode: Callable[[str], list[int]], limit: int) -> Iterator[list[int]]:
    """Yield the ids of the text's pieces in order, each of 1 to `limit` tokens."""
    ids = encode(text)
    if len(ids) > limit and len(text) > 1:
        cut = _best_cut(text)
        yield from cut_to_fit(text[:cut], encode, limit)
        yield from cut_to_fit(text[cut:], encode, limit)
    else:  # normalisation can expand even one character past the limit
        yield from (ids[start : start + limit] for start in range(0, len(ids), limit))


def _best_cut(text: str) -> int:
    """The boundary of the best kind nearest the middle. Sparing the ends bounds the recursion."""
    middle, margin = len(text) // 2, len(text) // 10 + 1
    for boundary in _BOUNDARIES:
        if cuts := [match.end() for match in boundary.finditer(text, margin, len(text) - margin)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle
