"""Two aligned files, to be scored: one has a translation for each line of the other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import decompressed
from sampan.infer.formats.lines import Lines, open_input
from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Record,
    Written,
    rounded,
    to_json,
    writing,
)
from sampan.infer.results import Translation


class _Length(NamedTuple):
    """A file's number of lines, and that of its last line that is not blank."""

    lines: int
    last_filled: int


def read_aligned(sources: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each pair of lines, which writes a line of JSON."""
    path = options.translation_file
    assert path
    with _opened(path, options) as translations:
        for source, translation in zip_longest(sources, translations):
            if not (source and translation):  # `require_aligned` found them of one length
                raise SampanError(f"{options.name} or {path} changed while it was being read.")
            number, raw = source.number, f"{source.text}\t{translation.text}\n"
            if options.keep_broken and (problem := sources.encoding_problem(raw)):
                entry = _entry(number, None, [FormatFlag.BROKEN])
                yield Record(number, raw, (), writing(entry), problem)
            else:
                render = partial(_render, number)
                yield Record(number, raw, [source.text], render, held=[translation.text])


def require_aligned(source: Path, options: FormatOptions) -> None:
    """Refuse two files that differ in their number of lines, or that cannot be read through."""
    translation = options.translation_file
    assert translation
    lengths = [_length(path, options) for path in (source, translation)]
    if lengths[0].lines != lengths[1].lines:
        advice = "Each line needs its translation on the same line."
        if lengths[0].last_filled == lengths[1].last_filled:
            advice = "Remove the blank lines at the end of the longer one."
        raise SampanError(
            f"{source} and {translation} are not aligned: they have {lengths[0].lines:,} and "
            f"{lengths[1].lines:,} lines. {advice}"
        )


def _length(path: Path, options: FormatOptions) -> _Length:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise SampanError(f"{path} is a pipe, so its lines cannot be counted first. Save it.")
    count = last_filled = 0
    with _opened(path, options) as lines:
        for count, raw in lines:
            if not raw.isspace():
                last_filled = count
    return _Length(count, last_filled)


@contextmanager
def _opened(path: Path, options: FormatOptions) -> Iterator[Lines]:
    with open_input(path) as file:
        yield Lines(decompressed(file), str(path), options.encoding, strict=not options.keep_broken)


def _render(number: int, translations: Sequence[Translation]) -> Written:
    return Written(_entry(number, translations[0].score, translations[0].flags))


def _entry(number: int, score: float | None, flags: Sequence[str]) -> str:
    return to_json({"line": number, "score": rounded(score), "flags": flags}) + "\n"
