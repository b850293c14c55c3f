"""A text as its sentences and the gaps around them. Models drop all but one sentence of a line."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.text.spans import icu, labels, masks, spellings
from sampan.infer.text.spans.finder import Findings
from sampan.infer.text.spans.masks import CLOSING, OPENING, as_prose, mask
from sampan.infer.writing import enclosures
from sampan.infer.writing.enclosures import InnerMark, PairedMark
from sampan.infer.writing.languages import is_unspaced
from sampan.infer.writing.punctuation import with_ending_of
from sampan.infer.writing.scripts import UNSPACED_LETTERS
from sampan.infer.writing.sentences import TERM, sentence_bounds

_NOTHING = Marked("")
_PAIR_END = re.compile(f"[{OPENING}{CLOSING}]")
_NO_GAPS = [_NOTHING, _NOTHING]
_WORD = re.compile(r"[^\W\d_]{2}")
# Four words in a row, or as much in Chinese. A command or a template's tag seldom has so many.
_PHRASE = re.compile(rf"\b(?:[^\W\d_]++,? ){{3}}[^\W\d_]|[{UNSPACED_LETTERS}]{{5}}")


class Sentence(Struct, frozen=True, gc=False):
    """A part of a text that is translated on its own."""

    marked: Marked  # what the model reads
    opening: Marked = _NOTHING  # the marks that enclose it, as the target has them
    closing: Marked = _NOTHING
    inner_marks: tuple[InnerMark, ...] = ()
    is_followed: bool = False  # by a label or markup on its line, so it gains no full stop
    escapes: tuple[tuple[str, str], ...] = ()  # a character, and how the source wrote it
    access_key: str = ""  # the mark and its letter, as in &O

    def finish(self, translation: Marked, terms: Sequence[str] = ()) -> Marked:
        """Its translation with its marks, in its spelling. The glossary's `terms` stay whole."""
        text = translation.text
        if self.inner_marks or enclosures.has_stray_quote(text, self.marked.text):
            masked = as_prose(mask(translation))
            for term in terms:
                masked = masked.replace(term, TERM * len(term))
            text = enclosures.pair_up(text, masked, self.inner_marks)
        if self.is_followed:
            text = with_ending_of(self.marked.text, text)
        if self.access_key:
            text = spellings.with_access_key(text, *self.access_key)
        translation = translation.with_text(text)
        if self.opening or self.closing:
            translation = Marked.of(self.opening, translation, self.closing)
        return spellings.escaped(translation, dict(self.escapes)) if self.escapes else translation


class SplitText(Struct, frozen=True, gc=False):
    """Sentences, and the gaps before, between and after them, as the target has those."""

    sentences: list[Sentence]
    gaps: list[Marked]
    bounds: Sequence[tuple[int, int]] = ()  # of each sentence in its text

    def join(self, translations: Sequence[Marked]) -> Marked:
        """The whole, from a translation of each sentence."""
        if len(translations) == 1 and self.gaps == _NO_GAPS:
            return translations[0]
        parts = [self.gaps[0]]
        for translation, gap in zip(translations, self.gaps[1:], strict=True):
            parts += [translation, gap]
        return Marked.of(*parts)


def whole_text(text: Marked) -> SplitText:
    """A text as one sentence, or as none if it is blank."""
    if not text.text.strip():
        return SplitText([], [text])
    start, end = len(text) - len(text.text.lstrip()), len(text.text.rstrip())
    if end - start == len(text):  # as most are
        return SplitText([Sentence(text)], _NO_GAPS, [(start, end)])
    before, sentence, after = text.cut([start, end])
    return SplitText([Sentence(sentence)], [before, after], [(start, end)])


def split_text(findings: Findings, source: str, target: str) -> SplitText:
    """Split a text into sentences, never inside a span."""
    marked, prose = findings.marked, as_prose(findings.masked)
    marks = enclosures.find_marks(prose)
    bounds = list(_bounds(findings.masked, prose, marks, source))
    if not bounds:
        return SplitText([], [marked])
    if not (marks or marked.spans) and bounds == [(0, 0, len(marked), len(marked))]:
        # Most lines, at a fraction of the cost.
        return SplitText([Sentence(marked)], _NO_GAPS, [(0, len(marked))])
    marked = _with_outer_marks_converted(marked, marks, bounds, source, target)
    pieces = marked.cut(place for places in bounds for place in places)
    gaps, escapes = pieces[::4], _escapes(findings)

    sentences = []
    for index, (_, start, end, _) in enumerate(bounds):
        opening, inside, closing, following = pieces[4 * index + 1 : 4 * index + 5]
        rest_of_line = following.text.partition("\n")[0]
        sentence = Sentence(
            inside.replaced(_as_read),
            opening,
            closing,
            enclosures.inner_marks(prose, marks, start, end, source, target) if marks else (),
            is_followed=SLOT in rest_of_line,
            escapes=escapes,
            access_key=_access_key(inside, findings),
        )
        sentences.append(sentence)
    inner_bounds = [(start, end) for _, start, end, _ in bounds]
    return SplitText(sentences, _translated_gaps(gaps, source, target), inner_bounds)


