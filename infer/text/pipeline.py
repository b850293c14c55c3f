"""The text pipeline: texts to search requests, and their hypotheses to translations.

It runs no search itself. Its steps are `Rounds`, which all the sentences of a window take together.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from msgspec import Struct

from sampan.infer.glossary import Glossary
from sampan.infer.options import SearchOptions
from sampan.infer.results import Candidate, Flag, Link, Pair, Translation
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.third_script import has_third_script
from sampan.infer.text.drafting import Drafter
from sampan.infer.text.drafts import Draft, Wording, combine, mean_score
from sampan.infer.text.keeping import SpanKeeper
from sampan.infer.text.links import links_of
from sampan.infer.text.marked import Kind, Marked, Text
from sampan.infer.text.rounds import Rounds, for_all, for_each, in_lockstep
from sampan.infer.text.scoring import score_pair
from sampan.infer.text.sentences import Sentence, SplitText, count_copied, split_text, whole_text
from sampan.infer.text.spans import icu
from sampan.infer.text.spans.finder import Findings
from sampan.infer.text.spans.masks import as_prose
from sampan.infer.text.tokens.codec import Codec
from sampan.infer.text.traces import ThroughEnglish
from sampan.infer.writing.languages import plain_code
from sampan.infer.writing.scripts import UNSPACED_LETTERS

_LINK_WITH_PROSE = re.compile(rf"(?i)(https?:|ftp:|www\.).*[{UNSPACED_LETTERS}]$")


class _Prepared(Struct, frozen=True, gc=False):
    """A text that is ready for the model, and what is known of its result already."""

    split: SplitText
    findings: Findings | None = None
    flags: frozenset[Flag] = frozenset()
    copied: int = 0

    def unfolded(self, marked: Marked) -> Marked:
        """A translation of the text, with only the spans that it was given."""
        return self.findings.unfolded(marked) if self.findings and marked.spans else marked


class _Drafted(Struct, frozen=True, gc=False):
    """A text, and the draft of each of its sentences."""

    text: _Prepared
    drafts: list[Draft[Marked]]

    @property
    def whole(self) -> Draft[Marked]:
        draft = combine(self.drafts, lambda parts: self.text.unfolded(self.text.split.join(parts)))
        draft.flags.update(self.text.flags)
        return draft


class Pipeline:
    """Finds what is not prose in a text, splits it into sentences, and has those drafted.

    There is a codec for each leg of the route. Only the plain text goes through English, so
    spans and terms are put back, and checked, once: in the final translation.
    """

    def __init__(self, codecs: Sequence[Codec], options: SearchOptions, leg: int = 0) -> None:
        self._raw, self._n_best, self._aligns = options.raw, options.n_best, options.alignment
        self._codec, self._leg = codecs[leg], leg
        self._source, self._target_code = codecs[leg].source.code, codecs[-1].target.code
        self._target = plain_code(self._target_code)
        self._protect = [re.compile(pattern, re.MULTILINE) for pattern in options.protect]
        self._glossary = Glossary.of(options.glossary)
        self._glossary.require_direction(self._source, self._target)
        self._drafter = Drafter(codecs[leg], leg)
        self._keeper = SpanKeeper(self._translate_texts, self._source, self._target_code)
        self._from_english: Pipeline | None = None  # one sentence may become several there
        if leg + 1 < len(codecs):
            onward = replace(options, glossary=None, protect=())
            self._from_english = Pipeline(codecs, onward, leg + 1)

    def run(self, window: Sequence[Text | Pair]) -> Rounds[list[Translation]]:
        """Score a window of pairs, or translate one of texts."""
        if pairs := [item for item in window if isinstance(item, Pair)]:
            assert len(pairs) == len(window)
            return list((yield from for_each(self._score, pairs)))
        texts = [item for item in window if not isinstance(item, Pair)]
        return list(map(self._result, texts, (yield from self._draft(texts))))

    def _draft(self, texts: Sequence[Text]) -> Rounds[list[_Drafted]]:
        """A sentence that is repeated is translated once."""
        sources = list(map(Marked.of, texts))
        if self._raw:
            prepared = [_Prepared(whole_text(source)) for source in sources]
        else:
            prepared = self._prepare((yield from self._translate_messages(sources)))
        sentences = [sentence for text in prepared for sentence in text.split.sentences]
        remaining = iter((yield from self._translate_sentences(sentences)))
        return [
            _Drafted(text, list(islice(remaining, len(text.split.sentences)))) for text in prepared
        ]

    def _translate_messages(self, sources: Sequence[Marked]) -> Rounds[list[Draft[Marked]]]:
        """The texts with the branches of their ICU messages translated. Those are then literals."""
        drafts = [Draft([Wording(source)], set()) for source in sources]
        messages = {
            place: icu.Branches(source)
            for place, source in enumerate(sources)
            if icu.has_message(source.text)
        }
        if branches := [text for message in messages.values() for text in message.texts]:
            remaining = iter((yield from self._draft(branches)))
            for place, message in messages.items():
                results = [branch.whole for branch in islice(remaining, len(message.texts))]
                drafts[place] = combine(results, message.join)
        return drafts

    def _prepare(self, sources: Sequence[Draft[Marked]]) -> list[_Prepared]:
        """Stage by stage, which is faster than text by text."""
        found = [Findings(one.best, self._source, self._protect, self._glossary) for one in sources]
        splits = [split_text(findings, self._source, self._target_code) for findings in found]
        flags = [
            self._flags_of(findings) | one.flags
            for findings, one in zip(found, sources, strict=True)
        ]
        return list(map(_Prepared, splits, found, flags, map(count_copied, splits, found)))

    def _flags_of(self, findings: Findings) -> frozenset[Flag]:
        """The flags that a source shows by itself."""
        flags = set()
        if has_third_script(as_prose(findings.masked), self._source, self._target):
            flags.add(Flag.SCRIPT)
        if any(_LINK_WITH_PROSE.match(span.text) for span in findings.contents):
            flags.add(Flag.LINK)
        if findings.has_emptied_pair:
            flags.add(Flag.TAG)
        return frozenset(flags)

    def _result(self, given: Text, drafted: _Drafted) -> Translation:
        draft = drafted.whole
        best = draft.candidates[0]
        listed = draft.candidates if self._n_best else ()
        return Translation(
            str(best.text),
            best.score,
            flags=tuple(sorted(draft.flags)),
            candidates=tuple([Candidate(str(one.text), one.score) for one in listed]),
            marked=best.text if isinstance(given, Marked) else None,
            copied=drafted.text.copied,
            alignment=_links(given, drafted) if self._aligns else (),
        )

    def _translate_sentences(self, sentences: list[Sentence]) -> Rounds[list[Draft[Marked]]]:
        """Those without spans, as most are, make one task. Each other takes its own way."""
        plain = [sentence for sentence in sentences if not sentence.marked.spans]
        marked = [sentence for sentence in sentences if sentence.marked.spans]
        deduplicate = not self._raw
        tasks = [
            for_all(self._translate_plain, plain, deduplicate),
            for_each(self._translate_marked, marked, deduplicate),
        ]
        of_plain, of_marked = yield from in_lockstep(tasks, deduplicate)
        return [next(of_marked if sentence.marked.spans else of_plain) for sentence in sentences]

    def _translate_plain(self, sentences: list[Sentence]) -> Rounds[list[Draft[Marked]]]:
        """The translations, with their sources' marks and spelling."""
        drafts = yield from self._translate_texts([sentence.marked.text for sentence in sentences])
        if self._raw:
            return [draft.mapped(Marked) for draft in drafts]
        return [
            draft.mapped(Marked).mapped(sentence.finish)
            for sentence, draft in zip(sentences, drafts, strict=True)
        ]

    def _translate_marked(self, sentence: Sentence) -> Rounds[Draft[Marked]]:
        """The translation with the glossary's terms, its marks and its source's spelling."""
        terms = {
            span: self._glossary.translation(span.text) or span.text
            for span in sentence.marked.spans
            if span.kind is Kind.TERM
        }
        draft = yield from self._keeper.translate(sentence.marked, terms)
        if self._raw:
            return draft
        return draft.mapped(partial(sentence.finish, terms=list(terms.values())))

    def _translate_texts(self, texts: list[str]) -> Rounds[list[Draft[str]]]:
        """The drafts of texts that have no spans, from every leg of the route."""
        drafts = yield from (self._drafter.raw if self._raw else self._drafter.checked)(texts)
        if self._from_english is None:
            return drafts
        places = [place for place, text in enumerate(texts) if not _is_copy(drafts[place], text)]
        if places:
            onward = yield from self._from_english._draft([drafts[place].best for place in places])
            for place, drafted in zip(places, onward, strict=True):
                drafts[place] = self._through_english(texts[place], drafts[place], drafted.whole)
        return drafts

    def _through_english(self, text: str, draft: Draft[str], onward: Draft[Marked]) -> Draft[str]:
        """A text's draft, from that of its first leg and that of its best English."""
        english = draft.candidates[0]
        candidates = [
            Wording(
                str(final.text),
                mean_score([english.score, final.score]),
                (ThroughEnglish(english.traces, final.traces),),
            )
            for final in onward.candidates
        ]
        flags = draft.flags | onward.flags
        if not self._raw:  # each leg may pass its own check, and the two still lose a name
            flags |= check(text, candidates[0].text, self._source, self._target)
        return Draft(candidates, flags)

    def _score(self, pair: Pair) -> Rounds[Translation]:
        """Through English, the last model scores the translation against the first one's draft."""
        last, source = self, pair.source
        if self._from_english:
            (english,) = yield from self._drafter.raw([source])
            last, source = self._from_english, english.best
        scored = yield from score_pair(
            Pair(source, pair.translation), last._codec, last._leg, self._raw
        )
        if self._raw or scored.score is None:
            return scored
        flags = check(pair.source, pair.translation, self._source, self._target)
        return scored._replace(flags=tuple(sorted(flags.union(scored.flags))))


def _is_copy(draft: Draft[str], text: str) -> bool:
    return Flag.UNTRANSLATED in draft.flags and draft.best == text


def _links(given: Text, drafted: _Drafted) -> tuple[Link, ...]:
    text, drafts = drafted.text, drafted.drafts
    if icu.has_message(str(given)):  # the model read its branches apart
        return ()
    source = text.findings.marked if text.findings else Marked.of(given)
    return tuple(links_of(source, text.split, drafts, text.unfolded))
