"""One model's drafts of plain texts: searched, searched again where they went wrong, and checked.

Each stage takes all the texts before the next begins. That keeps its code in the processor's cache,
and puts the second tries of a kind in one batch.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from sampan.infer.engine.search import Hypothesis
from sampan.infer.results import Flag
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.coverage import find_omission
from sampan.infer.text.checks.loops import cut_loops
from sampan.infer.text.drafts import Draft, Wording, combine
from sampan.infer.text.rounds import LegRequest, Rounds
from sampan.infer.text.tokens.codec import Codec, Segment
from sampan.infer.text.traces import Searched
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.punctuation import (
    CLAUSE_ENDS,
    CLOSERS,
    SENTENCE_ENDS,
    STOPS,
    WIDE_CLAUSE_ENDS,
    to_ascii,
    to_native,
)
from sampan.infer.writing.scripts import letters

_MOST_CUTS = 4  # one within another, or a long list could be peeled an item at a time
_LEAST_GAIN = 0.3  # of what was left out. With less, a second try has only lost its context
_CLAUSE_END = re.compile(
    rf"""(?: [{CLAUSE_ENDS}]["'{CLOSERS}]*\s | \s[-–—]\s | [{WIDE_CLAUSE_ENDS}] ) \s*+ (?=.*\w)""",
    re.VERBOSE,
)


class _Omission(NamedTuple):
    """What a segment's translation left out."""

    letters: float  # about how many of the source's
    clauses: list[str]  # the segment in two, if it is to be tried so


class Drafter:
    """The translator of plain texts on one leg of a route."""

    def __init__(self, codec: Codec, leg: int) -> None:
        self._codec, self._leg = codec, leg
        self._source, self._target = codec.source.code, plain_code(codec.target.code)
        self._from_unspaced = is_unspaced(codec.source.code)
        self._joiner = "" if is_unspaced(codec.target.code) else " "

    def raw(self, texts: Sequence[str]) -> Rounds[list[Draft[str]]]:
        """The model's own translations."""
        segmented = list(map(self._codec.segments, texts))
        segments = list(chain.from_iterable(segmented))
        found = yield self._requests(segments)
        return self._joined(texts, segmented, list(map(self._decode, segments, found)))

    def checked(self, texts: Sequence[str]) -> Rounds[list[Draft[str]]]:
        """The translations without loops or omissions, in the target's punctuation, and flagged."""
        return list(map(self._check, texts, (yield from self._mended(texts, _MOST_CUTS))))

    def _mended(self, texts: Sequence[str], cuts: int) -> Rounds[list[Draft[str]]]:
        """A segment is searched again if it loops, and then in two parts if it omits something."""
        segmented = list(map(self._codec.segments, texts))
        segments = list(chain.from_iterable(segmented))
        found, drafts = yield from self._without_loops(segments)

        omissions = {}
        for place, attention in enumerate(map(self._codec.own_attention, found)):
            if attention is not None and (tokens := find_omission(attention)):
                text = segments[place].text
                missing = len(tokens) / attention.shape[1] * letters(text)
                omissions[place] = _Omission(missing, self._cut_at(tokens, text) if cuts else [])
        clauses = [clause for omission in omissions.values() for clause in omission.clauses]
        retried = iter((yield from self._mended(clauses, cuts - 1)) if clauses else ())
        for place, omission in omissions.items():
            parts = list(islice(retried, len(omission.clauses)))
            drafts[place] = self._completed(drafts[place], omission, parts)
        return self._joined(texts, segmented, drafts)

    def _without_loops(
        self, segments: Sequence[Segment]
    ) -> Rounds[tuple[list[Hypothesis], list[Draft[str]]]]:
        """Each segment's hypothesis and draft. If a second try loops too, its loops are cut."""
        found = yield self._requests(segments)
        drafts = list(map(self._decode, segments, found))
        if places := [place for place, cut in enumerate(map(_loops_cut, segments, drafts)) if cut]:
            again = yield self._requests([segments[place] for place in places], avoid_repeats=True)
            for place, best in zip(places, again, strict=True):
                draft = self._decode(segments[place], best)
                found[place], drafts[place] = best, _loops_cut(segments[place], draft) or draft
        return found, drafts

    def _completed(
        self, first: Draft[str], omission: _Omission, parts: Sequence[Draft[str]]
    ) -> Draft[str]:
        """The draft from a segment's clauses if that covers more, or else its first, flagged."""
        if parts:
            again = combine(parts, partial(self._join_clauses, omission.clauses))
            if _covers_more(again, first, omission.letters):
                return again
        return first.flagged(Flag.OMITTED)

    def _requests(
        self, segments: Sequence[Segment], avoid_repeats: bool = False
    ) -> list[LegRequest]:
        return [(self._leg, self._codec.request(one.ids, avoid_repeats)) for one in segments]

    def _decode(self, segment: Segment, best: Hypothesis) -> Draft[str]:
        draft = Draft([self._wording(segment, best)], set())
        for found in best.runners_up:
            if (wording := self._wording(segment, found)).text:
                draft.candidates.append(wording)
        if best.capped:
            draft.flags.add(Flag.CAPPED)
        if self._codec.holds_unknown(segment.ids, best.tokens):
            draft.flags.add(Flag.UNKNOWN)
        if not draft.best:
            draft.flags.add(Flag.UNTRANSLATED)
        return draft

    def _wording(self, segment: Segment, found: Hypothesis) -> Wording[str]:
        trace = Searched(self._codec, segment.ids, found)
        return Wording(self._codec.decode(found.tokens), found.score, (trace,))

    def _cut_at(self, omission: range, text: str) -> list[str]:
        """The text in two, at the end of a clause nearest to where the omission begins or ends."""
        if not (ends := [end.end() for end in _CLAUSE_END.finditer(text)]):
            return []
        aim = omission.start or omission.stop

        def distance(end: int) -> int:
            return abs(len(self._codec.source_tokenizer.encode(text[:end].rstrip())) - aim)

        cut = min(ends, key=distance)
        return [text[:cut].rstrip(), text[cut:]]

    def _join_clauses(self, clauses: Sequence[str], translations: list[str]) -> str:
        """The translations of two clauses, with their source's mark between them.

        If the model made a sentence of each, they stay so.
        """
        first, second = translations
        mark = to_ascii(clauses[0][-1])  # it gets the target's form with the other marks
        are_sentences = first.endswith(tuple(SENTENCE_ENDS)) and second[:1].isupper()
        if mark in CLAUSE_ENDS and not are_sentences:
            first = first.rstrip(STOPS + " ") + (mark if mark.isascii() else ",")
        return self._joiner.join([first, second])

    def _check(self, text: str, draft: Draft[str]) -> Draft[str]:
        """The draft in the target's punctuation, with the flags that its source shows."""
        is_untranslated = Flag.UNTRANSLATED in draft.flags
        if not self._joiner and not is_untranslated:
            has_spaces = self._from_unspaced and len(text.split()) > 1  # as subtitles do
            draft = draft.mapped(partial(to_native, language=self._target, keep_spaces=has_spaces))
        flags = check(text, draft.best, self._source, self._target)
        if is_untranslated:  # which already says that it is unchanged
            flags.discard(Flag.UNCHANGED)
        return Draft(draft.candidates, draft.flags | flags) if flags else draft

    def _joined(
        self, texts: Sequence[str], segmented: list[list[Segment]], drafts: list[Draft[str]]
    ) -> list[Draft[str]]:
        """The draft of each text, from those of all their segments."""
        remaining = iter(drafts)
        parts = (list(islice(remaining, len(segments))) for segments in segmented)
        return list(map(self._join_segments, texts, parts))

    def _join_segments(self, text: str, drafts: Sequence[Draft[str]]) -> Draft[str]:
        if len(drafts) == 1 and len(drafts[0].candidates) == 1 and drafts[0].best:  # as most are
            return drafts[0]
        draft = combine(drafts, lambda texts: self._joiner.join(filter(None, texts)) or text)
        if len(drafts) > 1:
            draft.flags.add(Flag.SPLIT)
        elif text and not drafts:  # the tokenizer removed all of it
            draft.flags.add(Flag.UNTRANSLATED)
        return draft


def _covers_more(again: Draft[str], first: Draft[str], missing: float) -> bool:
    """Whether a translation in clauses is sound, and has some of the letters that were missing."""
    new_faults = (again.flags - first.flags) & {Flag.CAPPED, Flag.LOOP, Flag.UNTRANSLATED}
    return not new_faults and letters(again.best) - letters(first.best) >= _LEAST_GAIN * missing


def _loops_cut(segment: Segment, draft: Draft[str]) -> Draft[str] | None:
    """The draft with its loops cut, if it has any."""
    if (cut := cut_loops(draft.best, segment.text)) == draft.best:
        return None
    best, *others = draft.candidates
    return Draft([Wording(cut, best.score, best.traces), *others], draft.flags | {Flag.LOOP})
