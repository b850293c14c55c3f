"""ICU messages, such as {n, plural, one {# book} other {# books}}. Only a branch is prose."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

ONE, MANY = "{#one}", "{#many}"  # a branch's #, as a placeholder that knows its number

_DEEPEST = 12  # pairs of braces; a message and its branch each take one


@cache
def _contents(depth: int) -> str:
    """A pattern for text whose braces are balanced or quoted."""
    inner = rf"|\{{{_contents(depth - 1)}\}}" if depth else ""
    return rf"(?:'[{{}}][^'\n]{{0,100}}+'|[^{{}}]{inner})*+"


OPENING = r"\{\s{0,40}\w{1,100}\s{0,40},\s{0,40}(plural|selectordinal|select)\s{0,40},"
REST = _contents(_DEEPEST) + r"\}"


class Message:
    """A message with a plural or a selection, as the texts of its branches."""

    def __init__(self, text: str, counts: bool) -> None:
        self._text = text
        branch = re.compile(rf"([^\s{{}},]{{0,100}})\s{{0,100}}\{{({_contents(_DEEPEST)})\}}")
        self._branches = list(branch.finditer(text, 1))
        self.texts = [
            _name_counts(found[2], found[1]) if counts else found[2] for found in self._branches
        ]

    @classmethod
    def parse(cls, text: str) -> "Message | None":
        """The message that a protected span is, if it is one."""
        opening = re.match(OPENING, text)
        return opening and cls(text, counts=opening[1] != "select")

    def join(self, translations: Sequence[str] | Iterator[str]) -> str:
        """The message with the next translations as its branches."""
        parts, position = [], 0
        for branch, text, written in zip(self._branches, self.texts, translations, strict=False):
            if not re.search("'[{}#]", text):  # as in "d'{name}", it would begin a quotation
                written = re.sub(r"(?<!')'(?=[{}#]|\Z)", "''", written)
            parts += [self._text[position : branch.start(2)], written]
            position = branch.end(2)
        return "".join([*parts, self._text[position:]]).replace(ONE, "#").replace(MANY, "#")


def _name_counts(branch: str, selector: str) -> str:
    """The branch with a placeholder for each # of its own."""
    count = ONE if selector in ("one", "=1") else MANY
    mark = re.compile(rf"(\{{{_contents(_DEEPEST)}\}}|'[#{{}}][^']*+')|#")
    return mark.sub(lambda found: found[1] or count, branch)
