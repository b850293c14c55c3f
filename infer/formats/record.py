"""Records, which every format reads, and what the formats share in reading and writing them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedIOBase
from typing import Literal, NamedTuple

from sampan.infer.formats.lines import KEEP_BYTES, Lines
from sampan.infer.results import Translation
from sampan.infer.writing.languages import ANY

Wrapped = Literal["auto", "yes", "no"]

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_NAMES_SHOWN = 30

Steps = tuple[str | int, ...]  # keys and indices, from a record down to a value


class FormatOptions(NamedTuple):
    """How one file is read, and what its output gains."""

    name: str  # the file's, for messages
    format: str
    encoding: str = "utf-8"
    keep_broken: bool = False
    columns: Sequence[str] = ()
    replace: bool = False  # a translation takes the place of its source, and not a new column
    language: str = ""  # the target's
    n_best: int | None = None
    is_output: bool = False  # the file is an earlier output, read for its translations
    source_language: str = ANY
    wrapped: Wrapped = "auto"  # whether a sentence may run on to the next line or cue
    raw: bool = False  # no lines or cues are joined, not even those of a block of code
    may_pause: bool = False  # the file is a pipe

    def new_column(self, column: str) -> str:
        """The name of the column that holds the translations of `column`."""
        return f"{column.strip()}_{self.language}"

    def new_keys(self, key: str) -> list[str]:
        """The keys that join `key` in nested data: for its translation, and for any candidates."""
        new = f"{key}_{self.language}"
        return [new, f"{new}_candidates"] if self.n_best else [new]


class Record(NamedTuple):
    """A part of a file that is written as one, such as a line, a row or a cue.

    Records may share a line. A file and its output must be cut into the same records.
    """

    line: int  # its first
    raw: str  # as read, or in a binary format a line that stands for it; resuming compares these
    texts: Sequence[str] = ()
    render: Callable[[Sequence[Translation]], bytes] | None = None  # without it, `raw` is copied
    columns: Sequence[str] = ()  # of the texts; then those shown to exist, though without text
    problem: str | None = None  # why it is broken
    paths: Sequence[Steps] = ()  # of the texts, in nested data
    passed_over: int = 0  # fields that a column chose, but that hold no text
    is_formula: Callable[[Translation], bool] | None = None  # whether its cell gains a '
    parts: Sequence["Record"] = ()  # the lines or cues that it joins, which an output has apart
    used: Callable[[Sequence[str]], set[int]] | None = None  # which translations, if not all

    def kept(self, translations: Sequence[Translation]) -> Iterable[tuple[int, Translation]]:
        """The translations that its output uses, each with the place of its text."""
        if not self.used:
            return enumerate(translations)
        places = self.used([own.text for own in translations])
        return [(place, translations[place]) for place in sorted(places)]

    def written(self, translations: Sequence[Translation]) -> bytes:
        """The record's part of the output, given a translation for each of its texts."""
        return self.render(translations) if self.render else encode_lines(self.raw)


Reader = Callable[[BufferedIOBase, FormatOptions], Iterator[Record]]


def from_lines(read: Callable[[Lines, FormatOptions], Iterator[Record]]) -> Reader:
    """The reader of a format that is made of lines. It decodes them."""

    def reader(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
        lines = Lines(file, options.name, options.encoding, strict=not options.keep_broken)
        lines.may_pause = options.may_pause
        for record in read(lines, options):
            if options.keep_broken and (problem := lines.encoding_problem(record.raw)):
                render = None if record.texts else record.render
                record = record._replace(texts=(), render=render, problem=problem)
            yield record

    return reader


def encode_lines(text: str) -> bytes:
    """Lines as an output holds them: UTF-8 with any kept invalid bytes, and a final line end."""
    return (text if text.endswith("\n") else f"{text}\n").encode(errors=KEEP_BYTES)


def matching(column: str, names: Iterable[str]) -> list[str]:
    """The names that are `column` exactly, or else apart from case and outer spaces."""
    folded = column.strip().casefold()
    near = [name for name in names if name.strip().casefold() == folded]
    return [name for name in near if name == column] or near


def dotted(steps: Steps) -> str:
    """Steps as a path."""
    return ".".join(map(str, steps))


def no_such_column(missing: str | None, names: Sequence[str]) -> str:
    """The message for a column that is missing, or for none given. It follows a file's name."""
    shown = ", ".join(name[:40] for name in names[:_MOST_NAMES_SHOWN]) or "none"
    problem = (
        f"has no column '{missing}' to translate"
        if missing
        else "needs --column, to say what to translate"
    )
    return f"{problem}. It has: {shown}{', ...' if names[_MOST_NAMES_SHOWN:] else ''}."


def to_json(value: object) -> str:
    """JSON with readable text, in which only half a surrogate pair is left as an escape."""
    return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", _ENCODER.encode(value))


def scored(translation: Translation) -> list[dict[str, str | float]]:
    """A translation's candidates, as JSON lists them."""
    return [{"text": text, "score": round(score, 4)} for text, score in translation.candidates]
