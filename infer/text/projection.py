"""Projection: finding a phrase in its sentence's translation, to enclose it or to replace it.

The model then reads a sentence as it was written, and translates it better than with stand-ins.
A phrase is translated alone, and is found by the likeness of its letters.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from sampan.infer.text.checks.structure import keeps_structure, pairs_in
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.writing.enclosures import kind_of_mark
from sampan.infer.writing.punctuation import BRACKETS, SENTENCE_ENDS, to_ascii
from sampan.infer.writing.scripts import UNSPACED_LETTERS, is_wordlike

Bounds = tuple[int, int]

_WORD = re.compile(
    rf"[{UNSPACED_LETTERS}{SLOT}]|(?:[^\W_{UNSPACED_LETTERS}]|(?<=\w)['’](?=\w)|(?<=\d)[.,](?=\d))+"
)
_LIKENESS_TO_ENCLOSE = 0.55  # "rot" and "roten" have 0.6
_LIKENESS_TO_REPLACE = 0.7  # more, since replacing the wrong word would lose it
_LONGEST_ENDING = 2  # letters. A longer word is a compound, whose other half must not be lost
_MOST_WORDS = 200  # of a translation, as the search for a phrase is quadratic
_LONGEST_WORD = 60  # characters, within which the word before an attached span is sought


class Projection:
    """A sentence without its pairs and attached spans, and the phrase that each belongs to."""

    def __init__(self, source: Marked) -> None:
        self._source, spans = source, source.spans
        # For each phrase, the places among the spans of what goes before it and after it.
        self._ends: list[tuple[int | None, int]] = [*pairs_in(spans)]
        self._ends += [(None, at) for at, span in enumerate(spans) if span.kind is Kind.ATTACHED]
        lifted = {place for ends in self._ends for place in ends}

        first, *gaps = source.gaps
        pieces = [first]
        for place, following in enumerate(gaps):
            if place not in lifted:
                following = SLOT + following
            elif is_wordlike(following[:1]) and is_wordlike("".join(pieces[-3:])[-1:]):
                following = f" {following}"  # only the markup parted these words
            pieces.append(following)
        kept = tuple(span for place, span in enumerate(spans) if place not in lifted)
        self.sentence = Marked("".join(pieces), kept)
        places = list(accumulate(map(len, pieces)))
        self._bounds = [self._phrase_bounds(places, *ends) for ends in self._ends]

    def __len__(self) -> int:
        return len(self._ends)

    @property
    def phrases(self) -> list[Marked]:
        """What each pair encloses, and the word that each attached span follows."""
        return [self.sentence[start:end] for start, end in self._bounds]

    def restore(self, translation: Marked, phrases: Sequence[Marked]) -> Marked | None:
        """The translation with the lifted spans, or None if a translated phrase is not found."""
        found = list(filter(None, self._locate(translation.text, phrases)))
        return self._insert(translation, found) if len(found) == len(self) else None

    def guess(self, translation: Marked, phrases: Sequence[Marked]) -> Marked | None:
        """Like `restore`, but a phrase may be as far through the translation as the source."""
        if not (words := _words(translation.text)):
            return None
        scale = len(words) / max(len(self.sentence.text.rstrip(SENTENCE_ENDS)), 1)
        guessed = []
        for start, end in self._bounds:
            first = min(round(start * scale), len(words) - 1)
            last = min(max(round(end * scale) - 1, first), len(words) - 1)
            guessed.append((words[first][0], words[last][1]))
        located = zip(self._locate(translation.text, phrases), guessed, strict=True)
        likeliest = [found or guess for found, guess in located]
        return self._insert(translation, likeliest) or self._insert(translation, guessed)

    def _phrase_bounds(self, places: Sequence[int], opening: int | None, closing: int) -> Bounds:
        end = places[closing]
        if opening is not None:
            return places[opening], end
        words = list(_WORD.finditer(self.sentence.text, max(end - _LONGEST_WORD, 0), end))
        return words[-1].start() if words else 0, end

    def _locate(self, translation: str, phrases: Sequence[Marked]) -> Iterator[Bounds | None]:
        for source, written in zip(self.phrases, phrases, strict=True):
            yield _locate(translation, [written.text, source.text], _LIKENESS_TO_ENCLOSE)

    def _insert(self, translation: Marked, bounds: Sequence[Bounds]) -> Marked | None:
        # Where several go at one place, those that end a phrase are first, in the source's order.
        insertions = []
        for (opening, closing), words, phrase in zip(self._ends, bounds, self.phrases, strict=True):
            start, end = _with_marks_of(phrase.text, translation.text, *words)
            insertions.append((end, False, closing))
            if opening is not None:
                insertions.append((start, True, opening))
        insertions.sort()
        first, *pieces = translation.cut(place for place, _, _ in insertions)
        parts: list[Marked | Span] = [first]
        for (_, _, index), following in zip(insertions, pieces, strict=True):
            parts += [self._source.spans[index], following]
        restored = Marked.of(*parts)
        return restored if keeps_structure(self._source, restored) else None


def replace_terms(translation: Marked, forms: Sequence[tuple[str, Sequence[str]]]) -> Marked:
    """The translation with each term in place of one of its forms, or of an inflection of one."""
    text = translation.text
    for term, known in forms:
        start, end = _locate(text, known, _LIKENESS_TO_REPLACE) or (0, 0)
        words = text[start:end].lower()
        is_inflection = (
            any(words[:3] in form.lower() for form in known)
            and len(words) <= max(map(len, known)) + _LONGEST_ENDING
            and words.count(" ") <= term.count(" ") + 1
        )
        if words and is_inflection and SLOT not in words:
            text = text[:start] + term + text[end:]
    return translation.with_text(text)


def _with_marks_of(phrase: str, translation: str, start: int, end: int) -> Bounds:
    """Some words' bounds, with the signs and brackets that their source has at its edges."""
    if not (words := _words(phrase)):
        return start, end
    leading, trailing = phrase[: words[0][0]], phrase[words[-1][1] :]
    before = translation[max(start - len(leading) - 1, 0) : start]
    start -= _length_of_marks(before[::-1], leading)
    end += _length_of_marks(translation[end : end + len(trailing) + 1], trailing)
    for opener, closer in BRACKETS:
        surplus = translation.count(opener, start, end) - translation.count(closer, start, end)
        if surplus > 0 and closer in phrase:
            end = max(end, translation.find(closer, end) + 1)
        elif surplus < 0 and opener in phrase and opener in translation[:start]:
            start = translation.rindex(opener, 0, start)
    return start, end


def _length_of_marks(text: str, marks: str) -> int:
    """How much of a text's start is some of these marks, in any language's form, and spaces."""
    wanted = [kind_of_mark(mark) for mark in to_ascii(marks) if not mark.isspace()]
    length = 0
    for place, character in enumerate(text, 1):
        kind = kind_of_mark(to_ascii(character)[0])
        if kind in wanted:
            wanted.remove(kind)
            length = place
        elif not character.isspace():
            break
    return length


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
    return [word.span() for word in _WORD.finditer(text)]


@lru_cache(maxsize=8)  # a form is compared with every run of words
def _bigrams(text: str) -> set[str]:
    letters = f" {' '.join(_WORD.findall(text.lower()))} "
    return {letters[at : at + 2] for at in range(len(letters) - 1)}
