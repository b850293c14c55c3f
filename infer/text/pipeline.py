"""The text pipeline: lines to search requests, and their hypotheses to translations.

It runs no search itself. Its steps are generators that yield requests and are sent their
hypotheses, so each attempt of all the sentences in a window is batched together.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from sampan.infer.options import SearchOptions
from sampan.infer.results import Candidate, Flag, Translation
from sampan.infer.text import marked
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.third_script import has_third_script
from sampan.infer.text.drafting import Drafter, Rounds
from sampan.infer.text.drafts import Draft, combine
from sampan.infer.text.glossary import Glossary, missing_terms
from sampan.infer.text.icu import IcuMessages
from sampan.infer.text.marked import Kind, Text
from sampan.infer.text.placeholders import Phrases, Placeholders
from sampan.infer.text.projection import Projection, replace_terms
from sampan.infer.text.protected import Marked, Span, mask, substitute
from sampan.infer.text.recognisers import Role
from sampan.infer.text.sentences import Sentence, SplitLine, split_line, whole_line
from sampan.infer.text.tokens.codec import Codec
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.sentences import has_words

T = TypeVar("T")

_MOST_PLACEHOLDERS = 8  # models lose one of more than these
_MOST_TERMS = 50  # of a sentence, for the ways whose cost is quadratic in them
_MOST_TASKS = 1 << 14  # at once: each holds kilobytes, and one line may have a great many


class Pipeline:
    """Splits lines into sentences, protects what is not prose, and has the rest drafted.

    There is a codec for each leg of the route. Only the plain text goes through English, so
    markup and terms are put back, and checked, once: in the final translation.
    """

    def __init__(self, codecs: Sequence[Codec], options: SearchOptions, leg: int = 0) -> None:
        self._raw, self._n_best = options.raw, options.n_best
        self._source, self._target_code = codecs[leg].source.code, codecs[-1].target.code
        self._target = plain_code(self._target_code)
        self._glossary = Glossary.of(options.glossary)
        self._glossary.require_direction(self._source, self._target)
        self._from_unspaced = is_unspaced(self._source)
        self._joiner = "" if is_unspaced(self._target_code) else " "
        self._adds_spaces = self._from_unspaced and bool(self._joiner)
        self._drafter = Drafter(codecs[leg], leg)
        self._from_english: Pipeline | None = None  # one sentence may become several there
        if leg + 1 < len(codecs):
            self._from_english = Pipeline(codecs, replace(options, glossary=None), leg + 1)

    def translate(self, texts: Sequence[Text]) -> Rounds[list[Translation]]:
        """Translate a window of texts. A sentence that is repeated is translated once."""
        results = yield from self._translate_lines(list(map(_spelt, texts)))
        return list(map(_read, texts, results))

    def _translate_lines(self, lines: Sequence[str]) -> Rounds[list[Translation]]:
        if self._raw:
            split = list(map(whole_line, lines))
        else:
            texts = yield from self._translate_messages(lines)
            split = list(map(self._split, texts))
        sentences = [sentence for line in split for sentence in line.sentences]
        task = self._translate_raw if self._raw else self._translate_sentence
        drafts = yield from self._map(task, sentences)
        return [self._join(line, list(islice(drafts, len(line.sentences)))) for line in split]

    def _translate_messages(self, lines: Sequence[str]) -> Rounds[list[Translation]]:
        """The lines with the branches of their ICU messages translated, which protects them."""
        texts, found = list(map(Translation, lines)), dict(enumerate(map(IcuMessages.find, lines)))
        if branches := [text for own in found.values() if own for text in own.branches]:
            translations = iter((yield from self.translate(branches)))
            for place, own in found.items():
                if own:
                    written = list(islice(translations, len(own.branches)))
                    flags = tuple(flag for branch in written for flag in branch.flags)
                    texts[place] = Translation(own.join([one.text for one in written]), flags=flags)
        return texts

    def _split(self, line: Translation) -> SplitLine:
        split = split_line(line.text, self._source, self._target_code, self._glossary)
        is_foreign = has_third_script(line.text, self._source, self._target)
        flags = (*split.flags, *line.flags, *[Flag.SCRIPT] * is_foreign)
        return split._replace(flags=flags) if flags else split

    def _map(self, task: Callable[[T], Rounds[Draft]], items: list[T]) -> Rounds[Iterator[Draft]]:
        """The task's result for each item."""
        distinct, places = self._distinct(items)
        drafts: list[Draft] = []
        for start in range(0, len(distinct) or 1, _MOST_TASKS):
            group = distinct[start : start + _MOST_TASKS]
            drafts += yield from self._in_lockstep(list(map(task, group)))
        return map(drafts.__getitem__, places)

    def _in_lockstep(self, tasks: Sequence[Rounds[Draft]]) -> Rounds[list[Draft]]:
        """Run the tasks with one search for each round of them all."""
        waiting, drafts = {index: next(task) for index, task in enumerate(tasks)}, {}
        while True:
            requests, places = self._distinct([one for own in waiting.values() for one in own])
            found = map((yield requests).__getitem__, places)
            answered, waiting = waiting, {}
            for index, own in answered.items():
                try:
                    waiting[index] = tasks[index].send(list(islice(found, len(own))))
                except StopIteration as finished:
                    drafts[index] = finished.value
            if not waiting:
                return [drafts[index] for index in range(len(tasks))]

    def _translate_raw(self, sentence: Sentence) -> Rounds[Draft]:
        return self._translate_text(sentence.text)

    def _translate_sentence(self, sentence: Sentence) -> Rounds[Draft]:
        """The translation with the glossary's terms, its marks and its source's spelling."""
        text, spans = sentence.marked
        terms = {
            span: self._glossary.translation(span.of(text)) or ""
            for span in spans
            if span.role is Role.TERM
        }
        task = (
            self._translate_with_terms(sentence.marked, terms)
            if terms
            else self._translate_marked(sentence.marked)
        )
        candidates, flags = yield from task
        wanted = list(terms.values())
        return Draft(
            [Candidate(sentence.finish(text, wanted), score) for text, score in candidates], flags
        )

    def _translate_with_terms(self, sentence: Marked, terms: dict[Span, str]) -> Rounds[Draft]:
        """The first way that gives every term, from the most fluent to the surest.

        The sentence as it is; the model's own words for the missing terms replaced; placeholders
        for those; their translations in the source; placeholders for all; phrase by phrase.
        """
        wanted, text = list(terms.values()), sentence.text

        def complete(written: str) -> str | None:
            return None if missing_terms(written, wanted) else written

        if len(terms) <= _MOST_TERMS and has_words(mask(*sentence), self._source):
            plain = yield from self._translate_marked(sentence.without(terms))
            if draft := plain.revised(complete):
                return draft
            lacking = missing_terms(plain.text, wanted)
            missed = {span: term for span, term in terms.items() if term in lacking}
            alone = yield from self._map(self._translate_text, [span.of(text) for span in missed])
            forms = [
                (term, [own.text, span.of(text), term])
                for (span, term), own in zip(missed.items(), alone, strict=True)
                if span.of(text)[0].isalnum() and span.of(text)[-1].isalnum()  # unlike C++
            ]
            if draft := plain.revised(lambda written: complete(replace_terms(written, forms))):
                return draft
            held = substitute(*sentence.without(terms.keys() - missed.keys()), missed)
            inserted = held.without({span for span in held.spans if span.role is Role.TERM})
            for attempt in (held, inserted):
                own = yield from self._translate_marked(attempt)
                if Flag.PROTECTED not in own.flags and (draft := own.revised(complete)):
                    return draft
        held = substitute(*sentence, terms)
        draft = yield from self._translate_marked(held)
        return draft.revised(complete) or (yield from self._translate_phrases(held))

    def _translate_marked(self, sentence: Marked) -> Rounds[Draft]:
        """The first way that keeps every span, from the most fluent to the surest.

        Paired tags projected; placeholders; the places of paired tags guessed; phrase by phrase.
        """
        if not sentence.spans:
            return (yield from self._translate_text(sentence.text))
        projection, whole = Projection(sentence), None
        if 0 < len(projection.pairs) <= _MOST_PLACEHOLDERS:
            parts = [projection.sentence, *projection.phrases]
            whole, *drafts = yield from self._map(self._translate_marked, parts)
            phrases = [draft.text for draft in drafts]
            tagged = whole.revised(partial(projection.restore, phrases=phrases))
            if tagged and Flag.PROTECTED not in tagged.flags:
                return tagged
        placeholders = Placeholders(sentence)
        if len(placeholders) <= _MOST_PLACEHOLDERS and has_words(mask(*sentence), self._source):
            draft = yield from self._translate_text(placeholders.text)
            if restored := draft.revised(placeholders.restore):
                return restored
        if whole and (tagged := whole.revised(partial(projection.guess, phrases=phrases))):
            return Draft(tagged.candidates, tagged.flags | {Flag.TAG})
        return (yield from self._translate_phrases(sentence))

    def _translate_phrases(self, sentence: Marked) -> Rounds[Draft]:
        phrases = Phrases(sentence, self._source, self._adds_spaces)
        drafts = yield from self._map(self._translate_text, phrases.texts)
        candidates, flags = combine(list(drafts), phrases.join)
        return Draft(candidates, flags | {Flag.PROTECTED} if phrases.texts else flags)

    def _translate_text(self, text: str) -> Rounds[Draft]:
        """The draft of a text that has no spans, from every leg of the route."""
        draft = yield from (self._drafter.raw(text) if self._raw else self._drafter.checked(text))
        is_copy = Flag.UNTRANSLATED in draft.flags and draft.text == text
        if self._from_english is None or is_copy:
            return draft
        (onward,) = yield from self._from_english.translate([draft.text])
        candidates = [
            Candidate(written, (draft.candidates[0].score + score) / 2)
            for written, score in onward.candidates or [(onward.text, onward.score)]
        ]
        flags = draft.flags.union(onward.flags)
        if not self._raw:  # each leg may pass its own check, and the two still lose a name
            flags |= check(text, onward.text, self._source, self._target)
        return Draft(candidates, flags)

    def _join(self, line: SplitLine, drafts: Sequence[Draft]) -> Translation:
        first, *rest = line.translated_gaps(self._joiner, self._from_unspaced)
        candidates, flags = combine(
            drafts, lambda texts: first + "".join(map(str.__add__, texts, rest))
        )
        ranked = tuple(candidates) if self._n_best else ()
        return Translation(*candidates[0], tuple(sorted(flags.union(line.flags))), ranked)

    def _distinct(self, items: list[T]) -> tuple[list[T], Iterable[int]]:
        """The items to work on, and the place of each given item among them."""
        if self._raw:
            return items, range(len(items))
        seen: dict[T, int] = {}
        places = [seen.setdefault(item, len(seen)) for item in items]
        return list(seen), places


def _tag(span: marked.Span) -> str:
    forms = {
        Kind.OPENING: "<{}>",
        Kind.CLOSING: "</{}>",
        Kind.ATTACHED: "</{}>",
        Kind.ASIDE: "<i{}/>",
        Kind.BREAK: "<br {}>",
    }
    return forms.get(span.kind, "<{}/>").format(900_000 + span.number)


def _spelt(text: Text) -> str:
    return text if isinstance(text, str) else text.replaced(_tag).text


def _read(source: Text, result: Translation) -> Translation:
    if isinstance(source, str):
        return result
    spans = {_tag(span): span for span in source.spans}
    parts = re.split(r"(<(?:/|i|br )?9\d{5}/?>)", result.text)
    written = marked.Marked.of(*(spans.get(part, part) for part in parts))
    return result._replace(text=str(written), marked=written)
