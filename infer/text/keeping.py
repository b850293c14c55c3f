"""The ways to bring a sentence's spans and terms through a model, from most fluent to surest."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from sampan.infer.results import Flag
from sampan.infer.text.alignment import MOST_CHARACTERS, Alignment, Bounds, is_read
from sampan.infer.text.checks.structure import keeps_structure
from sampan.infer.text.checks.terms import missing_terms
from sampan.infer.text.drafts import Draft, combine
from sampan.infer.text.marked import SLOT, Kind, Marked, Span
from sampan.infer.text.placeholders import Phrases, StandIns, count_runs
from sampan.infer.text.projection import Projected, Projection
from sampan.infer.text.rounds import Rounds, for_all
from sampan.infer.text.traces import Traces
from sampan.infer.writing.languages import is_unspaced
from sampan.infer.writing.sentences import has_words

_MOST_STAND_INS = 8  # models lose one of more than these
_MOST_TERMS = 50  # of a sentence, for the ways whose cost is quadratic in them
_LEAST_TO_REPLACE = 0.6  # of precision and recall. With less, a compound would lose its other half

_Translate = Callable[[list[str]], Rounds[list[Draft[str]]]]
_Align = Callable[[Marked, Marked, Traces], Alignment | None]


class SpanKeeper:
    """The translator of marked sentences, given one of plain texts."""

    def __init__(self, translate_texts: _Translate, source: str, target: str) -> None:
        self._translate_texts, self._source = translate_texts, source
        self._adds_spaces = is_unspaced(source) and not is_unspaced(target)

    def translate(self, sentence: Marked, terms: Mapping[Span, str]) -> Rounds[Draft[Marked]]:
        """The translation with each of the sentence's spans, and these translations of terms."""
        if any(span.kind is Kind.CUT for span in sentence.spans):
            return self._with_cuts(sentence, terms)
        return self._with_terms(sentence, terms) if terms else self._with_spans(sentence)

    def _with_cuts(self, sentence: Marked, terms: Mapping[Span, str]) -> Rounds[Draft[Marked]]:
        """Cuts are placed last, so that they never change the wording."""
        cuts = [span for span in sentence.spans if span.kind is Kind.CUT]
        projection = Projection(sentence, cuts.__contains__)

        def restore(translation: Marked, traces: Traces) -> Marked:
            both = projection.sentence, translation
            alignment = Alignment.by_attention(*both, traces) or Alignment.by_position(*both)
            projected = alignment and projection.restore(translation, alignment)
            return projected.marked if projected else Marked.of(translation, *cuts)

        draft = yield from self.translate(projection.sentence, terms)
        return draft.revised(restore) or draft

    def _with_terms(self, sentence: Marked, terms: Mapping[Span, str]) -> Rounds[Draft[Marked]]:
        """The first way that gives every term.

        The sentence as it is; the aligned words replaced; stand-ins for the terms that are
        missing; their translations in the source; stand-ins for all; phrase by phrase.
        """
        wanted = list(terms.values())
        as_words = {span: span.text for span in terms}
        held = {span: span._replace(text=term) for span, term in terms.items()}

        def complete(translation: Marked, _: Traces = ()) -> Marked | None:
            written = _with_terms_written(translation)
            return None if missing_terms(written.text, wanted) else written

        def replaced(translation: Marked, traces: Traces) -> Marked | None:
            if not (lacking := missing_terms(translation.text, wanted)):
                return translation
            if not (alignment := Alignment.by_attention(plain, translation, traces)):
                return None
            places = {
                bounds: terms[span] for span, bounds in _bounds(sentence) if terms[span] in lacking
            }
            return complete(_replace_terms(translation, alignment, places))

        if len(terms) <= _MOST_TERMS and has_words(sentence.text, self._source):
            first = yield from self._with_spans(plain := _with(sentence, as_words))
            if draft := first.revised(replaced):
                return draft
            lacking = missing_terms(first.best.text, wanted)
            missed = {span: term for span, term in terms.items() if term in lacking}
            for changes in ({span: held[span] for span in missed}, missed):
                attempt = yield from self._with_spans(_with(sentence, as_words | changes))
                if Flag.PROTECTED not in attempt.flags and (draft := attempt.revised(complete)):
                    return draft
        attempt = yield from self._with_spans(_with(sentence, held))
        return attempt.mapped(_with_terms_written)

    def _with_spans(self, sentence: Marked) -> Rounds[Draft[Marked]]:
        """The first way that keeps every span.

        Markup placed by attention; stand-ins; markup placed by position; phrase by phrase.
        """
        if not sentence.spans:
            (plain,) = yield from self._translate_texts([sentence.text])
            return plain.mapped(Marked)

        bare = None
        if len(sentence) <= MOST_CHARACTERS and not all(map(is_read, sentence.spans)):
            projection = Projection(sentence, lambda span: not is_read(span))
            bare = yield from self._with_spans(projection.sentence)
            project = partial(_projected, sentence, projection, bare)
            if draft := project(Alignment.by_attention):
                return draft

        for stand_ins in self._stand_ins(sentence):
            (plain,) = yield from self._translate_texts([stand_ins.text])
            if draft := plain.revised(stand_ins.restore):
                return draft

        if bare and (draft := project(lambda *both: Alignment.by_position(*both[:2]))):
            return draft.flagged(Flag.TAG)
        return (yield from self._in_phrases(sentence))

    def _stand_ins(self, sentence: Marked) -> Iterator[StandIns]:
        """Natural stand-ins, and then placeholders if those are others."""
        if has_words(sentence.text, self._source) and count_runs(sentence) <= _MOST_STAND_INS:
            natural = StandIns(sentence, is_natural=True)
            yield natural
            placeholders = StandIns(sentence, is_natural=False)
            if placeholders.text != natural.text:
                yield placeholders

    def _in_phrases(self, sentence: Marked) -> Rounds[Draft[Marked]]:
        phrases = Phrases(sentence, self._source, self._adds_spaces)
        drafts = yield from for_all(self._translate_texts, phrases.texts)
        draft = combine(list(drafts), phrases.join)
        return draft.flagged(Flag.PROTECTED) if phrases.texts else draft


