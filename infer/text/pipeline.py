"""The text pipeline: texts to search requests, and their hypotheses to translations.

It runs no search itself. Its steps are generators that yield requests and are sent their
hypotheses, so each attempt of all the sentences in a window is batched together.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from sampan.infer.glossary import Glossary
from sampan.infer.options import SearchOptions
from sampan.infer.results import Candidate, Flag, Translation
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.terms import missing_terms
from sampan.infer.text.checks.third_script import has_third_script
from sampan.infer.text.drafting import Drafter, Rounds
from sampan.infer.text.drafts import Draft, combine, mean_score
from sampan.infer.text.marked import Kind, Marked, Span, Text
from sampan.infer.text.placeholders import Phrases, StandIns, count_runs
from sampan.infer.text.projection import Projection, replace_terms
from sampan.infer.text.sentences import Sentence, SplitText, count_copied, split_text, whole_text
from sampan.infer.text.spans import icu
from sampan.infer.text.spans.finder import Findings
from sampan.infer.text.spans.masks import as_prose
from sampan.infer.text.tokens.codec import Codec
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.scripts import UNSPACED_LETTERS
from sampan.infer.writing.sentences import has_words

T = TypeVar("T")
U = TypeVar("U")

_MOST_STAND_INS = 8  # models lose one of more than these
_MOST_TERMS = 50  # of a sentence, for the ways whose cost is quadratic in them
_MOST_TASKS = 1 << 14  # at once: each holds kilobytes, and one line may have a great many
_LINK_WITH_PROSE = re.compile(rf"(?i)(https?:|ftp:|www\.).*[{UNSPACED_LETTERS}]$")


class _Prepared(NamedTuple):
    """A text that is ready for the model, and what is known of its result already."""

    split: SplitText
    findings: Findings | None = None
    flags: frozenset[Flag] = frozenset()
    copied: int = 0


class Pipeline:
    """Finds what is not prose in a text, splits it into sentences, and has those drafted.

    There is a codec for each leg of the route. Only the plain text goes through English, so
    spans and terms are put back, and checked, once: in the final translation.
    """

    def __init__(self, codecs: Sequence[Codec], options: SearchOptions, leg: int = 0) -> None:
        self._raw, self._n_best = options.raw, options.n_best
        self._source, self._target_code = codecs[leg].source.code, codecs[-1].target.code
        self._target = plain_code(self._target_code)
        self._protect = [re.compile(pattern, re.MULTILINE) for pattern in options.protect]
        self._glossary = Glossary.of(options.glossary)
        self._glossary.require_direction(self._source, self._target)
        self._adds_spaces = is_unspaced(self._source) and not is_unspaced(self._target_code)
        self._drafter = Drafter(codecs[leg], leg)
        self._from_english: Pipeline | None = None  # one sentence may become several there
        if leg + 1 < len(codecs):
            onward = replace(options, glossary=None, protect=())
            self._from_english = Pipeline(codecs, onward, leg + 1)

    def translate(self, texts: Sequence[Text]) -> Rounds[list[Translation]]:
        """Translate a window of texts. A sentence that is repeated is translated once."""
        sources = list(map(Marked.of, texts))
        if self._raw:
            prepared = [_Prepared(whole_text(source)) for source in sources]
        else:
            drafts = yield from self._translate_messages(sources)
            prepared = [self._prepare(draft.best, draft.flags) for draft in drafts]
        sentences = [sentence for text in prepared for sentence in text.split.sentences]
        remaining = yield from self._map(self._translate_sentence, sentences)
        return [
            self._result(given, text, list(islice(remaining, len(text.split.sentences))))
            for given, text in zip(texts, prepared, strict=True)
        ]

    def _translate_messages(self, sources: Sequence[Marked]) -> Rounds[list[Draft[Marked]]]:
        """The texts with the branches of their ICU messages translated. Those are then literals."""
        drafts = [Draft([(source, None)], set()) for source in sources]
        messages = {
            place: icu.Branches(source)
            for place, source in enumerate(sources)
            if icu.has_message(source.text)
        }
        if branches := [text for message in messages.values() for text in message.texts]:
            remaining = iter((yield from self.translate(branches)))
            for place, message in messages.items():
                results = list(islice(remaining, len(message.texts)))
                joined = message.join([result.marked or Marked("") for result in results])
                flags = {flag for result in results for flag in result.flags}
                drafts[place] = Draft([(joined, None)], flags)
        return drafts

    def _prepare(self, source: Marked, flags: set[Flag]) -> _Prepared:
        findings = Findings(source, self._source, self._protect, self._glossary)
        split = split_text(findings, self._source, self._target_code)
        if has_third_script(as_prose(findings.masked), self._source, self._target):
            flags.add(Flag.SCRIPT)
        if any(_LINK_WITH_PROSE.match(span.text) for span in findings.contents):
            flags.add(Flag.LINK)
        return _Prepared(split, findings, frozenset(flags), count_copied(split, findings))

    def _result(self, given: Text, text: _Prepared, drafts: Sequence[Draft[Marked]]) -> Translation:
        draft = combine(drafts, text.split.join)
        if text.findings and text.findings.marked.spans:
            draft = draft.mapped(text.findings.unfolded)
        candidates = [Candidate(str(marked), score) for marked, score in draft.candidates]
        return Translation(
            *candidates[0],
            flags=tuple(sorted(draft.flags | text.flags)),
            candidates=tuple(candidates) if self._n_best else (),
            marked=draft.best if isinstance(given, Marked) else None,
            copied=text.copied,
        )

    def _translate_sentence(self, sentence: Sentence) -> Rounds[Draft[Marked]]:
        """The translation with the glossary's terms, its marks and its source's spelling."""
        terms = {
            span: self._glossary.translation(span.text) or span.text
            for span in sentence.marked.spans
            if span.kind is Kind.TERM
        }
        if terms:
            draft = yield from self._translate_with_terms(sentence.marked, terms)
        else:
            draft = yield from self._translate_marked(sentence.marked)
        if self._raw:
            return draft
        return draft.mapped(partial(sentence.finish, terms=list(terms.values())))

    def _translate_with_terms(
        self, sentence: Marked, terms: dict[Span, str]
    ) -> Rounds[Draft[Marked]]:
        """The first way that gives every term, from the most fluent to the surest.

        The sentence as it is; the model's own words for the missing terms replaced; stand-ins
        for those; their translations in the source; stand-ins for all; phrase by phrase.
        """
        wanted = list(terms.values())
        as_words = {span: span.text for span in terms}
        held = {span: span._replace(text=term) for span, term in terms.items()}

        def complete(translation: Marked) -> Marked | None:
            written = _with_terms_written(translation)
            return None if missing_terms(written.text, wanted) else written

        if len(terms) <= _MOST_TERMS and has_words(sentence.text, self._source):
            plain = yield from self._translate_marked(_with(sentence, as_words))
            if draft := plain.revised(complete):
                return draft

            lacking = missing_terms(plain.best.text, wanted)
            missed = {span: term for span, term in terms.items() if term in lacking}
            alone = yield from self._map(self._translate_text, [span.text for span in missed])
            forms = [
                (term, [translated.best, span.text, term])
                for (span, term), translated in zip(missed.items(), alone, strict=True)
                if span.text[0].isalnum() and span.text[-1].isalnum()  # unlike C++
            ]
            if draft := plain.revised(lambda written: complete(replace_terms(written, forms))):
                return draft

            for changes in ({span: held[span] for span in missed}, missed):
                attempt = yield from self._translate_marked(_with(sentence, as_words | changes))
                if Flag.PROTECTED not in attempt.flags and (draft := attempt.revised(complete)):
                    return draft
        attempt = yield from self._translate_marked(_with(sentence, held))
        return attempt.mapped(_with_terms_written)

    def _translate_marked(self, sentence: Marked) -> Rounds[Draft[Marked]]:
        """The first way that keeps every span, from the most fluent to the surest.

        Pairs projected; stand-ins; the places of pairs guessed; phrase by phrase.
        """
        if not sentence.spans:
            return (yield from self._translate_text(sentence.text)).mapped(Marked)

        projection, bare = Projection(sentence), None
        if 0 < len(projection) <= _MOST_STAND_INS:
            parts = [projection.sentence, *projection.phrases]
            bare, *drafts = yield from self._map(self._translate_marked, parts)
            phrases = [draft.best for draft in drafts]
            projected = bare.revised(partial(projection.restore, phrases=phrases))
            if projected and Flag.PROTECTED not in projected.flags:
                return projected

        for stand_ins in self._stand_ins(sentence):
            plain = yield from self._translate_text(stand_ins.text)
            if restored := plain.revised(stand_ins.restore):
                return restored

        if bare and (guessed := bare.revised(partial(projection.guess, phrases=phrases))):
            return guessed.flagged(Flag.TAG)
        return (yield from self._translate_phrases(sentence))

    def _stand_ins(self, sentence: Marked) -> Iterator[StandIns]:
        """Natural stand-ins, and then placeholders if those are others."""
        if has_words(sentence.text, self._source) and count_runs(sentence) <= _MOST_STAND_INS:
            natural = StandIns(sentence, is_natural=True)
            yield natural
            placeholders = StandIns(sentence, is_natural=False)
            if placeholders.text != natural.text:
                yield placeholders

    def _translate_phrases(self, sentence: Marked) -> Rounds[Draft[Marked]]:
        phrases = Phrases(sentence, self._source, self._adds_spaces)
        drafts = yield from self._map(self._translate_text, phrases.texts)
        draft = combine(list(drafts), phrases.join)
        return draft.flagged(Flag.PROTECTED) if phrases.texts else draft

    def _translate_text(self, text: str) -> Rounds[Draft[str]]:
        """The draft of a text that has no spans, from every leg of the route."""
        draft = yield from (self._drafter.raw(text) if self._raw else self._drafter.checked(text))
        is_copy = Flag.UNTRANSLATED in draft.flags and draft.best == text
        if self._from_english is None or is_copy:
            return draft
        english, first_score = draft.candidates[0]
        (onward,) = yield from self._from_english.translate([english])
        candidates = [
            (written, mean_score([first_score, score]))
            for written, score in onward.candidates or [(onward.text, onward.score)]
        ]
        flags = draft.flags.union(onward.flags)
        if not self._raw:  # each leg may pass its own check, and the two still lose a name
            flags |= check(text, onward.text, self._source, self._target)
        return Draft(candidates, flags)

    def _map(self, task: Callable[[T], Rounds[U]], items: list[T]) -> Rounds[Iterator[U]]:
        """The task's result for each item."""
        distinct, places = self._distinct(items)
        results: list[U] = []
        for start in range(0, len(distinct) or 1, _MOST_TASKS):
            group = distinct[start : start + _MOST_TASKS]
            results += yield from self._in_lockstep(list(map(task, group)))
        return map(results.__getitem__, places)

    def _in_lockstep(self, tasks: Sequence[Rounds[U]]) -> Rounds[list[U]]:
        """Run the tasks with one search for each round of them all."""
        waiting, results = {index: next(task) for index, task in enumerate(tasks)}, {}
        while True:
            every_request = [request for asked in waiting.values() for request in asked]
            requests, places = self._distinct(every_request)
            found = map((yield requests).__getitem__, places)
            answered, waiting = waiting, {}
            for index, asked in answered.items():
                try:
                    waiting[index] = tasks[index].send(list(islice(found, len(asked))))
                except StopIteration as finished:
                    results[index] = finished.value
            if not waiting:
                return [results[index] for index in range(len(tasks))]

    def _distinct(self, items: list[T]) -> tuple[list[T], Iterable[int]]:
        """The items to work on, and the place of each given item among them."""
        if self._raw:
            return items, range(len(items))
        seen: dict[T, int] = {}
        places = [seen.setdefault(item, len(seen)) for item in items]
        return list(seen), places


def _with(sentence: Marked, changes: Mapping[Span, str | Span]) -> Marked:
    return sentence.replaced(lambda span: changes.get(span, span))


def _with_terms_written(translation: Marked) -> Marked:
    return translation.replaced(lambda span: span.text if span.kind is Kind.TERM else span)
