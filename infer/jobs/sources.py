"""The language and the route of each file, where no source is named or the source is `auto`."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.record import FormatOptions
from sampan.infer.formats.unsupported import corpus_language
from sampan.infer.jobs.auto_source import AutoRoute
from sampan.infer.jobs.input import InputFile
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.pipes import RecordedPipe
from sampan.infer.jobs.plan import Plan, Readings
from sampan.infer.routes import Route, Router
from sampan.infer.text.detection import SAMPLE_SIZE, common_language, language_shares, sample_of
from sampan.infer.writing.languages import ANY, language_name, plain_code
from sampan.infer.writing.scripts import has_letters, letters

log = logging.getLogger(__name__)

_FEWEST_LETTERS = 200  # an unclear file with fewer is short, and one with more is mixed
_MOST_READ_CHARACTERS = 4_000_000


class RoutedFiles(NamedTuple):
    """A job's files by their route, those that need none, and those that have none."""

    by_route: dict[Route, Readings]
    assets: list[FilePair]
    stopped: dict[FilePair, Exception]


class _Source(NamedTuple):
    """What a file's start shows of its language."""

    language: str | None
    is_blank: bool
    error: Exception | None  # that was met in reading it


def route_by_language(
    pairs: Sequence[FilePair],
    plan: Callable[[Mapping[FilePair, str]], Plan],
    pipes: Mapping[FilePair, RecordedPipe],
    router: Router,
) -> RoutedFiles:
    """Detect and name each file's language. `plan` says how to read files in given languages."""
    # news.pl is tried as Polish, and is Perl again if it turns out not to be.
    tried = plan({pair: _named_language(pair) for pair in pairs})
    sources = _detect(tried.readings, pipes)
    languages = {pair: source.language for pair, source in sources.items() if source.language}
    readings, assets = plan(dict.fromkeys(pairs, ANY) | languages)

    routes, stopped = dict[FilePair, Route](), dict[FilePair, Exception]()
    for pair, reading in readings.items():
        if not (pair.folder and sources[pair].is_blank):
            try:
                routes[pair] = _route_from(sources[pair], reading.name, router)
            except (SampanError, OSError) as error:
                stopped[pair] = error
    _say_detected({readings[pair].name: languages[pair] for pair in routes})
    if not (routes or stopped):
        raise SampanError.format("No file has text to tell its language by. Name it with {source}.")

    by_route: dict[Route, Readings] = {route: {} for route in routes.values()}
    for pair, reading in readings.items():
        if by_route and pair not in stopped:  # a blank file takes any route
            by_route[routes.get(pair) or next(iter(by_route))][pair] = reading
    return RoutedFiles(by_route, assets, stopped)


def route_each_text(
    pairs: Sequence[FilePair],
    plan: Callable[[Mapping[FilePair, str]], Plan],
    pipes: Mapping[FilePair, RecordedPipe],
    router: Router,
) -> RoutedFiles:
    """Like `route_by_language`, but a file's languages only guide the choice for each text."""
    tried = plan({pair: _named_language(pair) for pair in pairs})
    shares: dict[FilePair, dict[str, float]] = {}
    for pair, reading in tried.readings.items():
        sample, _ = _read_sample(pair, reading, pipes.get(pair))  # an error is met again later
        shares[pair] = language_shares(sample)
    commonest = {pair: next(iter(found)) for pair, found in shares.items() if found}
    readings, assets = plan(dict.fromkeys(pairs, ANY) | commonest)

    # A file that is too short to tell follows the others.
    counts = Counter(commonest.values())
    of_all = {code: count / counts.total() for code, count in counts.most_common()}
    by_route: dict[Route, Readings] = {}
    for pair, reading in readings.items():
        route = AutoRoute.to_target_of(router, tuple((shares.get(pair) or of_all).items()))
        by_route.setdefault(route, {})[pair] = reading
    return RoutedFiles(by_route, assets, stopped={})


def _detect(readings: Readings, pipes: Mapping[FilePair, RecordedPipe]) -> dict[FilePair, _Source]:
    """The source of each file. Those too short to tell follow the others, if all of them agree."""
    sources: dict[FilePair, _Source] = {}
    short_files: list[FilePair] = []
    short_texts: list[str] = []
    for pair, reading in readings.items():
        sample, error = _read_sample(pair, reading, pipes.get(pair))
        sources[pair] = _Source(common_language(sample), not (sample or error), error)
        is_short = not sources[pair].language and sum(map(letters, sample)) < _FEWEST_LETTERS
        if is_short and _named_language(pair) == ANY:
            short_files.append(pair)
            short_texts += sample

    found = {source.language for source in sources.values()}
    found.add(common_language(sample_of(short_texts)))
    if len(clear := found - {None}) == 1:
        (language,) = clear
        sources |= {pair: sources[pair]._replace(language=language) for pair in short_files}
    return sources


def _named_language(pair: FilePair) -> str:
    return (pair.input and corpus_language(pair.input)) or ANY


def _route_from(source: _Source, name: str, router: Router) -> Route:
    """The route for a file, or an error that says why it has none."""
    if not (code := source.language):
        raise source.error or SampanError.format(
            "{} has too little text to tell its language, or has several languages. "
            "Name the source with {source}. With {source:auto}, each text has its own.",
            name,
        )
    found, target = f"{name} seems to be in {language_name(code)}", router.only_target()
    if plain_code(code) == plain_code(target):
        raise SampanError.format("{} already. To translate it even so, give {source}.", found)
    if route := router.find_detected(code, target):
        return route
    raise SampanError.format(
        "{}, and no model translates that to {}, directly or through English. "
        "Give another {model}, or name the source with {source}.",
        found,
        language_name(target),
    )


def _say_detected(languages: Mapping[str, str]) -> None:
    """`languages` has a code for each file's name."""
    for code, count in Counter(languages.values()).items():
        first = next(name for name, language in languages.items() if language == code)
        files = f"{first} seems" if count == 1 else f"{count:,} files, such as {first}, seem"
        log.info(Message("{} to be in {}. If not, give {source}.", files, language_name(code)))


def _read_sample(
    pair: FilePair, reading: FormatOptions, pipe: RecordedPipe | None
) -> tuple[list[str], Exception | None]:
    """A sample of a file's first texts, and any error that ended them.

    At a pause it stops as soon as it has any, since whoever writes may be waiting for an answer.
    """
    texts: list[str] = []
    error: Exception | None = None
    with closing(InputFile(pair.input, reading.for_preview(), pipe)) as file:
        try:
            for chunk in file.chunks(batch_tokens=0):
                if chunk:
                    texts += filter(has_letters, map(str, chunk.texts))
                    error = chunk.error
                is_enough = len(texts) >= (SAMPLE_SIZE if chunk else 1)
                if is_enough or file.position.characters > _MOST_READ_CHARACTERS:
                    break
        except (SampanError, OSError) as stop:
            error = stop
    return sample_of(texts), error
