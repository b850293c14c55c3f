"""Records: what every format reads from a file, and what it writes for their translations."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum, StrEnum
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from sampan.infer.formats.lines import KEEP_BYTES, Lines
from sampan.infer.results import Translation
from sampan.infer.text.marked import Marked, Text
from sampan.infer.writing.languages import ANY

Wrapped = Literal["auto", "yes", "no"]

BESIDE = " / {}"  # the layout of a translation that must stay on its source's line

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_FROM_FIRST_LETTER = re.compile(r"[^\W\d_].*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class FormatOptions(NamedTuple):
    """The settings of a job, as they apply to one file."""

    name: str  # the file's, for messages
    format: str
    encoding: str = "utf-8"
    keep_broken: bool = False
    may_pause: bool = False  # the file is a pipe
    is_only_file: bool = False  # of its job, so there is room to hold it parsed until it is written
    # How it is translated:
    source_language: str = ANY
    language: str = ""  # the target's
    other_languages: Sequence[str] = ()  # further targets, for each of which a text is repeated
    n_best: int | None = None
    raw: bool = False  # no lines or cues are joined, not even those of a block of code
    bilingual: bool = False  # each block, paragraph or cue is written twice, its source first
    # What its texts are, where the format does not say:
    columns: Sequence[str] = ()
    replace: bool = False  # a translation takes the place of its source, and not a new column
    scores: bool = False  # each translation gains a column for its score, and one for its flags
    wrapped: Wrapped = "auto"  # whether a sentence may run on to the next line or cue
    described_format: str = ""  # for a data set's card, that of the data
    # If it has translations already, which are only scored:
    translation_file: Path | None = None  # has them, line for line
    source_columns: Sequence[str] = ()  # one for each of `columns`, which then have them

    @property
    def is_scoring(self) -> bool:
        """Whether each of a record's texts is scored with the translation that it holds."""
        return bool(self.translation_file or self.source_columns)

    @property
    def languages(self) -> list[str]:
        """All its targets."""
        return [self.language, *self.other_languages]

    @property
    def adds_columns(self) -> bool:
        """Whether the output has columns that the input lacks."""
        return bool(self.columns) and (self.scores or not self.replace)

    def for_preview(self) -> "FormatOptions":
        """The options for a first look. Text is read raw, or its messages would come twice."""
        return self._replace(raw=self.format == "text")


class FormatFlag(StrEnum):
    """A reason why a format did not write a translation as it was given."""

    BROKEN = "broken"
    FORMAT = "format"
    FORMULA = "formula"
    MARKUP = "markup"
    TOO_LONG = "too-long"

    @property
    def meaning(self) -> str:
        """The reason in words."""
        return _MEANINGS[self]


_MEANINGS = {
    FormatFlag.BROKEN: "Broken, so copied through",
    FormatFlag.FORMAT: "Left empty, as its translation was not a valid format string",
    FormatFlag.FORMULA: "Gained a leading ', so that no spreadsheet runs it as a formula",
    FormatFlag.MARKUP: "Left untranslated, as its translation would have changed the markup",
    FormatFlag.TOO_LONG: "Left untranslated, as its translation would not fit in a cell",
}


class Untranslated(Enum):
    """A kind of content that a format copies on purpose. Its value words one, and several."""

    CODE = "line of code", "lines of code"
    COMMENT = "line of a comment", "lines of comments"
    DELETED = "tracked deletion", "tracked deletions"
    DRAWN = "text in an SVG picture", "texts in SVG pictures"
    EMBEDDED = "embedded file, such as a chart's data", "embedded files, such as charts' data"
    EXEMPT = "line marked as not to be translated", "lines marked as not to be translated"
    FIELD = "field or control that Office fills in", "fields or controls that Office fills in"
    FORMULA = "formula with text", "formulas with text"
    HIDDEN = "run of hidden text", "runs of hidden text"
    KARAOKE = "line of karaoke", "lines of karaoke"
    LABEL = (
        "sheet name, page header, number format or label of a chart",
        "sheet names, page headers, number formats or labels of charts",
    )
    LINK = "link that a missing file may define", "links that a missing file may define"
    NO_COLUMN = "sheet that has no such column", "sheets that have no such column"
    NO_TEXT = "field that is absent, null or not text", "fields that are absent, null or not text"
    PROMPT = "stock prompt of a slide layout", "stock prompts of slide layouts"
    RAISED = "superscript or subscript with a word", "superscripts or subscripts with words"
    RELIED_ON = (
        "cell that a formula, list, filter or table relies on",
        "cells that formulas, lists, filters or tables rely on",
    )

    def counted(self, count: int) -> str:
        """So many of this kind, in words."""
        one, several = self.value
        return f"{count:,} {one if count == 1 else several}"


