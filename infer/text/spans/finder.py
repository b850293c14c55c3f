"""The search of one text for spans, from the surest sign to the most general rule."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from sampan.infer.glossary import Glossary
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.text.spans import icu, labels, literals, markup, pairs
from sampan.infer.text.spans.masks import ASIDE, BREAK, CLOSING, OPENING, Found, compiled, mask
from sampan.infer.writing.code import code_runs
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import UNSPACED_LETTERS
from sampan.infer.writing.sentences import has_words
from sampan.infer.writing.verbatim import find_verbatim

# These take their meaning from their order: %s, {}, Lisp's ~A and a terminal's colours.
_POSITIONAL = re.compile(r"%(?!\d+\$|[({])\S|\{[}:]|~[A-Za-z]|\x1b|\A\{%")
# Sentences of nothing but words, numbers and stops, as most are, need no search. They begin
# with a capitalised word and end with a stop, unlike a command or a line of SQL.
_PLAIN = rf"""(?=["“„]?\p{{Lu}}[\p{{Ll}}'’ ]) {literals.ORDINARY_TOKENS} (?<=[.?!]["”“]?)"""
_PLAIN_UNSPACED = rf"""(?:
    [{UNSPACED_LETTERS}{WIDE_SENTENCE_ENDS}，；：“”「」《》·]++ | [0-9]++(?!·)
  | 、(?<![0-9{labels.HAN_DIGITS}十]、)                                     # unlike a list's marker
)*+"""
_STRUCTURE = OPENING + CLOSING + BREAK


class Findings:
    """A text with a span for all that is not prose. Their numbers count down from -1.

    A new span may take in earlier ones. `unfolded` gives back what each stands for.
    """

    def __init__(
        self,
        source: Marked,
        language: str,
        protect: Sequence[re.Pattern[str]] = (),
        glossary: Glossary | None = None,
    ) -> None:
        self.marked, self.masked = source, mask(source)
        self.contents: dict[Span, Marked] = {}
        self.code: set[Span] = set()  # the spans that are lines of code, or comments
        self.has_emptied_pair = False  # a word or a term was in two pairs, and one has it all
        self._initials: set[int] = set()

        for pattern in protect:
            self._claim(_matches(pattern, self.masked))
        plain = compiled(_PLAIN_UNSPACED if is_unspaced(language) else _PLAIN)
        if glossary or not plain.fullmatch(self.masked):
            self._find_all(language, glossary)

    def unfolded(self, marked: Marked) -> Marked:
        """A translation of the text, or a part of it, with only the spans that it was given."""
        if self._initials:
            marked = pairs.with_initials(marked, self._initials)
        return self._unfolded(marked)

    def _unfolded(self, marked: Marked) -> Marked:
        return marked.replaced(
            lambda span: self._unfolded(self.contents[span]) if span.number < 0 else span
        )

    def _find_all(self, language: str, glossary: Glossary | None) -> None:
        self._find_code()
        if self.marked.spans or compiled(markup.SIGN).search(self.masked):
            for recognise in markup.RECOGNISERS:
                self._claim(recognise(self.masked))
        self._join_cut_words(language)
        self._claim(labels.find_bullets(self.masked))
        self._claim(labels.find_markers(self.masked))
        by_rule = self._find_literals(plain_code(language))
        if glossary:
            self._find_terms(glossary, by_rule)
        if self.marked.spans:
            self._claim(pairs.find_empty_pairs(self.masked), is_whole=True)
            self._claim(pairs.find_pairs_of_literals(self.masked), is_whole=True)
            self._claim(pairs.find_values_with_scripts(self.masked))
        if "  " in self.masked:
            self._claim(labels.find_columns(self.masked))
        if self.marked.spans:
            self._claim(labels.find_outer_literals(self.masked))

    def _find_code(self) -> None:
        found = [
            Found(start, end, _kind_of_verbatim(self.masked[start:end], is_block))
            for start, end, is_block in find_verbatim(self.masked)
        ]
        self.code.update(span for span in self._claim(found) if span.kind is Kind.BREAK)
        if icu.has_message(self.masked):
            self._claim(icu.find_messages(self.masked))
        self.code.update(self._claim(Found(*run, Kind.BREAK) for run in code_runs(self.masked)))

    def _join_cut_words(self, language: str) -> None:
        """A word that a pair cuts is read whole, if it is to be translated."""
        words = pairs.cut_words(self.masked) if self.marked.spans else []
        if words := [word for word in words if has_words(self.masked[slice(*word)], language)]:
            self._initials = pairs.initials(self.marked)
            self._move_ends_out_of(words)

    def _find_literals(self, language: str) -> set[Span]:
        self._claim(labels.find_blanks(self.masked))
        self._claim(literals.find_calculations(self.masked))
        return set(self._claim(literals.find_literals(self.masked, language)))

    def _find_terms(self, glossary: Glossary, by_rule: set[Span]) -> None:
        """A term may be cut by a pair, and may hold literals that only the rule found, as C++."""
        terms = _terms(glossary, self.marked, by_rule)
        if terms and any(sign in self.masked for sign in (OPENING, CLOSING, ASIDE)):
            self._move_ends_out_of(terms)
            terms = _terms(glossary, self.marked, by_rule)
        self._claim(Found(*bounds, Kind.TERM) for bounds in terms)

    def _move_ends_out_of(self, bounds: Iterable[tuple[int, int]]) -> None:
        empty_pairs = self.masked.count(OPENING + CLOSING)
        self._set(pairs.with_ends_outside(self.marked, bounds))
        self.has_emptied_pair |= self.masked.count(OPENING + CLOSING) > empty_pairs

    def _claim(self, found: Iterable[Found], is_whole: bool = False) -> list[Span]:
        """Make a span of each find, and return those.

        A span that can move must hide neither a break nor half a pair, so it is cut at them
        unless it `is_whole`.
        """
        finds = sorted(found)
        if not finds:
            return []
        finds = list(_without_overlaps(finds if is_whole else self._cut_at_structure(finds)))
        pieces = self.marked.cut(place for find in finds for place in find[:2])
        numbers: dict[int | None, int] = {}  # by where each was found
        spans = []
        for find, content in zip(finds, pieces[1::2], strict=True):
            number = numbers[find.start] = numbers.get(find.opening, -1 - len(self.contents))
            text = find.reading if find.kind is Kind.SPELLING else str(content)
            is_ordered = any(span.is_ordered for span in content.spans) or (
                find.kind in (Kind.LITERAL, Kind.ASIDE) and bool(_POSITIONAL.search(text))
            )
            spans.append(Span(find.kind, number, text, is_ordered))
            self.contents[spans[-1]] = content
        pieces[1::2] = map(Marked.of, spans)
        self._set(Marked.of(*pieces))
        return spans

    def _cut_at_structure(self, finds: Iterable[Found]) -> Iterator[Found]:
        for find in finds:
            text, start = self.masked[find.start : find.end], find.start
            if find.kind is Kind.BREAK or not any(sign in text for sign in _STRUCTURE):
                yield find
                continue
            for is_structure, characters in groupby(text, _STRUCTURE.__contains__):
                end = start + len(list(characters))
                if not is_structure:
                    yield Found(start, end, Kind.LITERAL)
                start = end

    def _set(self, marked: Marked) -> None:
        self.marked, self.masked = marked, mask(marked)


def _matches(pattern: re.Pattern[str], masked: str) -> Iterator[Found]:
    """The matches of a user's pattern. One of several lines stands between sentences."""
    for match in pattern.finditer(masked):
        if match[0]:
            yield Found(*match.span(), Kind.BREAK if "\n" in match[0] else Kind.LITERAL)


