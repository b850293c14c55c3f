"""Translate one sentence with care: disguise, search, check, and search again where needed.

A sentence's work is a generator that yields requests and is sent their hypotheses, so the
pipeline can batch the first, second and third attempts of a whole window together.
"""

from collections.abc import Generator, Sequence
from itertools import islice
from typing import NamedTuple

from sampan.infer.engine.search import Hypothesis
from sampan.infer.text import punctuation
from sampan.infer.text.codec import Codec, Segment
from sampan.infer.text.flags import Flag, check
from sampan.infer.text.languages import is_unspaced, plain_code
from sampan.infer.text.loops import cut_loops
from sampan.infer.text.protected import Span, merge
from sampan.infer.text.protection import Disguise, Parts
from sampan.infer.text.results import Candidate, Draft, combine

_MOST_STAND_INS = 8  # models lose one of more than these


class Request(NamedTuple):
    segment: Segment
    avoid_repeats: bool = False


Work = Generator[list[Request], list[Hypothesis], Draft]
_Works = Generator[list[Request], list[Hypothesis], list[Draft]]


class Drafter:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.language = codec.source.code
        self._target = plain_code(codec.target.code)
        self.from_unspaced = is_unspaced(codec.source.code)
        self.joiner = "" if is_unspaced(codec.target.code) else " "
        self.adds_spaces = self.from_unspaced and bool(self.joiner)

    def raw(self, text: str) -> Work:
        segments = self._codec.encode(text)
        found = yield [Request(segment) for segment in segments]
        return self._join_pieces(text, [*map(self._read, segments, found)])

    def careful(self, sentence: str, spans: Sequence[Span]) -> Work:
        if not spans:
            return (yield from self._checked([sentence]))[0]
        spans = merge(sentence, spans)
        if len(spans) <= _MOST_STAND_INS:
            disguise = Disguise(sentence, spans)
            ((candidates, flags),) = yield from self._checked([disguise.text])
            restored = [
                Candidate(disguise.restore(text) or "", score) for text, score in candidates
            ]
            if restored[0].text:
                return Draft([candidate for candidate in restored if candidate.text], flags)
        parts = Parts(sentence, spans, self.language, self.adds_spaces)
        candidates, flags = combine((yield from self._checked(parts.phrases)), parts.join)
        return Draft(candidates, flags | {Flag.PROTECTED})

    def _checked(self, texts: Sequence[str]) -> _Works:
        pieces = [(text, self._codec.encode(text)) for text in texts]
        asked = [(text, segment) for text, segments in pieces for segment in segments]
        found = yield [Request(segment) for _, segment in asked]
        drafts = [
            self._read(segment, best) for (_, segment), best in zip(asked, found, strict=True)
        ]

        looping = [index for index, draft in enumerate(drafts) if self._cut(*asked[index], draft)]
        if looping:
            found = yield [Request(asked[index][1], avoid_repeats=True) for index in looping]
            for index, best in zip(looping, found, strict=True):
                draft = self._read(asked[index][1], best)
                drafts[index] = self._cut(*asked[index], draft) or draft

        in_order, results = iter(drafts), []
        for text, segments in pieces:
            candidates, flags = self._join_pieces(text, list(islice(in_order, len(segments))))
            if not self.joiner and Flag.UNTRANSLATED not in flags:
                spaced = self.from_unspaced and len(text.split()) > 1  # as subtitles are
                candidates = [
                    Candidate(punctuation.to_native(written, self._target, spaced), score)
                    for written, score in candidates
                ]
            flags |= check(text, candidates[0].text, self.from_unspaced, self._target)
            results.append(Draft(candidates, flags))
        return results

    def _read(self, segment: Segment, best: Hypothesis) -> Draft:
        decode = self._codec.decode
        candidates = [Candidate(decode(one.tokens), one.score) for one in (best, *best.runners_up)]
        doubts = {
            Flag.CAPPED: best.capped,
            Flag.UNKNOWN: self._codec.holds_unknown(segment, best.tokens),
            Flag.UNTRANSLATED: not candidates[0].text,
        }
        candidates[1:] = [candidate for candidate in candidates[1:] if candidate.text]
        return Draft(candidates, {flag for flag, applies in doubts.items() if applies})

    def _cut(self, text: str, segment: Segment, draft: Draft) -> Draft | None:
        """The draft without its loops, if it has any."""
        (written, score), *others = draft.candidates
        source = text[: 20 * len(segment) + 2000]  # enough of a huge sentence, for each piece
        if (cut := cut_loops(written, source)) == written:
            return None
        return Draft([Candidate(cut, score), *others], draft.flags | {Flag.LOOP})

    def _join_pieces(self, text: str, pieces: Sequence[Draft]) -> Draft:
        draft = combine(pieces, lambda texts: self.joiner.join(filter(None, texts)) or text)
        if len(pieces) > 1:
            draft.flags.add(Flag.SPLIT)
        elif text and not pieces:  # the tokenizer removed all of it
            draft.flags.add(Flag.UNTRANSLATED)
        return draft
