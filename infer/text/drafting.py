"""One model's draft of a plain text: searched, searched again where it went wrong, and checked."""

import re
from collections.abc import Sequence
from functools import partial

from sampan.infer.engine.search import Hypothesis
from sampan.infer.results import Flag
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.coverage import find_omission
from sampan.infer.text.checks.loops import cut_loops
from sampan.infer.text.drafts import Draft, Wording, combine
from sampan.infer.text.rounds import LegRequest, Rounds, for_each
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


class Drafter:
    """The translator of plain texts on one leg of a route."""

    def __init__(self, codec: Codec, leg: int) -> None:
        self._codec, self._leg = codec, leg
        self._source, self._target = codec.source.code, plain_code(codec.target.code)
        self._from_unspaced = is_unspaced(codec.source.code)
        self._joiner = "" if is_unspaced(codec.target.code) else " "

    def raw(self, text: str) -> Rounds[Draft[str]]:
        """The model's own translation."""
        segments = self._codec.segments(text)
        found = yield list(map(self._request, segments))
        return self._join_segments(text, list(map(self._decode, segments, found)))

    def checked(self, text: str) -> Rounds[Draft[str]]:
        """The translation without loops or omissions, in the target's punctuation, and flagged."""
        return self._check(text, (yield from self._mended(text, _MOST_CUTS)))

    def _mended(self, text: str, cuts: int) -> Rounds[Draft[str]]:
        segments = self._codec.segments(text)
        if len(segments) == 1:  # as most are
            drafts = [(yield from self._mended_segment(segments[0], cuts))]
        else:
            drafts = list((yield from for_each(partial(self._mended_segment, cuts=cuts), segments)))
        return self._join_segments(text, drafts)

    def _mended_segment(self, segment: Segment, cuts: int) -> Rounds[Draft[str]]:
        """Searched again if it loops, and then in two parts if it leaves something out."""
        (best,) = yield [self._request(segment)]
        draft = self._decode(segment, best)
        if _without_loops(segment, draft):
            (best,) = yield [self._request(segment, avoid_repeats=True)]
            draft = self._decode(segment, best)
            draft = _without_loops(segment, draft) or draft
        if best.attention is None:
            return draft
        attention = best.attention[:, self._codec.own_tokens]
        if not (omission := find_omission(attention)):
            return draft
        if cuts and (clauses := self._cut_at(omission, segment.text)):
            drafts = yield from for_each(partial(self._mended, cuts=cuts - 1), clauses)
            again = combine(list(drafts), partial(self._join_clauses, clauses))
            share = len(omission) / attention.shape[1]
            if _covers_more(again, draft, share * letters(segment.text)):
                return again
        return draft.flagged(Flag.OMITTED)

    def _request(self, segment: Segment, avoid_repeats: bool = False) -> LegRequest:
        return self._leg, self._codec.request(segment.ids, avoid_repeats)

    def _decode(self, segment: Segment, best: Hypothesis) -> Draft[str]:
        candidates = [self._wording(segment, found) for found in (best, *best.runners_up)]
        doubts = {
            Flag.CAPPED: best.capped,
            Flag.UNKNOWN: self._codec.holds_unknown(segment.ids, best.tokens),
            Flag.UNTRANSLATED: not candidates[0].text,
        }
        candidates[1:] = [candidate for candidate in candidates[1:] if candidate.text]
        return Draft(candidates, {flag for flag, applies in doubts.items() if applies})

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
        return Draft(draft.candidates, draft.flags | flags)

    def _join_segments(self, text: str, drafts: Sequence[Draft[str]]) -> Draft[str]:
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


def _without_loops(segment: Segment, draft: Draft[str]) -> Draft[str] | None:
    """The draft with its loops cut, if it has any."""
    best, *others = draft.candidates
    if (cut := cut_loops(best.text, segment.text)) == best.text:
        return None
    return Draft([best._replace(text=cut), *others], draft.flags | {Flag.LOOP})
