"""Lines in, translations out, on any back end."""

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from itertools import islice
from threading import Event
from typing import Any, NamedTuple, Self, TypeVar

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import BATCH_TOKENS, batches, sentence_limit, shared_out
from sampan.infer.engine.halving import Halving, Sources
from sampan.infer.engine.search import Hypothesis, beam_search
from sampan.infer.engine.workers import CLOSED, Workers
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions
from sampan.infer.text.assembly import keep_whole, put_together, take_apart
from sampan.infer.text.codec import Codec
from sampan.infer.text.drafting import Drafter, Request
from sampan.infer.text.results import Draft, Translation
from sampan.infer.window import windows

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


class Pipeline:
    """Tokenise, sort, batch, search and restore the order, a window of lines at a time."""

    def __init__(self, backend: Backend, codec: Codec, options: Options, workers: int) -> None:
        self._backend: Backend | None = backend
        self.codec = codec
        self.options = options
        self.batch_tokens = options.batch_tokens or BATCH_TOKENS
        self._halving = Halving()
        self._drafter = Drafter(codec)
        self._pool = Workers(workers)

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            raise SampanError(CLOSED)
        return self._backend

    def translate(self, lines: Iterable[str], **search: Any) -> list[Translation]:
        """Return one result for each line. Keywords override the `SearchOptions`."""
        return list(self.stream(lines, **search))

    def stream(self, lines: Iterable[str], **search: Any) -> Generator[Translation, None, None]:
        """Like `translate`, but yield results as they come, in bounded memory."""
        if isinstance(lines, str):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - {field.name for field in fields(SearchOptions)}:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        options = replace(self.options, **search)

        def flattened() -> Generator[Translation, None, None]:
            with closing(self.by_window(windows(lines, self.batch_tokens), options)) as results:
                for window in results:
                    yield from window

        return flattened()

    def by_window(
        self, windows: Iterable[Sequence[str] | None], options: Options | None = None
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""
        options, cancelled = options or self.options, Event()
        searcher = Searcher(
            self.backend,
            self.codec,
            self._pool,
            self._halving,
            self.batch_tokens,
            options,
            cancelled,
        )
        pending: list[WindowTask] = []
        try:
            # The next window is queued before this one is awaited, so no worker idles between.
            for window in windows:
                queued = [] if window is None else [WindowTask(window, self._drafter, searcher)]
                yield from map(WindowTask.finish, pending)
                pending = queued
            yield from map(WindowTask.finish, pending)
        finally:
            cancelled.set()

    def close(self) -> None:
        """Wait for the batches that are running, then free the threads and the model."""
        self._pool.close()
        self._backend = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
