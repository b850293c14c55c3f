"""ICU messages, such as {n, plural, one {# book} other {# books}}. Only a branch is prose."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.text.spans.masks import Recogniser, compiled
from sampan.infer.writing.punctuation import with_ending_of
from sampan.infer.writing.verbatim import find_verbatim


def _balanced(depth: int) -> str:
    """A pattern for text whose braces are paired to some depth, or quoted as ICU does it."""
    inner = rf"|\{{{_balanced(depth - 1)}\}}" if depth else ""
    return rf"(?:'[{{}}][^'\n]{{0,100}}+'|[^{{}}]{inner})*+"


_BALANCED = _balanced(11)  # six messages, one within another
_HEAD = r"\{\s{0,40}\w{1,100}\s{0,40},\s{0,40}(?:plural|selectordinal|select)\s{0,40},"
_MESSAGE = rf"{_HEAD}(?P<branches>{_BALANCED})\}}"
_BRANCH = rf"(?<![^\s{{}},])(?P<selector>[^\s{{}},]++)\s*+\{{(?P<text>{_BALANCED})\}}"
_COUNT = rf"(?:\{{{_BALANCED}\}}|'[\#{{}}][^']*+')(*SKIP)(*FAIL) | \#"  # not an inner message's
_ONE, _MANY = "1", "50"  # what the model reads for a count, so that its grammar is right

find_messages = Recogniser(Kind.LITERAL, _MESSAGE)


def has_message(text: str) -> bool:
    """Whether a message begins in the text."""
    return "{" in text and bool(compiled(_HEAD).search(text))


class Branches:
    """The branches of a text's plurals and selections, to be translated before the text."""

    def __init__(self, source: Marked) -> None:
        selectors, places = [], list[int]()
        for selector, start, end in _branches(source.text):
            selectors.append(selector)
            places += [start, end]
        pieces = source.cut(places)
        self._syntax = pieces[::2]
        self._first_count = max((span.number for span in source.spans), default=0) + 1
        self.texts = list(map(self._with_counts, selectors, pieces[1::2]))

    def join(self, translations: Sequence[Marked]) -> Marked:
        """The text with these as its branches."""
        parts = [self._syntax[0]]
        for source, branch, syntax in zip(self.texts, translations, self._syntax[1:], strict=True):
            branch = branch.replaced(lambda span: span if span.number < self._first_count else "#")
            text = with_ending_of(source.text, branch.text)
            if not re.search("'[{}#]", source.text):  # in "d'{name}", it would begin a quotation
                text = re.sub(r"(?<!')'(?=[{}#]|\Z)", "''", text)
            parts += [branch.with_text(text), syntax]
        return Marked.of(*parts)

    def _with_counts(self, selector: str, branch: Marked) -> Marked:
        """A branch with a literal for each # of its own."""
        shown = _ONE if selector in ("one", "=1") else _MANY
        places = [place for sign in compiled(_COUNT).finditer(branch.text) for place in sign.span()]
        first, *rest = branch.cut(places)[::2]
        parts: list[Marked | Span] = [first]
        for number, following in zip(count(self._first_count), rest):
            parts += [Span(Kind.LITERAL, number, shown), following]
        return Marked.of(*parts)


def _branches(text: str) -> Iterator[tuple[str, int, int]]:
    """Each branch's selector and bounds. A message within code is no message."""
    for start, end, _ in find_verbatim(text):
        if has_message(text[start:end]):
            text = text[:start] + " " * (end - start) + text[end:]
    for message in compiled(_MESSAGE).finditer(text):
        for branch in compiled(_BRANCH).finditer(text, *message.span("branches")):
            yield branch["selector"], *branch.span("text")