def count_copied(split: SplitText, findings: Findings) -> int:
    """How many lines have words that the model never reads: code, or another language's prose.

    Prose within a span counts too, since a stray `{{` may have taken it in.
    """
    if split.gaps is _NO_GAPS:  # one sentence, with no span
        return 0

    def seen(span: Span) -> str:
        is_all_there_is = span.kind is Kind.LITERAL and not split.sentences
        is_copied = span in findings.code or (is_all_there_is and not icu.has_message(span.text))
        return span.text if is_copied else hidden_prose(span)

    def hidden_prose(span: Span) -> str:
        is_found = span.number < 0 and span.kind in (Kind.LITERAL, Kind.ASIDE)
        if not is_found or icu.has_message(span.text):
            return " "
        return "\n".join(filter(_PHRASE.search, span.text.split("\n")))

    gaps = (gap.replaced(seen).text for gap in split.gaps if gap.text)
    lines = (line for gap in gaps for line in gap.split("\n"))
    count = sum(1 for line in lines if _WORD.search(line))
    if findings.contents:
        spans = (span for sentence in split.sentences for span in sentence.marked.spans)
        count += sum(len(hidden_prose(span).strip().splitlines()) for span in spans)
    return count


def _bounds(
    masked: str, prose: str, marks: dict[int, PairedMark], language: str
) -> Iterator[tuple[int, int, int, int]]:
    """For each sentence: where its enclosing marks begin, its own bounds, and where they end."""
    for first, last in sentence_bounds(prose, language, marks):
        start, end = enclosures.unenclosed(prose, marks, first, last) if marks else (first, last)
        start, end = _with_partners(masked, start, end)
        yield min(first, start), start, end, max(last, end)


def _with_partners(masked: str, start: int, end: int) -> tuple[int, int]:
    """A sentence's bounds with the ends of pairs that adjoin it, if their partners are within."""
    unclosed = unopened = 0
    for sign in _PAIR_END.findall(masked, start, end):
        if sign == OPENING:
            unclosed += 1
        elif unclosed:
            unclosed -= 1
        else:
            unopened += 1
    while unopened and masked[start - 1 : start] == OPENING:
        start, unopened = start - 1, unopened - 1
    while unclosed and masked[end : end + 1] == CLOSING:
        end, unclosed = end + 1, unclosed - 1
    return start, end


def _with_outer_marks_converted(
    marked: Marked,
    marks: dict[int, PairedMark],
    bounds: Sequence[tuple[int, int, int, int]],
    source: str,
    target: str,
) -> Marked:
    """The text with the marks that enclose its sentences as the target writes them."""
    if not marks:
        return marked
    characters = list(marked.text)
    for first, start, end, last in bounds:
        for place in (*range(first, start), *range(end, last)):
            if place in marks and characters[place] != SLOT:
                opens = marks[place].opens
                characters[place] = enclosures.in_target(characters[place], opens, source, target)
    return marked.with_text("".join(characters))


def _as_read(span: Span) -> str | Span:
    return span.text if span.kind is Kind.SPELLING else span


def _escapes(findings: Findings) -> tuple[tuple[str, str], ...]:
    spelt = {
        span.text: content.text
        for span, content in findings.contents.items()
        if span.kind is Kind.SPELLING and span.text in spellings.ESCAPED_AGAIN
    }
    return tuple(spelt.items())


def _access_key(sentence: Marked, findings: Findings) -> str:
    for span, following in zip(sentence.spans, sentence.gaps[1:], strict=True):
        if span.kind is Kind.SPELLING and findings.contents[span].text in spellings.ACCESS_MARKS:
            return findings.contents[span].text + (following[:1] or "?")
    return ""


def _translated_gaps(gaps: Sequence[Marked], source: str, target: str) -> list[Marked]:
    """The gaps with the spaces that the target puts between sentences."""
    from_unspaced, to_unspaced = is_unspaced(source), is_unspaced(target)
    translated = []
    for index, gap in enumerate(gaps):
        is_first, is_last = index == 0, index == len(gaps) - 1
        if gap.text in ("", " ", "\u3000") and not (is_first or is_last):
            if not to_unspaced:
                gap = Marked(" ")
            elif not from_unspaced:  # within Chinese, a space is punctuation
                gap = _NOTHING
        elif gap and from_unspaced and not to_unspaced:
            gap = _with_spaces(gap, is_first, is_last).replaced(labels.in_roman_numerals)
        translated.append(gap)
    return translated


def _with_spaces(gap: Marked, is_first: bool, is_last: bool) -> Marked:
    """A gap from Chinese or Japanese, with a space where it would run into a sentence."""
    masked = mask(gap)
    start = len(masked) - len(masked.lstrip(CLOSING + masks.ATTACHED))  # these cling to a sentence
    end = max(len(masked.rstrip(OPENING)), start)
    before, middle, after = gap.cut([start, end])
    is_inner = not (is_first or is_last)
    if not middle:
        return Marked.of(before, " " if is_inner else "", after)

    def runs_into_sentence(edge: str, seen: str) -> bool:
        if seen.isspace() or edge == masks.BREAK or "\\" in str(middle):
            return False
        return is_inner or edge.isalnum() or edge in (masks.LITERAL, masks.LABEL)

    seen = str(middle)
    left = " " if not is_first and runs_into_sentence(masked[start], seen[:1]) else ""
    right = " " if not is_last and runs_into_sentence(masked[end - 1], seen[-1:]) else ""
    middle = middle.with_text(middle.text.replace(f"{SLOT}。", f"{SLOT}."))
    return Marked.of(before, left, middle, right, after)
