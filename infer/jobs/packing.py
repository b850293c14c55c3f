"""The chunks of all of a job's files, packed into one stream of windows and translated."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Protocol

from sampan.infer.bundle import Version
from sampan.infer.errors import ClusterError, SampanError
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.input import Chunk
from sampan.infer.options import SettledOptions
from sampan.infer.results import Pair, Translation
from sampan.infer.routes import Route, Router
from sampan.infer.text.marked import Text
from sampan.infer.window import WINDOW_CHARACTERS, WINDOW_LINES, Window

TranslatedChunk = tuple[Chunk, list[Translation]]

_LINE_WEIGHT = WINDOW_CHARACTERS // WINDOW_LINES  # so that a window's count of lines fills it too


class WindowTranslator(Protocol):
    """What a job needs of a translator, whether that runs here or on a cluster."""

    options: SettledOptions
    router: Router

    def for_target(self, target: str, glossary: Glossary | None) -> "WindowTranslator":
        """A translator into another language, which shares this one's models."""

    def prepare(self, route: Route) -> list[Version]:
        """Make the models of a route ready, and return the version of each."""

    def by_window(
        self, windows: Iterable[Sequence[Text | Pair] | None], route: Route
    ) -> Generator[list[Translation], None, None]:
        """Yield each window's results. At None, a pause in the input, yield all that is owed."""


def translate_chunks(
    translator: WindowTranslator, route: Route, chunks: Iterable[Chunk | None]
) -> Generator[TranslatedChunk, None, None]:
    """Yield each chunk with its translations, or with the error that the model met in it."""
    windows = _pack(chunks, translator.options.batch_tokens)
    waiting: deque[list[Chunk]] = deque()  # the translator reads ahead

    def texts() -> Iterator[list[Text | Pair] | None]:
        for window in windows:
            if window:
                waiting.append(window)
            yield None if window is None else [item for chunk in window for item in chunk.items]

    while True:
        try:
            with closing(translator.by_window(texts(), route)) as results:
                for translations in map(iter, results):
                    for chunk in waiting.popleft():
                        yield chunk, list(islice(translations, len(chunk.texts)))
            return
        except SampanError as error:
            if isinstance(error, ClusterError) or not waiting:
                raise
        # Any chunk under way may be the cause, so each is tried alone before the stream goes on.
        while waiting:
            yield from (_translate_alone(translator, route, chunk) for chunk in waiting.popleft())


def _pack(chunks: Iterable[Chunk | None], batch_tokens: int) -> Iterator[list[Chunk] | None]:
    """Files of one chunk share windows. A longer file has the windows that it would have alone.

    A skipped file takes up its room too, so that a rerun's windows end where the first run's did.
    """
    shared = Window[Chunk](batch_tokens)
    for chunk in chunks:
        is_alone = not (chunk and chunk.is_whole_file)
        if chunk and not is_alone:
            shared.add(chunk, max(chunk.end.characters, chunk.end.lines * _LINE_WEIGHT))
        if shared.is_full or (shared.items and is_alone):
            yield shared.items
            shared = Window(batch_tokens)
        if is_alone:
            yield [chunk] if chunk else None
    if shared.items:
        yield shared.items


def _translate_alone(translator: WindowTranslator, route: Route, chunk: Chunk) -> TranslatedChunk:
    if chunk.file.is_stopped:
        return chunk, []
    try:
        (translations,) = translator.by_window([chunk.items], route)
    except ClusterError:
        raise
    except SampanError as error:
        named = SampanError.format("{}: {}", chunk.file.options.name, error)
        return chunk._replace(records=(), kept=(), is_last=True, error=named), []
    return chunk, translations
