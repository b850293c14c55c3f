"""Lines in, translations out, on any back end."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from threading import Event
from typing import Any, Self

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import batches, sentence_limit, windows
from sampan.infer.engine.search import Hypothesis, beam_search
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions
from sampan.infer.text.assembly import Assembler, Translation
from sampan.infer.text.codec import Codec, Segment


class Pipeline:
    """Tokenise, sort, batch, search and restore the order, a window of lines at a time."""

    def __init__(self, backend: Backend, codec: Codec, options: Options, workers: int) -> None:
        self.backend = backend
        self.codec = codec
        self.options = options
        self.workers = workers
        self._assembler = Assembler(codec)
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="sampan")

    def translate(self, lines: Iterable[str], **search: Any) -> list[Translation]:
        """Return one result for each line. Keywords override the `SearchOptions`."""
        return list(self.stream(lines, **search))

    def stream(self, lines: Iterable[str], **search: Any) -> Generator[Translation, None, None]:
        """Like `translate`, but yield results as they come, in bounded memory."""
        if isinstance(lines, str):
            raise SampanError("Pass a list of lines, not one string: translate([text]).")
        if unknown := search.keys() - {field.name for field in fields(SearchOptions)}:
            raise TypeError(f"Not a search option: {', '.join(sorted(unknown))}")
        return self._stream(lines, replace(self.options, **search))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stream(self, lines: Iterable[str], options: Options) -> Generator[Translation, None, None]:
        cancelled = Event()
        previous: Iterable[Translation] = ()
        try:
            # The next window is queued before this one is awaited, so no worker idles between.
            for window in windows(lines):
                current = self._start(window, options, cancelled)
                yield from previous
                previous = current
            yield from previous
        finally:
            cancelled.set()

    def _start(
        self, window: list[str], options: Options, cancelled: Event
    ) -> Iterator[Translation]:
        """Queue the window's batches now, and return an iterator that waits for them."""
        lines = [self._assembler.take_apart(line, options.raw) for line in window]
        segments = [segment for line in lines for sentence in line for segment in sentence.segments]
        sources: Sequence[Segment] = segments
        places: Iterable[int] = range(len(segments))  # of each segment among the sources
        if not options.raw:
            distinct: dict[Segment, int] = {}
            places = [distinct.setdefault(segment, len(distinct)) for segment in segments]
            sources = list(distinct)

        def search(batch: list[int]) -> dict[int, Hypothesis]:
            if cancelled.is_set():
                return {}
            ids = [sources[index] for index in batch]
            caps = [self.codec.spec.output_cap(len(source)) for source in ids]
            found = beam_search(self.backend, ids, caps, self.codec.framing, options, cancelled)
            return dict(zip(batch, found, strict=True))

        limit = sentence_limit(self.backend.vocabulary_size, options.beam_size)
        lengths = [len(source) for source in sources]
        searches = [
            self._pool.submit(search, batch)
            for batch in batches(lengths, options.batch_tokens, limit)
        ]

        def collect() -> Iterator[Translation]:
            found = {index: best for job in searches for index, best in job.result().items()}
            in_order = map(found.__getitem__, places)
            for line, sentences in zip(window, lines, strict=True):
                yield self._assembler.put_together(line, sentences, in_order)

        return collect()
