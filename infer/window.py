"""Translate one window of lines: its sentences ask for searches, in rounds, until all are done."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from threading import Event
from typing import NamedTuple, TypeVar

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import batches, sentence_limit, shared_out
from sampan.infer.engine.halving import Halving, Sources
from sampan.infer.engine.search import Hypothesis, beam_search
from sampan.infer.engine.workers import Workers
from sampan.infer.options import Options
from sampan.infer.text.assembly import keep_whole, put_together, take_apart
from sampan.infer.text.codec import Codec
from sampan.infer.text.drafting import Drafter, Request
from sampan.infer.text.results import Draft, Translation

T = TypeVar("T", bound=Hashable)


class Searcher(NamedTuple):
    backend: Backend
    codec: Codec
    workers: Workers
    halving: Halving
    batch_tokens: int
    options: Options
    cancelled: Event

    def start(self, groups: Iterable[list[Request]], urgent: bool = False) -> Iterator[Hypothesis]:
        """Queue the searches now. The iterator waits for them, and yields in the order asked."""
        asked = [request for group in groups for request in group]
        requests, places = _distinct(asked, self.options.raw)
        limit = sentence_limit(
            self.backend.vocabulary_size, self.options.beam_size, self.batch_tokens
        )
        searches = []
        for avoid_repeats in (False, True):
            own = [
                i for i, request in enumerate(requests) if request.avoid_repeats == avoid_repeats
            ]
            lengths = [len(requests[index].segment) for index in own]
            for batch in batches(lengths, shared_out(self.batch_tokens, lengths), limit):
                chosen = {own[place]: requests[own[place]].segment for place in batch}
                searches.append(
                    self.workers.submit(partial(self._run, chosen, avoid_repeats), urgent)
                )

        def collect() -> Iterator[Hypothesis]:
            found = {index: best for search in searches for index, best in search.result().items()}
            yield from map(found.__getitem__, places)

        return collect()

    def _run(self, batch: dict[int, tuple[int, ...]], avoid_repeats: bool) -> dict[int, Hypothesis]:
        if self.cancelled.is_set():
            return {}

        def search(sources: Sources) -> list[Hypothesis]:
            caps = [self.codec.spec.output_cap(len(source)) for source in sources]
            settings = self.codec.framing, self.options, self.cancelled, avoid_repeats
            return beam_search(self.backend, sources, caps, *settings)

        return dict(zip(batch, self.halving.run(search, list(batch.values())), strict=True))


class WindowTask:
    """Its first searches are queued as it is made."""

    def __init__(self, lines: Sequence[str], drafter: Drafter, searcher: Searcher) -> None:
        self._drafter, self._searcher = drafter, searcher
        raw = searcher.options.raw
        self._layouts = [
            keep_whole(line) if raw else take_apart(line, drafter.language) for line in lines
        ]
        sentences, self._places = _distinct(
            [s for layout in self._layouts for s in layout.sentences], raw
        )
        self._works = [drafter.raw(s.text) if raw else drafter.careful(*s) for s in sentences]
        self._asking = {index: next(work) for index, work in enumerate(self._works)}
        self._found = searcher.start(self._asking.values())

    def finish(self) -> list[Translation]:
        drafts: dict[int, Draft] = {}
        while self._asking:
            answered, self._asking = self._asking, {}
            for index, requests in answered.items():
                try:
                    answer = list(islice(self._found, len(requests)))
                    self._asking[index] = self._works[index].send(answer)
                except StopIteration as finished:
                    drafts[index] = finished.value
            # Urgent, or retries would wait for all of the next window.
            self._found = self._searcher.start(self._asking.values(), urgent=True)

        in_order = map(drafts.__getitem__, self._places)
        style = self._drafter.joiner, self._drafter.adds_spaces, bool(self._searcher.options.n_best)
        return [
            put_together(layout, list(islice(in_order, len(layout.sentences))), *style)
            for layout in self._layouts
        ]


def _distinct(items: list[T], keep_repeats: bool) -> tuple[list[T], Iterable[int]]:
    """The items to work on, and the place of each given item among them."""
    if keep_repeats:
        return items, range(len(items))
    seen: dict[T, int] = {}
    places = [seen.setdefault(item, len(seen)) for item in items]
    return list(seen), places
