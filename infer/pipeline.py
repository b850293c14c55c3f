"""Lines in, translations out, on any back end."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from threading import Event
from typing import Any, Self

from sampan.infer.engine.backend import Backend
from sampan.infer.engine.batching import BATCH_TOKENS, windows
from sampan.infer.engine.halving import Halving
from sampan.infer.engine.workers import CLOSED, Workers
from sampan.infer.errors import SampanError
from sampan.infer.options import Options, SearchOptions
from sampan.infer.text.codec import Codec
from sampan.infer.text.drafting import Drafter
from sampan.infer.text.results import Translation
from sampan.infer.window import Searcher, WindowTask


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
