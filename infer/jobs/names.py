"""Names in an output folder: the translation of Show.en.srt into German is Show.de.srt."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import unquote

from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.paths import FilePair, language_parts, refuse_overlaps
from sampan.infer.jobs.sources import RoutedFiles
from sampan.infer.writing.languages import ANY, plain_code

log = logging.getLogger(__name__)

_PAGES = ("markdown", "html")
_STEP_OF_A_LINK = re.compile(r"""[^\s/"'<>()\[\]#?=]+""")


def named_for_target(job: Job, files: RoutedFiles, target: str) -> RoutedFiles:
    """The files with their outputs renamed, except where that would break a link or lose a file."""
    readings = {pair: of[pair] for of in files.by_route.values() for pair in of}
    wanted = {
        pair: _renamed(pair, readings[pair], route.source.code, target)
        for route, pairs in files.by_route.items()
        for pair in pairs
    }
    renamed = {pair: new for pair, new in wanted.items() if new != pair}
    if renamed:
        uses = Counter(pair.output for pair in [*wanted.values(), *files.assets])
        has_pages = any(readings[pair].format in _PAGES for pair in renamed)
        linked = set(_linked_names(readings)) if has_pages else set()
        taken = [pair for pair, new in renamed.items() if uses[new.output] > 1]
        _keep_names(taken, "another file would have the new name", renamed)
        sought = [pair for pair in renamed if pair.output and pair.output.name in linked]
        _keep_names(sought, "pages link to it", renamed)

    by_route = {
        route: {renamed.get(pair, pair): readings[pair] for pair in pairs}
        for route, pairs in files.by_route.items()
    }
    written = [*(renamed.get(pair, pair) for pair in readings), *files.assets]
    if any(map(language_parts, [*readings, *files.assets])):  # which could not be checked before
        refuse_overlaps(job, written)
    return files._replace(by_route=by_route)


def _renamed(pair: FilePair, reading: FormatOptions, source: str, target: str) -> FilePair:
    """The pair with the target in place of the last part of its name that is the source."""
    parts = language_parts(pair)
    places = [place for place, part in parts.items() if plain_code(part) == plain_code(source)]
    keeps_source = reading.is_scoring or (reading.columns and not reading.replace)
    if not (places and pair.input and pair.output) or keeps_source or target == ANY:
        return pair
    # A job that was begun under the input's name goes on under it.
    if pair.side_files().exist() or not pair.input.is_file():
        return pair
    name = pair.output.name.split(".")
    name[places[-1]] = target
    return pair._replace(output=pair.output.with_name(".".join(name)))


def _linked_names(readings: Mapping[FilePair, FormatOptions]) -> Iterable[str]:
    """All that could be a file's name in the pages, whose links are not rewritten."""
    for pair, reading in readings.items():
        if reading.format in _PAGES and pair.input and pair.input.is_file():
            with suppress(OSError):  # translating it will say what is wrong
                page = pair.input.read_bytes().decode(errors="replace")
                yield from map(unquote, set(_STEP_OF_A_LINK.findall(page)))


def _keep_names(pairs: list[FilePair], reason: str, renamed: dict[FilePair, FilePair]) -> None:
    for pair in pairs:
        del renamed[pair]
    if pairs:
        others = f" So it is with {len(pairs) - 1:,} more." if len(pairs) > 1 else ""
        log.warning(f"{pairs[0].output} is not named for its language, as {reason}.{others}")
