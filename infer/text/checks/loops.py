"""Find and cut the repetitions that a model falls into."""

import re
from collections.abc import Iterator
from itertools import pairwise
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
    if not _may_loop(translation):
        return translation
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


def _may_loop(text: str) -> bool:
    """Whether two words in a row come again, or a long word repeats itself. Few texts do."""
    if letters(text) < _SHORTEST_LOOP:
        return False
    words = _UNIT.findall(text.lower())
    if len(set(pairwise(words))) < len(words) - 1:
        return True
    return any(map(_WITHIN_WORD.search, _long(words)))


def _long(words: list[str]) -> list[str]:
    return [word for word in words if len(word) >= _SHORTEST_LOOP]


def _runs(text: str) -> Iterator[_Run]:
    units = list(_UNIT.finditer(text))
    words = [unit[0].lower() for unit in units]
    symbols = {word: chr(number) for number, word in enumerate(set(words))}
    for run in _RUN.finditer("".join(map(symbols.__getitem__, words))):
        start, first_end, end = units[run.start()], units[run.end(1) - 1], units[run.end() - 1]
        yield _Run(len(run[0]) // len(run[1]), start.start(), first_end.end(), end.end())
    if _long(words):
        for run in _WITHIN_WORD.finditer(text):
            yield _Run(len(run[0]) // len(run[1]), run.start(), run.end(1), run.end())
