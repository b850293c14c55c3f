"""One model's draft of a plain text: searched, searched again where it loops, and checked."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import TypeVar

from sampan.infer.engine.requests import Request
from sampan.infer.engine.search import Hypothesis
from sampan.infer.results import Flag
from sampan.infer.text.checks.comparison import check
from sampan.infer.text.checks.loops import cut_loops
from sampan.infer.text.drafts import Draft, combine
from sampan.infer.text.tokens.codec import Codec, SourceIds
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.punctuation import to_native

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

    def raw(self, text: str) -> Rounds[Draft[str]]:
        """The model's own translation."""
        segments = self._codec.encode(text)
        found = yield list(map(self._request, segments))
        return self._join_segments(text, list(map(self._decode, segments, found)))

    def checked(self, text: str) -> Rounds[Draft[str]]:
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

    def _request(self, segment: SourceIds, avoid_repeats: bool = False) -> LegRequest:
        return self._leg, self._codec.request(segment, avoid_repeats)

    def _decode(self, segment: SourceIds, best: Hypothesis) -> Draft[str]:
        decode = self._codec.decode
        candidates = [(decode(found.tokens), found.score) for found in (best, *best.runners_up)]
        doubts = {
            Flag.CAPPED: best.capped,
            Flag.UNKNOWN: self._codec.holds_unknown(segment, best.tokens),
            Flag.UNTRANSLATED: not candidates[0][0],
        }
        candidates[1:] = [(text, score) for text, score in candidates[1:] if text]
        return Draft(candidates, {flag for flag, applies in doubts.items() if applies})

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


def _without_loops(text: str, segment: SourceIds, draft: Draft[str]) -> Draft[str] | None:
    """The draft with its loops cut, if it has any."""
    (written, score), *others = draft.candidates
    source = text[: 20 * len(segment) + 2000]  # enough of a huge sentence, for each segment
    if (cut := cut_loops(written, source)) == written:
        return None
    return Draft([(cut, score), *others], draft.flags | {Flag.LOOP})
