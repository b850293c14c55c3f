"""File formats: bytes to texts and back. Each is one file here, and one line of `FORMATS`."""

from collections.abc import Iterator, Sequence
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import content_suffix, decompressed
from sampan.infer.formats.jsonl import read_jsonl
from sampan.infer.formats.record import FormatOptions, Reader, Record, from_lines
from sampan.infer.formats.subtitles import read_subtitles
from sampan.infer.formats.table import read_table
from sampan.infer.formats.text import read_text


class Format(NamedTuple):
    """A format's reader, and its extensions other than its own name."""

    read: Reader
    extensions: Sequence[str] = ()
    has_columns: bool = False


FORMATS = {
    "text": Format(from_lines(read_text), ["txt"]),
    "jsonl": Format(from_lines(read_jsonl), ["json", "ndjson"], has_columns=True),
    "csv": Format(from_lines(partial(read_table, delimiters=",;\t|")), has_columns=True),
    "tsv": Format(from_lines(partial(read_table, delimiters="\t")), ["tab"], has_columns=True),
    "srt": Format(from_lines(partial(read_subtitles, web=False))),
    "vtt": Format(from_lines(partial(read_subtitles, web=True)), ["webvtt"]),
}


def choose_format(name: str | None, path: Path | None) -> str:
    """The named format, else that of the extension, else text."""
    given = name.lower() if name else content_suffix(path)[1:] if path else "text"
    for chosen, entry in FORMATS.items():
        if given == chosen or given in entry.extensions:
            return chosen
    if name:
        raise SampanError(f"Unknown format '{name}'. Use one of {', '.join(FORMATS)}.")
    return "text"


def read_records(file: BufferedReader, options: FormatOptions) -> Iterator[Record]:
    """The records of an input, which may be compressed."""
    return FORMATS[options.format].read(decompressed(file), options)


def read_translations(file: BufferedReader, options: FormatOptions) -> Iterator[Record]:
    """The records of an output that was written with `options`. Their texts are translations."""
    columns = {options.new_column(column): column for column in options.columns}
    own = options._replace(columns=[*columns], encoding="utf-8", keep_broken=True, is_output=True)
    for record in read_records(file, own):
        yield record._replace(columns=[columns[column] for column in record.columns])