def _kind_of_verbatim(text: str, is_block: bool) -> Kind:
    is_comment = text.startswith("<!--")
    if is_block or (is_comment and "\n" in text):
        return Kind.BREAK
    return Kind.ASIDE if is_comment else Kind.LITERAL


def _without_overlaps(finds: Iterable[Found]) -> Iterator[Found]:
    end = 0
    for find in finds:
        if find.start >= end:
            yield find
            end = find.end


def _terms(glossary: Glossary, marked: Marked, readable: set[Span]) -> list[tuple[int, int]]:
    """The bounds of a text's terms, in order. Of matches that overlap, the longest wins."""
    if marked.spans:
        matches = _matches_across_spans(glossary, marked, readable)
    else:
        matches = glossary.matches(marked.text)
    terms, is_taken = [], bytearray(len(marked))
    for start, end in sorted(matches, key=lambda bounds: bounds[0] - bounds[1]):
        if not any(is_taken[start:end]):
            is_taken[start:end] = b"\1" * (end - start)
            terms.append((start, end))
    return sorted(terms)


def _matches_across_spans(
    glossary: Glossary, marked: Marked, readable: set[Span]
) -> Iterator[tuple[int, int]]:
    """The matches in the text as it reads, if they begin and end outside its spans."""
    spans, readings, size = iter(marked.spans), [], 0
    starts: dict[int, int] = {}  # from places in the reading to those in the text
    ends: dict[int, int] = {}
    for place, reading in enumerate(marked.text):
        if reading == SLOT:
            span = next(spans)
            if span.kind in (Kind.OPENING, Kind.CLOSING, Kind.CUT):
                continue
            reading = span.text if span.kind is Kind.SPELLING or span in readable else SLOT
        if reading:
            starts[size] = place
            size += len(reading)
            ends[size] = place + 1
            readings.append(reading)
    for start, end in glossary.matches("".join(readings)):
        if start in starts and end in ends:
            yield starts[start], ends[end]
