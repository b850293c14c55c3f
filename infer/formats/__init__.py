"""File formats: bytes to texts and back. Each is one file here, and one line of `FORMATS`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import content_suffix, decompressed
from sampan.infer.formats.data.columns import for_each_target
from sampan.infer.formats.data.json import read_json, read_jsonl
from sampan.infer.formats.data.table import read_table
from sampan.infer.formats.plain.aligned import read_aligned
from sampan.infer.formats.plain.text import read_text
from sampan.infer.formats.record import FormatOptions, Reader, Record, from_lines
from sampan.infer.formats.unsupported import (
    corpus_language,
    is_asset,
    is_data_set_metadata,
    is_office_lock,
    is_settings,
    refuse,
    unsupported_kind,
)
from sampan.infer.writing.languages import ANY, plain_code


class Format(NamedTuple):
    """A format's reader, and its extensions other than its own name."""

    read: Reader
    extensions: Sequence[str] = ()
    has_columns: bool = False
    has_bilingual: bool = False  # its reader follows `FormatOptions.bilingual`
    is_binary: bool = False  # so it is never put in an archive, or taken out of one
    # Makes the output from the input and from what the records wrote, if that is not yet the file.
    assemble: Callable[[BinaryIO, BinaryIO, BinaryIO, FormatOptions], None] | None = None


def _late(module: str, name: str) -> Callable[..., Any]:
    """A function of a format that is imported late, as its parser is optional or slow to load."""
    path = f"{__name__}.{module}"
    return lambda *given, **named: getattr(import_module(path), name)(*given, **named)


def _zipped(module: str, extensions: Sequence[str] = (), **features: Any) -> Format:
    """A format in a zip container, whose module in office/ has the function `contents`."""
    contents = _late(f"office.{module}", "contents")
    return Format(
        partial(_late("office.blocks", "read"), contents),
        extensions,
        is_binary=True,
        assemble=partial(_late("office.blocks", "assemble"), contents),
        **features,
    )


FORMATS = {
    "text": Format(from_lines(read_text), ["txt"], has_bilingual=True),
    "jsonl": Format(from_lines(read_jsonl), ["ndjson"], has_columns=True),
    "json": Format(from_lines(read_json), has_columns=True),
    "parquet": Format(
        _late("data.parquet", "read_parquet"),
        ["parq", "pq"],
        has_columns=True,
        is_binary=True,
        assemble=_late("data.parquet", "assemble"),
    ),
    "csv": Format(from_lines(partial(read_table, delimiters=",;\t|")), has_columns=True),
    "tsv": Format(from_lines(partial(read_table, delimiters="\t")), ["tab"], has_columns=True),
    "srt": Format(from_lines(_late("subtitles.srt", "read_srt")), has_bilingual=True),
    "vtt": Format(
        from_lines(_late("subtitles.srt", "read_webvtt")), ["webvtt"], has_bilingual=True
    ),
    "ass": Format(from_lines(_late("subtitles.ass", "read_ass")), ["ssa"], has_bilingual=True),
    "markdown": Format(
        _late("documents.markdown", "read_markdown"),
        ["md", "mdown", "mdx", "mkd"],
        has_bilingual=True,
    ),
    "html": Format(_late("documents.html", "read_html"), ["htm", "xhtml"], has_bilingual=True),
    "docx": _zipped("docx", ["docm", "dotx", "dotm"], has_bilingual=True),
    "pptx": _zipped("pptx", ["pptm", "potx", "potm", "ppsx", "ppsm"]),
    "xlsx": _zipped("xlsx", ["xltx"], has_columns=True),
    "epub": _zipped("epub", has_bilingual=True),
    "po": Format(_late("documents.po", "read_po"), ["pot"]),
}


# What becomes of a file that has none of the formats. A user cannot choose these.
REFUSED, COPIED, CARD, ALIGNED = "refused", "copied", "card", "aligned"
_OTHERS = {
    REFUSED: Format(refuse),
    CARD: Format(_late("data.card", "read_card")),
    ALIGNED: Format(from_lines(read_aligned)),
}


lists_features: Callable[[Path], bool] = _late("data.card", "lists_features")


def format_of(options: FormatOptions) -> Format:
    """The entry of a file's format."""
    return FORMATS.get(options.format) or _OTHERS[options.format]


def choose_format(name: str | None, path: Path | None, language: str = ANY) -> str:
    """The named format, else that of the extension, else `REFUSED` for a known kind, else text.

    `language` is that of the file's text, whose code may be its extension.
    """
    if name:
        if chosen := _named(name.lower()):
            return chosen
        raise SampanError(f"Unknown format '{name}'. Use one of {', '.join(FORMATS)}.")
    if path and not is_settings(path) and (chosen := _named(content_suffix(path)[1:])):
        return chosen
    is_refused = path and unsupported_kind(path) and corpus_language(path) != plain_code(language)
    return REFUSED if is_refused else "text"


def choose_in_folder(name: str | None, path: Path, language: str, encoding: str) -> str:
    """The same for a file that was found in a folder, but `COPIED` for what is not translated."""
    if (chosen := choose_format(name, path, language)) == REFUSED or is_data_set_metadata(path):
        return COPIED
    own = _named(content_suffix(path)[1:])
    if own and FORMATS[own].is_binary and (chosen != own or is_office_lock(path)):
        return COPIED
    is_known = FORMATS[chosen].is_binary or own
    if path.name.startswith(".") and not (is_known or name):  # such as .htaccess
        return COPIED
    return COPIED if not is_known and is_asset(path, encoding, scripts_too=not name) else chosen


def read_records(file: BufferedReader, options: FormatOptions) -> Iterator[Record]:
    """The records of a file, which may be compressed. A broken one stops it, unless it is kept."""
    entry = format_of(options)
    for record in entry.read(file if entry.is_binary else decompressed(file), options):
        if record.problem and not options.keep_broken:
            raise SampanError.format(
                "{}, line {}: {} Mend it and run the same command, or add {on_error:keep}.",
                options.name,
                record.line,
                record.problem,
            )
        yield for_each_target(record, options)


def _named(given: str) -> str | None:
    return next(
        (name for name, entry in FORMATS.items() if given in (name, *entry.extensions)), None
    )
