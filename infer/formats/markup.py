"""What the formats with markup share: escaping text, and finding which tags are a pair."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

_ASCII_RUN = re.compile(r"[!-~]+")
_BEFORE_WORD, _AFTER_WORD = "(\"'", ")\"'.,:!?"


class Escaping(NamedTuple):
    """A format's two ways between text and source."""

    escape: Callable[[str], str]
    unescape: Callable[[str], str]

    def as_in(self, source: str) -> Callable[[str], str]:
        """Like `escape`, but a word of this source is spelt as it is there.

        Authors leave out escapes that are not needed, and one in an address would break it.
        """
        if self.escape(self.unescape(source)) == source:
            return self.escape
        spellings = {}
        for start, end in _words(source):
            spelt = source[start:end]
            if any(map(str.isalnum, spelt)) and not spelt.endswith("\\"):
                spellings[self.unescape(spelt)] = spelt
        return partial(self._escape_but, spellings)

    def _escape_but(self, spellings: dict[str, str], text: str) -> str:
        parts, position = [], 0
        for start, end in _words(text):
            if spelt := spellings.get(text[start:end]):
                parts += [self.escape(text[position:start]), spelt]
                position = end
        return "".join(parts) + self.escape(text[position:])


class End(NamedTuple):
    """A tag that may be one end of a pair."""

    position: int
    name: str
    opens: bool


def partners(ends: Iterable[End]) -> dict[int, int]:
    """The position of each opening's closing. Tags that are unclosed or misnested have none."""
    found, unclosed, names = {}, list[End](), Counter[str]()
    for end in ends:
        if end.opens:
            unclosed.append(end)
            names[end.name] += 1
            continue
        while names[end.name]:
            opening = unclosed.pop()
            names[opening.name] -= 1
            if opening.name == end.name:
                found[opening.position] = end.position
                break
    return found


def _words(text: str) -> Iterator[tuple[int, int]]:
    """The bounds of each run of ASCII, without the punctuation of the sentence around it."""
    for run in _ASCII_RUN.finditer(text):
        start = run.end() - len(run[0].lstrip(_BEFORE_WORD))
        yield start, run.start() + len(run[0].rstrip(_AFTER_WORD))
