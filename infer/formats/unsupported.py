"""Files that are not plain text and have no format here: to be refused, or in a folder copied."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from io import BufferedIOBase
from pathlib import Path

import langcodes

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.compression import content_suffix, decompressed
from sampan.infer.formats.lines import BinaryError, Lines, open_input
from sampan.infer.formats.record import FormatOptions, Record
from sampan.infer.writing.languages import plain_code

_BINARY = {
    "an Office document": "doc odp ods odt pages ppt rtf xls xlsb xlsm xltm",
    "an e-book": "azw3 djvu mobi",
    "a PDF": "pdf",
    "a picture": "avif bmp gif heic ico jpeg jpg png psd svgz tif tiff webp",
    "a font": "eot otf ttc ttf woff woff2",
    "a recording": "aac avi flac m4a mkv mov mp3 mp4 ogg opus wav webm",
    "an archive": "7z jar rar tar tgz whl zip zst",
    "binary data": "arrow avro bin db dll exe feather inv mo npy orc pickle pkl pyc sqlite wasm",
}
# Pygments knows hundreds more. Its shortest extensions are not used: corpora end in .nl or .1.
_STRUCTURED = {
    "source code": "astro c cc cs ex go h hs ipynb jl js kt m pl pm py r rb rs sh svelte tf ts vb",
    "XML": "atom dita fb2 kml opf plist resx tbx tmx ttml xlf xliff",
    "a markup language": "adoc asciidoc ejs eml erb j2 jinja njk qmd rmd textile",
    "a kind of catalogue": "arb ftl strings stringsdict xcstrings",
    "a kind of subtitles": "lrc sbv smi sub",
    "a settings file": "conf env jsonc key lock map pem webmanifest",
}
_WAYS_ON = {
    "an Office document": "Save it as .docx, .pptx or .xlsx.",
    "an e-book": "Convert it to EPUB.",
    "a PDF": "Translate the document that it was made from.",
    "XML": "Extract its text to a PO catalogue, as itstool and the Translate Toolkit do.",
    "a kind of catalogue": "Convert it to PO, as the Translate Toolkit does.",
    "a kind of subtitles": "Convert it to SRT, WebVTT or ASS.",
}
_SETTINGS = re.compile(r"(robots|requirements.*|CMakeLists)\.txt|CNAME|_headers|_redirects")
_DATA_SET_METADATA = re.compile(r"dataset_(infos?|dict)\.json")
_DATA_SET_NOTES = re.compile(r"(README|LICEN[CS]E)(\.\w+)?|_SUCCESS", re.IGNORECASE)
_SCRIPT_STARTS = ("#!/", "<?xml", "<?php")


def is_settings(path: Path) -> bool:
    """Whether a file that looks like plain text is one that programs read, such as robots.txt."""
    return bool(_SETTINGS.fullmatch(path.name))


def is_data_set_metadata(path: Path) -> bool:
    """Whether a file is one in which the datasets library describes its folder."""
    return bool(_DATA_SET_METADATA.fullmatch(path.name))


def is_office_lock(path: Path) -> bool:
    """Whether a file is the one that Office keeps beside a document while that is open."""
    return path.name.startswith("~$")


def is_parquet_index(path: Path) -> bool:
    """Whether a file repeats the schema and offsets of the Parquet files that lie beside it."""
    return path.name in ("_metadata", "_common_metadata")


def is_data_set_note(path: Path) -> bool:
    """Whether a file, if it lies among a data set's, is its card, its licence or Spark's mark."""
    return bool(_DATA_SET_NOTES.fullmatch(path.name))


def unsupported_kind(path: Path) -> str | None:
    """What a file is, in words, if its name shows that it is not plain text."""
    if is_settings(path):
        return "a settings file"
    extension = content_suffix(path)[1:]
    for kind, extensions in (_BINARY | _STRUCTURED).items():
        if extension in extensions.split():
            return kind
    names = _language_names()
    return names.get(path.name) or (names.get(f"*.{extension}") if len(extension) > 2 else None)


def is_binary_kind(path: Path) -> bool:
    """Whether a file's name shows that it is of an unsupported kind that is not even text."""
    return unsupported_kind(path) in _BINARY


def corpus_language(path: Path) -> str | None:
    """The language whose code an unsupported kind's extension also is, as in news.pl."""
    extension = content_suffix(path)[1:]
    if extension == "sh" or not langcodes.tag_is_valid(extension):  # sh is a withdrawn code
        return None
    code = plain_code(extension)  # nearly any three letters name some small language
    return code if len(code) == 2 and unsupported_kind(path) not in (None, *_BINARY) else None


def is_asset(path: Path, encoding: str, scripts_too: bool) -> bool:
    """Whether a file is binary by its name or its first bytes, or else begins as a script does."""
    if is_binary_kind(path):
        return True
    with suppress(SampanError), open_input(path) as file:  # translating it will say what is wrong
        try:
            start = next(Lines(decompressed(file), path.name, encoding).pieces)
        except BinaryError:
            return True
        return scripts_too and start.startswith(_SCRIPT_STARTS)
    return False


def refuse(_: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """The reader of an unsupported kind, which only names it."""
    kind = unsupported_kind(Path(options.name))
    way_on = _WAYS_ON.get(
        kind or "", "Save its text in a format that it reads, such as HTML or PO."
    )
    if corpus_language(Path(options.name)):  # any other kind would break if it were read as text
        way_on = Message("If it is plain text, give {format:text}.")
    raise SampanError.format(
        "{} is {}, which Sampan does not translate. {}", options.name, kind, way_on
    )


@cache
def _language_names() -> dict[str, str]:
    """The languages of Pygments, by their patterns for file names."""
    from pygments.lexers import get_all_lexers

    lexers = sorted(get_all_lexers(plugins=False), key=lambda lexer: -len(lexer[0]))
    return {pattern: name for name, _, patterns, _ in lexers for pattern in patterns}