class Place(NamedTuple):
    """Where a text is, if its line does not say enough."""

    column: str  # as the user named it
    path: tuple[str | int, ...] = ()  # keys and indices, in nested data
    language: str | None = None  # of its translation, if there are several targets


class Written(NamedTuple):
    """A record's part of the output. Its texts are known by their indices."""

    text: str
    flags: Mapping[int, FormatFlag] = {}
    unused: Collection[int] = ()  # texts that were only translated in case they were needed

    @property
    def data(self) -> bytes:
        """The text as an output holds it: UTF-8, with any invalid bytes that were kept."""
        return self.text.encode(errors=KEEP_BYTES)


class Excerpt(NamedTuple):
    """The source of a record's block, which can be copied into another version of its file."""

    source: str  # the start of the record's `raw`. The rest is layout
    layout: Callable[[], str]  # that rest, as it is written
    key: str = ""  # what names the block, if its place does not
    merged: Callable[[str], str] | None = None  # makes another version of it fit this file


Render = Callable[[Sequence[Translation]], Written]
Assemble = Callable[[BinaryIO, BinaryIO, BinaryIO], None]  # the input, what records wrote, output


class Record(NamedTuple):
    """A part of a file that is written as one, such as a line, a row or a cue.

    Records follow each other without a gap, and may share a line. A job is resumed from the end of
    one, so a place at which a released version ended a record must still end a record or a part.
    """

    line: int  # its first
    raw: str  # as read, or in a binary format a line that stands for it; resuming compares these
    texts: Sequence[Text] = ()
    render: Render | None = None  # without it, `raw` is copied
    problem: str | None = None  # why it is broken
    places: Sequence[Place] = ()  # of its texts
    untranslated: Mapping[Untranslated, int] = {}
    parts: Sequence["Record"] = ()  # the lines or cues that it joins
    held: Sequence[str] = ()  # translations that it has already, as a catalogue's entry may
    location: str = ""  # in a container, where a line says nothing: "Prices!B4", "slide 3"
    row: int | None = None  # in a data set: which of its rows, lines or items it is, from 0
    # In a document, for updating its translation:
    markup: Sequence[str] = ()  # all of its block but the words: what each span stands for, in turn
    excerpt: Excerpt | None = None
    assemble: Assemble | None = None  # does as its format's, without parsing the file again

    def written(self, translations: Sequence[Translation]) -> Written:
        """The record's part of the output, given a translation for each of its texts."""
        return self.render(translations) if self.render else whole_lines(self.raw)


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


def writing(text: str) -> Render:
    """The `render` of a record that has no texts, and writes exactly this."""
    return lambda _: Written(text)


def whole_lines(text: str) -> Written:
    """Lines to write, of which the last too has a line end."""
    return Written(text if text.endswith("\n") else f"{text}\n")


def text_of(marked: Marked) -> Text:
    """A text to translate, which is a plain string if it has no spans."""
    return marked if marked.spans else marked.text


def marked_of(translation: Translation) -> Marked:
    """The translation of a text that may have had spans."""
    return translation.marked or Marked.of(translation.text)


def count_lines(text: str) -> int:
    """How many of a text's lines have letters."""
    return len(_FROM_FIRST_LETTER.findall(text))


def dotted(path: Sequence[str | int]) -> str:
    """A path as the user writes it."""
    return ".".join(map(str, path))


def to_json(value: object) -> str:
    """JSON with readable text, in which only half a surrogate pair is left as an escape."""
    return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", _ENCODER.encode(value))


def rounded(score: float | None) -> float | None:
    """A score as files have it. Text that was copied has none."""
    return None if score is None else round(score, 4)


def scored(translation: Translation) -> list[dict[str, str | float | None]]:
    """A translation's candidates, as JSON lists them."""
    return [{"text": text, "score": rounded(score)} for text, score in translation.candidates]
