"""File formats. Each is one function from lines to records, which know how to write themselves."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import content_suffix
from sampan.infer.formats.jsonl import read_jsonl
from sampan.infer.formats.lines import Lines
from sampan.infer.formats.record import Record, Wanted
from sampan.infer.formats.subtitles import read_subtitles
from sampan.infer.formats.table import read_table
from sampan.infer.formats.text import read_text

FORMATS: dict[str, Callable[[Lines, Wanted], Iterator[Record]]] = {
    "text": read_text,
    "jsonl": read_jsonl,
    "csv": partial(read_table, delimiters=",;\t|"),
    "tsv": partial(read_table, delimiters="\t"),
    "srt": partial(read_subtitles, web=False),
    "vtt": partial(read_subtitles, web=True),
}
WITH_COLUMNS = ("jsonl", "csv", "tsv")

_ALIASES = {"txt": "text", "json": "jsonl", "ndjson": "jsonl", "tab": "tsv", "webvtt": "vtt"}


def choose_format(name: str | None, path: Path | None) -> str:
    """The named format, else that of the extension, else text."""
    given = name.lower() if name else content_suffix(path)[1:] if path else "text"
    chosen = _ALIASES.get(given, given)
    if name and chosen not in FORMATS:
        raise SampanError(f"Unknown format '{name}'. Use one of {', '.join(FORMATS)}.")
    return chosen if chosen in FORMATS else "text"


def read_records(lines: Lines, format_name: str, wanted: Wanted, keep: bool) -> Iterator[Record]:
    """A broken record is an error, unless it is to be kept: then it is copied."""
    for record in FORMATS[format_name](lines, wanted):
        if keep and (problem := lines.encoding_problem(record.raw)):
            render = None if record.texts else record.render
            record = record._replace(texts=(), render=render, problem=problem)
        if record.problem and not keep:
            way_on = "Mend it and run the same command, or add --on-error keep."
            raise lines.error(record.line, f"{record.problem} {way_on}")
        yield record
