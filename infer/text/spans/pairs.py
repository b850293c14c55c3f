"""The tidying of pairs and attached spans, so that each stands at the edge of a word."""

from collections.abc import Iterable
from itertools import pairwise

from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.text.spans.masks import (
    ASIDE,
    ATTACHED,
    CLOSING,
    LITERAL,
    OPENING,
    Recogniser,
    compiled,
    mask,
)
from sampan.infer.writing.punctuation import SENTENCE_ENDS
from sampan.infer.writing.scripts import LETTERS_WITHOUT_SPACES

_ENDS = f"[{OPENING}{CLOSING}]"
_LETTER = rf"[\p{{L}}\p{{M}}--[{LETTERS_WITHOUT_SPACES}]]"
# Before a capital that follows a small letter, a tag parts two words, as a menu's links do.
_CUT_WORD = rf"""
    (?<!{_LETTER}) {_LETTER}++
    (?: {_ENDS}++ (?:['’]?(?=\p{{Ll}}) | (?<=\p{{Lu}}{_ENDS}+)(?=\p{{Lu}}++\b)) {_LETTER}++ )++
"""
_CUT_WORD_SIGN = rf"{_ENDS} (?<={_LETTER}.) {_ENDS}*+ ['’]? {_LETTER}"  # far quicker to search for
_WITHOUT_WORDS = rf"""(?P<pair>
    {OPENING} (?:[^\w\t\n\ufdd0-\ufdd7{SENTENCE_ENDS}] | [{{}}] | (?&pair))*+ {CLOSING}
)"""

# A pair around no word has nothing to follow in the translation, so it is one span.
find_empty_pairs = Recogniser(Kind.ASIDE, _WITHOUT_WORDS.replace("{}", ASIDE + ATTACHED))
find_pairs_of_literals = Recogniser(
    Kind.LITERAL, _WITHOUT_WORDS.replace("{}", ASIDE + ATTACHED + LITERAL)
)
# 10<sup>12</sup> and x<sub>i</sub> are values. After a word, an attached span is a note.
find_values_with_scripts = Recogniser(
    Kind.LITERAL,
    rf"""(?<![\d.,A-Za-z])
    (?: \d++(?:[.,]\d++)*+ (?:[kcm]?m)? | [kcm]m | [A-Za-z] | [A-Z]{{2}} | {LITERAL}) {ATTACHED}++
    """,
)


def cut_words(masked: str) -> list[tuple[int, int]]:
    """The bounds of each word that has the end of a pair within it."""
    if not compiled(_CUT_WORD_SIGN).search(masked):
        return []
    return [word.span() for word in compiled(_CUT_WORD).finditer(masked)]


def initials(marked: Marked) -> set[int]:
    """The numbers of the pairs that enclose only a word's first letter, as for a drop cap."""
    pattern = compiled(rf"(?<!\w){OPENING}\p{{L}}{CLOSING}(?=\p{{Ll}})")
    pieces = marked.cut(pair.start() for pair in pattern.finditer(mask(marked)))
    return {piece.spans[0].number for piece in pieces[1:]}


def with_initials(translation: Marked, numbers: set[int]) -> Marked:
    """A translation in which those pairs enclose a first letter again."""
    gaps, spans = translation.gaps, translation.spans
    for place, (span, following) in enumerate(pairwise(spans), 1):
        if span.number in numbers and following.number == span.number:
            gaps[place : place + 2] = gaps[place][:1], gaps[place][1:] + gaps[place + 1]
    return translation.with_text(SLOT.join(gaps))


def with_ends_outside(marked: Marked, bounds: Iterable[tuple[int, int]]) -> Marked:
    """The text with no end of a pair, nor a cut, within these bounds. They keep their order."""
    pieces = marked.cut(place for both in bounds for place in both)
    pieces[1::2] = map(_ends_moved_out, pieces[1::2])
    return Marked.of(*pieces)


def _ends_moved_out(word: Marked) -> Marked:
    before: list[Span] = []
    after: list[Span] = []
    for span in word.spans:
        if span.kind is Kind.OPENING and not after:
            before.append(span)
        elif span.kind in (Kind.OPENING, Kind.CLOSING, Kind.CUT):
            after.append(span)
    ends = {*before, *after}
    return Marked.of(*before, word.replaced(lambda span: "" if span in ends else span), *after)
