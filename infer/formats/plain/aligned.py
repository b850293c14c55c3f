"""Two aligned files, to be scored: one has a translation for each line of the other."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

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


def read_aligned(sources: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each pair of lines, which writes a line of JSON."""
    path = options.translation_file
    assert path
    with open_input(path) as file:
        strict = not options.keep_broken
        translations = Lines(decompressed(file), str(path), options.encoding, strict)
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


def require_aligned(source: Path, translation: Path, encoding: str) -> None:
    """Refuse two files that differ in their number of lines, or that cannot be read twice."""
    counts = [_count_lines(path, encoding) for path in (source, translation)]
    if counts[0] != counts[1]:
        raise SampanError(
            f"{source} and {translation} are not aligned: they have {counts[0]:,} and "
            f"{counts[1]:,} lines. Each line needs its translation on the same line."
        )


def _count_lines(path: Path, encoding: str) -> int:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise SampanError(f"{path} is a pipe, so its lines cannot be counted first. Save it.")
    count, last = 0, "\n"
    with open_input(path) as file:
        for piece in filter(None, Lines(decompressed(file), str(path), encoding).pieces):
            count, last = count + piece.count("\n"), piece[-1]
    return count if last == "\n" else count + 1


def _render(number: int, translations: Sequence[Translation]) -> Written:
    return Written(_entry(number, translations[0].score, translations[0].flags))


def _entry(number: int, score: float | None, flags: Sequence[str]) -> str:
    return to_json({"line": number, "score": rounded(score), "flags": flags}) + "\n"
