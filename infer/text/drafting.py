"""One model's draft of a plain text: searched, searched again where it loops, and checked."""

from collections.abc import Generator, Sequence
from typing import TypeVar

from sampan.infer.engine.requests import Request
from sampan.infer.engine.search import Hypothesis
from sampan.infer.results import Candidate, Flag
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.loops import cut_loops
from sampan.infer.text.drafts import Draft, combine
from sampan.infer.text.tokens.codec import Codec, Segment
from sampan.infer.writing import punctuation
from sampan.infer.writing.languages import is_unspaced, plain_code

T = TypeVar("T")
LegRequest = tuple[int, Request]  # with the number of the leg whose model is to search it
Rounds = Generator[list[LegRequest], list[Hypothesis], T]  # of searches; there is at least one


class Drafter:
    """The translator of plain texts on one leg of a route."""

    def __init__(self, codec: Codec, leg: int) -> None:
        self._codec, self._leg = codec, leg
        self._source, self._target = codec.source.code, plain_code(codec.target.code)
        self._from_unspaced = is_unspaced(codec.source.code)
        self._joiner = "" if is_unspaced(codec.target.code) else " "

    def raw(self, text: str) -> Rounds[Draft]:
        """The model's own translation."""
        segments = self._codec.encode(text)
        found = yield list(map(self._request, segments))
        return self._join_segments(text, list(map(self._decode, segments, found)))

    def checked(self, text: str) -> Rounds[Draft]:
        """The translation without loops, in the target's punctuation, and with its flags."""
        segments = self._codec.encode(text)
        found = yield list(map(self._request, segments))
        drafts = list(map(self._decode, segments, found))
        looping = [i for i, draft in enumerate(drafts) if _without_loops(text, segments[i], draft)]
        if looping:
            found = yield [self._request(segments[i], avoid_repeats=True) for i in looping]
            for index, best in zip(looping, found, strict=True):
                draft = self._decode(segments[index], best)
                drafts[index] = _without_loops(text, segments[index], draft) or draft
        return self._check(text, self._join_segments(text, drafts))

    def _request(self, segment: Segment, avoid_repeats: bool = False) -> LegRequest:
        return self._leg, self._codec.request(segment, avoid_repeats)

    def _decode(self, segment: Segment, best: Hypothesis) -> Draft:
        decode = self._codec.decode
        candidates = [Candidate(decode(one.tokens), one.score) for one in (best, *best.runners_up)]
        doubts = {
            Flag.CAPPED: best.capped,
            Flag.UNKNOWN: self._codec.holds_unknown(segment, best.tokens),
            Flag.UNTRANSLATED: not candidates[0].text,
        }
        candidates[1:] = [candidate for candidate in candidates[1:] if candidate.text]
        return Draft(candidates, {flag for flag, applies in doubts.items() if applies})

    def _check(self, text: str, draft: Draft) -> Draft:
        """The draft in the target's punctuation, with the flags that its source shows."""
        candidates, flags = draft
        if not self._joiner and Flag.UNTRANSLATED not in flags:
            spaced = self._from_unspaced and len(text.split()) > 1  # as subtitles are
            candidates = [
                Candidate(punctuation.to_native(written, self._target, spaced), score)
                for written, score in candidates
            ]
        found = check(text, candidates[0].text, self._source, self._target)
        flags |= found - {Flag.UNCHANGED} if Flag.UNTRANSLATED in flags else found
        return Draft(candidates, flags)

    def _join_segments(self, text: str, drafts: Sequence[Draft]) -> Draft:
        draft = combine(drafts, lambda texts: self._joiner.join(filter(None, texts)) or text)
        if len(drafts) > 1:
            draft.flags.add(Flag.SPLIT)
        elif text and not drafts:  # the tokenizer removed all of it
            draft.flags.add(Flag.UNTRANSLATED)
        return draft


def _without_loops(text: str, segment: Segment, draft: Draft) -> Draft | None:
    """The draft with its loops cut, if it has any."""
    (written, score), *others = draft.candidates
    source = text[: 20 * len(segment) + 2000]  # enough of a huge sentence, for each segment
    if (cut := cut_loops(written, source)) == written:
        return None
    return Draft([Candidate(cut, score), *others], draft.flags | {Flag.LOOP})