def _projected(
    sentence: Marked, projection: Projection, bare: Draft[Marked], align: _Align
) -> Draft[Marked] | None:
    """The draft of a bare sentence with its markup again, if that keeps the source's structure."""

    def restore(translation: Marked, traces: Traces) -> Projected | None:
        alignment = align(projection.sentence, translation, traces)
        projected = alignment and projection.restore(translation, alignment)
        return projected if projected and keeps_structure(sentence, projected.marked) else None

    if not (draft := bare.revised(restore)):
        return None
    marked = draft.mapped(lambda projected: projected.marked)
    return marked.flagged(Flag.TAG) if draft.best.is_doubtful else marked


def _replace_terms(
    translation: Marked, alignment: Alignment, terms: Mapping[Bounds, str]
) -> Marked:
    """The translation with terms in place of the words for some runs of its source, if clear."""
    text, source, target = translation.text, alignment.source, alignment.target
    is_free, replacements = np.ones(len(target), bool), []
    for (start, end), term in terms.items():
        words = range(source.before(start), source.before(end))
        match = alignment.match(words, is_free) if words else None
        if match and min(match.precision, match.recall) >= _LEAST_TO_REPLACE:
            is_free[match.words.start : match.words.stop] = False
            first, last = target.extent(match.words)
            if SLOT not in text[first:last] and missing_terms(text[first:last], [term]):
                replacements.append((first, last, term))
    for first, last, term in sorted(replacements, reverse=True):
        text = text[:first] + term + text[last:]
    return translation.with_text(text)


def _bounds(sentence: Marked) -> Iterator[tuple[Span, Bounds]]:
    """Where each term of a sentence is, once all are spelt out."""
    place = 0
    for gap, span in zip(sentence.gaps, sentence.spans, strict=False):
        start = place + len(gap)
        place = start + (len(span.text) if span.kind is Kind.TERM else 1)
        if span.kind is Kind.TERM:
            yield span, (start, place)


def _with(sentence: Marked, changes: Mapping[Span, str | Span]) -> Marked:
    return sentence.replaced(lambda span: changes.get(span, span))


def _with_terms_written(translation: Marked) -> Marked:
    return translation.replaced(lambda span: span.text if span.kind is Kind.TERM else span)
