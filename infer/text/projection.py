"""Projection: finding a phrase in its sentence's translation, to tag it or to replace it.

The model then reads a sentence as it was written, and translates it better than with placeholders.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from sampan.infer.text.protected import (
    Marked,
    Span,
    find_spans,
    mask,
    ordered_spans,
    substitute,
    within,
)
from sampan.infer.text.recognisers import Role
from sampan.infer.writing.scripts import UNSPACED_LETTERS

Bounds = tuple[int, int]

_WORD = re.compile(rf"[{UNSPACED_LETTERS}]|_+|(?:[^\W_{UNSPACED_LETTERS}]|(?<=\w)['’](?=\w))+")
_LIKENESS_TO_TAG = 0.55
_LIKENESS_TO_REPLACE = 0.7
_LONGEST_ENDING = 2  # letters. A longer word is a compound, whose other half must not be lost
_MOST_WORDS = 200  # of a translation, as the search for a phrase is quadratic


class Projection:
    """A sentence without its paired tags, and the phrase that each pair encloses."""

    def __init__(self, sentence: Marked) -> None:
        text, spans = self._tagged = sentence
        self.pairs, unclosed = list[tuple[Span, Span]](), list[Span]()
        for span in spans:
            if span.role is Role.OPENING:
                unclosed.append(span)
            elif span.role is Role.CLOSING and unclosed:
                self.pairs.append((unclosed.pop(), span))
        self._tags = sorted(tag for pair in self.pairs for tag in pair)
        bare, moved = substitute(text, spans, dict.fromkeys(self._tags, ""))
        self._places = {span: new.start for span, new in zip(spans, moved, strict=True)}
        self.sentence = Marked(bare, tuple(span for span in moved if span.start < span.end))

    @property
    def phrases(self) -> list[Marked]:
        """What each pair of tags encloses."""
        return [self.sentence.part(*map(self._places.__getitem__, pair)) for pair in self.pairs]

    def restore(self, translation: str, phrases: Sequence[str]) -> str | None:
        """The translation with its tags, or None if a translated phrase is not found in turn."""
        found = self._locate(translation, phrases)
        return None if None in found else self._insert(translation, filter(None, found))

    def guess(self, translation: str, phrases: Sequence[str]) -> str | None:
        """Like `restore`, but tags may go as far through the translation as through the source."""
        if not (words := _words(translation)):
            return None
        scale = len(words) / max(len(self.sentence.text.rstrip(".。?？!！")), 1)
        guessed = []
        for opening, closing in self.pairs:
            first = min(round(self._places[opening] * scale), len(words) - 1)
            last = min(max(round(self._places[closing] * scale) - 1, first), len(words) - 1)
            guessed.append((words[first][0], words[last][1]))
        found = (
            own or other
            for own, other in zip(self._locate(translation, phrases), guessed, strict=True)
        )
        return self._insert(translation, found) or self._insert(translation, guessed)

    def _locate(self, translation: str, phrases: Sequence[str]) -> list[Bounds | None]:
        return [
            _locate(translation, [written, source.text], _LIKENESS_TO_TAG)
            for source, written in zip(self.phrases, phrases, strict=True)
        ]

    def _insert(self, translation: str, bounds: Iterable[Bounds]) -> str | None:
        places = {
            tag: at
            for pair, own in zip(self.pairs, bounds, strict=True)
            for tag, at in zip(pair, own, strict=True)
        }
        order = [places[tag] for tag in self._tags]
        if order != sorted(order):
            return None
        for tag in reversed(self._tags):
            at = places[tag]
            translation = translation[:at] + tag.of(self._tagged.text) + translation[at:]
        is_kept = ordered_spans(translation, find_spans(translation)) == ordered_spans(
            *self._tagged
        )
        return translation if is_kept else None


def replace_terms(translation: str, forms: Sequence[tuple[str, Sequence[str]]]) -> str:
    """The translation with each term in place of one of its forms, or of an inflection of one."""
    for term, own in forms:
        start, end = _locate(translation, own, _LIKENESS_TO_REPLACE) or (0, 0)
        words = translation[start:end].lower()
        is_inflection = (
            any(words[:3] in form.lower() for form in own)
            and len(words) <= max(map(len, own)) + _LONGEST_ENDING
            and words.count(" ") <= term.count(" ") + 1
        )
        if words and is_inflection and not within(find_spans(translation), start, end):
            translation = translation[:start] + term + translation[end:]
    return translation


def _likeness(one: str, other: str) -> float:
    """How alike two texts are, from 0 to 1: Dice's coefficient of their pairs of letters."""
    first, second = _bigrams(one), _bigrams(other)
    return 2 * len(first & second) / (len(first) + len(second))


def _locate(translation: str, forms: Sequence[str], least: float) -> Bounds | None:
    """The words that are most like one of the forms, if they have the least likeness."""
    words = _words(translation)[:_MOST_WORDS]
    scores = [
        (_likeness(translation[start:end], form), (start, end))
        for form, size in {form: len(_words(form)) for form in forms}.items()
        for index, (start, _) in enumerate(words)
        for _, end in words[index + max(size - 3, 0) : index + size + 2]
    ]
    score, best = max(scores, key=lambda scored: scored[0], default=(0, None))
    return best if score >= least else None


def _words(text: str) -> list[Bounds]:
    return [word.span() for word in _WORD.finditer(mask(text, find_spans(text)))]


@lru_cache(maxsize=8)  # a form is compared with every run of words
def _bigrams(text: str) -> set[str]:
    letters = f" {' '.join(_WORD.findall(text.lower()))} "
    return {letters[at : at + 2] for at in range(len(letters) - 1)}
