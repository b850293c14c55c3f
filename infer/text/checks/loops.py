"""Find and cut the repetitions that a model falls into."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sampan.infer.writing.scripts import UNSPACED_LETTERS, letters

_UNIT = re.compile(rf"[{UNSPACED_LETTERS}]|[^\W_{UNSPACED_LETTERS}]+")  # a character or a word
_RUN = re.compile(r"(.{1,32}?)\1{2,}", re.DOTALL)
_WITHIN_WORD = re.compile(r"([^\W\d_]{1,12}?)\1{5,}")
_SHORTEST_LOOP = 16  # in letters, so that "no, no, no" and 哈哈哈 are speech


class _Run(NamedTuple):
    repeats: int
    start: int
    first_end: int  # of its first turn
    end: int


def cut_loops(translation: str, source: str) -> str:
    """Keep one turn of each run that repeats more than the source does."""
    runs = sorted(_runs(translation), key=lambda run: run.start)
    if not runs:
        return translation
    allowed = max((run.repeats for run in _runs(source)), default=1) + 1
    kept, position = [], 0
    for repeats, start, first_end, end in runs:
        if (
            repeats > allowed
            and start >= position
            and letters("".join(_UNIT.findall(translation, start, end))) >= _SHORTEST_LOOP
        ):
            kept.append(translation[position:first_end])
            unfinished = translation[first_end:end].startswith(translation[end:])
            position = len(translation) if unfinished and translation[-1].isalnum() else end
    return "".join(kept) + translation[position:]


def _runs(text: str) -> Iterator[_Run]:
    words = _UNIT.findall(text.lower())
    if len(words) - len(set(words)) >= 2:  # rarely, so most text is passed quickly
        units = list(_UNIT.finditer(text))
        symbols: dict[str, str] = {}
        coded = "".join(symbols.setdefault(unit[0].lower(), chr(len(symbols))) for unit in units)
        for run in _RUN.finditer(coded):
            start, first_end, end = units[run.start()], units[run.end(1) - 1], units[run.end() - 1]
            yield _Run(len(run[0]) // len(run[1]), start.start(), first_end.end(), end.end())
    if max(map(len, words), default=0) >= _SHORTEST_LOOP:
        for run in _WITHIN_WORD.finditer(text):
            yield _Run(len(run[0]) // len(run[1]), run.start(), run.end(1), run.end())
