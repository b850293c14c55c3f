"""The text pipeline: lines to search requests, and their hypotheses to translations.

It runs no search itself. Its steps are generators that yield requests and are sent their
hypotheses, so the first, second and third attempts of a whole window are each batched together.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from sampan.infer.engine.scheduler import Request
from sampan.infer.engine.search import Hypothesis
from sampan.infer.options import SearchOptions
from sampan.infer.text import punctuation
from sampan.infer.text.codec import Codec, Segment
from sampan.infer.text.flags import Flag, check
from sampan.infer.text.languages import is_unspaced, plain_code
from sampan.infer.text.loops import cut_loops
from sampan.infer.text.placeholders import Phrases, Placeholders
from sampan.infer.text.protected import merge
from sampan.infer.text.results import Candidate, Draft, Translation, combine
from sampan.infer.text.scripts import has_third_script
from sampan.infer.text.sentences import Sentence, SplitLine, split_line, whole_line

T = TypeVar("T")
Rounds = Generator[list[Request], list[Hypothesis], T]  # of searches; there is at least one

_MOST_PLACEHOLDERS = 8  # models lose one of more than these
_MOST_TASKS = 1 << 14  # at once: each holds kilobytes, and one line may have a great many


class Pipeline:
    """Splits lines into sentences, protects what is not prose, retries loops and checks results."""

    def __init__(self, codec: Codec, options: SearchOptions) -> None:
        self._codec, self._raw, self._n_best = codec, options.raw, options.n_best
        self._source, self._target = codec.source.code, plain_code(codec.target.code)
        self._from_unspaced = is_unspaced(codec.source.code)
        self._joiner = "" if is_unspaced(codec.target.code) else " "
        self._adds_spaces = self._from_unspaced and bool(self._joiner)

    def translate(self, lines: Sequence[str]) -> Rounds[list[Translation]]:
        """Translate a window of lines. A sentence that is repeated is translated once."""
        split = [
            whole_line(line) if self._raw else split_line(line, self._source) for line in lines
        ]
        for place, line in enumerate(() if self._raw else lines):
            if has_third_script(line, self._source, self._target):
                split[place] = split[place]._replace(flags=(*split[place].flags, Flag.SCRIPT))
        sentences = [sentence for line in split for sentence in line.sentences]
        task = self._translate_raw if self._raw else self._translate_sentence
        drafts = yield from self._map(task, sentences)
        return [self._join(line, list(islice(drafts, len(line.sentences)))) for line in split]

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
        segments = self._codec.encode(sentence.text)
        found = yield list(map(self._codec.request, segments))
        return self._join_segments(sentence.text, [*map(self._decode, segments, found)])

    def _translate_sentence(self, sentence: Sentence) -> Rounds[Draft]:
        """Whole, with placeholders for its protected text; failing that, phrase by phrase."""
        text, spans = sentence
        if not spans:
            return (yield from self._translate_text(text))
        merged = merge(text, spans)
        if len(merged) <= _MOST_PLACEHOLDERS:
            placeholders = Placeholders(text, merged)
            candidates, flags = yield from self._translate_text(placeholders.text)
            restored = [
                Candidate(placeholders.restore(written) or "", score)
                for written, score in candidates
            ]
            if restored[0].text:
                return Draft([candidate for candidate in restored if candidate.text], flags)
        phrases = Phrases(text, merged, self._source, self._adds_spaces)
        drafts = yield from self._map(self._translate_text, phrases.texts)
        candidates, flags = combine(list(drafts), phrases.join)
        return Draft(candidates, flags | {Flag.PROTECTED})

    def _translate_text(self, text: str) -> Rounds[Draft]:
        """Search, search again where the result loops, and check it."""
        segments = self._codec.encode(text)
        found = yield list(map(self._codec.request, segments))
        drafts = list(map(self._decode, segments, found))
        looping = [i for i, draft in enumerate(drafts) if _without_loops(text, segments[i], draft)]
        if looping:
            found = yield [self._codec.request(segments[i], avoid_repeats=True) for i in looping]
            for index, best in zip(looping, found, strict=True):
                draft = self._decode(segments[index], best)
                drafts[index] = _without_loops(text, segments[index], draft) or draft
        return self._check(text, self._join_segments(text, drafts))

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

    def _join(self, line: SplitLine, drafts: Sequence[Draft]) -> Translation:
        first, *rest = line.translated_gaps(self._joiner, self._adds_spaces)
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


def _without_loops(text: str, segment: Segment, draft: Draft) -> Draft | None:
    """The draft with its loops cut, if it has any."""
    (written, score), *others = draft.candidates
    source = text[: 20 * len(segment) + 2000]  # enough of a huge sentence, for each segment
    if (cut := cut_loops(written, source)) == written:
        return None
    return Draft([Candidate(cut, score), *others], draft.flags | {Flag.LOOP})
