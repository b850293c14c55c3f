"""Documents: files that are parsed whole, and written again with only some parts replaced."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from io import BufferedIOBase
from itertools import islice
from typing import NamedTuple

import webencodings

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import KEEP_BYTES, MAX_RECORD_CHARACTERS, Lines, find_encoding
from sampan.infer.formats.record import (
    Excerpt,
    FormatFlag,
    FormatOptions,
    Record,
    Untranslated,
    Written,
    writing,
)
from sampan.infer.results import Translation
from sampan.infer.text.marked import Text

MAX_CHARACTERS = 10_000_000
MAX_MARKUP = 500_000  # each sign of markup takes up to 2 kB, and prose next to nothing
MAX_DEPTH = 4_000


class LimitError(SampanError):
    """A document is past a limit. `before` is its source up to that place."""

    def __init__(self, problem: str, before: str) -> None:
        super().__init__(problem)
        self.line = before.count("\n") + 1


class Segment(NamedTuple):
    """A run of a document's source. A document's segments follow each other without a gap."""

    raw: str
    texts: Sequence[Text] = ()
    write: Callable[[Sequence[Translation]], Written] | None = None  # without it, `raw` is copied
    problem: str | None = None  # why it is broken
    untranslated: Mapping[Untranslated, int] = {}
    held: Sequence[str] = ()  # as a record's
    starts_record: bool = False  # as one with texts or a problem does anyway
    markup: Sequence[str] = ()  # as a record's
    key: str = ""  # these two as an excerpt's
    merged: Callable[[str], str] | None = None


class Edit(NamedTuple):
    """A value within some source, such as an attribute's within a tag, and how it is replaced."""

    start: int
    end: int
    text: str  # to translate; or, without `quote`, to write as it is
    quote: Callable[[str], str] | None = None

    def moved(self, offset: int) -> "Edit":
        """The same edit, in source that has so many more characters before it."""
        return self._replace(start=self.start + offset, end=self.end + offset)


def texts_of(edits: Iterable[Edit]) -> list[str]:
    """The texts of the edits that are translated."""
    return [edit.text for edit in edits if edit.quote]


def apply_edits(raw: str, edits: Sequence[Edit], translations: Iterator[Translation]) -> str:
    """Source with its edits, which are in order. It takes a translation for each of their texts."""
    parts, position = [], 0
    for edit in edits:
        new = edit.text
        if edit.quote:
            translation = next(translations).text
            if translation == edit.text or not translation.strip():
                continue
            new = edit.quote(translation)
        parts += [raw[position : edit.start], new]
        position = edit.end
    return "".join(parts) + raw[position:]


def edited(raw: str, edits: Sequence[Edit]) -> Segment:
    """A segment that is copied, but for its edits."""

    def write(translations: Sequence[Translation]) -> Written:
        return Written(apply_edits(raw, edits, iter(translations)))

    return Segment(raw, texts_of(edits), write) if edits else Segment(raw)


def join(segments: Iterable[Segment], translations: Iterable[Translation]) -> Written:
    """The output of segments, given a translation for each of their texts."""
    parts, flags, unused = [], dict[int, FormatFlag](), list[int]()
    remaining, first = iter(translations), 0
    for segment in segments:
        if not segment.write:
            parts.append(segment.raw)
            continue
        written = segment.write(list(islice(remaining, len(segment.texts))))
        parts.append(written.text)
        if written.flags or written.unused:
            flags |= {first + index: flag for index, flag in written.flags.items()}
            unused += [first + index for index in written.unused]
        first += len(segment.texts)
    return Written("".join(parts), flags, unused)


def is_utf8(label: str) -> bool:
    """Whether a label, as a document declares it, names UTF-8."""
    return webencodings.lookup(label) is webencodings.UTF8


def require_document_options(options: FormatOptions) -> None:
    """Refuse the options that no document can be written with."""
    if options.n_best:
        message = "{} has no place for candidates. Leave out {n_best}."
        raise SampanError.format(message, options.name)
    if options.raw:
        raise SampanError.format("{} would lose its markup. Leave out {raw}.", options.name)


def read_document(
    file: BufferedIOBase,
    options: FormatOptions,
    parse: Callable[[str], Iterable[Segment]],
    declared_encoding: Callable[[str], str] = lambda source: "",
    signs: str = "",
) -> Iterator[Record]:
    """A record for each segment that has texts, with what is copied after it.

    `signs` are the characters that begin markup, of which a document may have only so many.
    """
    require_document_options(options)
    lines = Lines(file, options.name, options.encoding)
    source = _decode(lines, declared_encoding)
    line_end = "\n" if "\n" in source or "\r" not in source else "\r"
    source = source.replace(line_end, "\n")
    if sum(map(source.count, signs)) > MAX_MARKUP:
        limit = f"over {MAX_MARKUP:,} signs of markup"
        raise SampanError(f"{options.name} has {limit}. Split it into smaller documents.")
    invalid = lines.encoding_problem(source)
    if invalid and not options.keep_broken:
        raise lines.error(lines.first_invalid_line(source), invalid)
    if not source:
        return
    yield Record(1, "", render=writing(""))  # a job tries a first record, which needs no parsing
    try:
        segments = list(parse(source))
    except LimitError as error:
        raise lines.error(error.line, str(error)) from None
    for index, segment in enumerate(segments):
        if invalid and lines.encoding_problem(segment.raw):
            segments[index] = Segment(segment.raw, problem=invalid)
        elif any(len(text) > MAX_RECORD_CHARACTERS for text in segment.texts):
            problem = f"a block of over {MAX_RECORD_CHARACTERS:,} characters."
            segments[index] = Segment(segment.raw, problem=problem)
    records = list(_records(segments, lines.had_bom, line_end))
    if not options.keep_broken:  # it stops the file, so nothing before it is worth translating
        records = [record for record in records if record.problem] or records
    yield from records


def _decode(lines: Lines, declared_encoding: Callable[[str], str]) -> str:
    """The source. What it declares counts only where UTF-8 was assumed, and fails."""
    parts, size = [], 0
    for part in lines.pieces:
        parts.append(part)
        if (size := size + len(part)) > MAX_CHARACTERS:
            limit = f"a document of over {MAX_CHARACTERS:,} characters"
            raise SampanError(f"{lines.name} is {limit}. Split it into smaller ones.")
    source = "".join(parts)
    is_default = is_utf8(lines.encoding) and not lines.had_bom
    if is_default and (lines.encoding_problem(source) or "\x1b$" in source):  # or ISO-2022-JP
        declared = find_encoding(declared_encoding(source))
        if declared and not declared.name.startswith("utf-16"):
            lines.encoding = declared.name
            return str(declared.codec_info.decode(source.encode(errors=KEEP_BYTES), KEEP_BYTES)[0])
    return source


def _records(segments: Iterable[Segment], has_bom: bool, line_end: str) -> Iterator[Record]:
    groups = [[Segment("", write=writing("\ufeff" if has_bom else ""))]]
    for segment in segments:
        if segment.texts or segment.problem or segment.starts_record:
            groups.append([segment])
        else:
            groups[-1].append(segment)
    line = 1
    for group in groups:
        first, raw = group[0], "".join([segment.raw for segment in group])
        counts = [Counter(segment.untranslated) for segment in group if segment.untranslated]
        yield Record(
            line,
            raw,
            first.texts,
            partial(_render, group, line_end),
            first.problem,
            untranslated=sum(counts, Counter()) if counts else {},
            held=first.held,
            markup=first.markup,
            excerpt=Excerpt(first.raw, partial(_layout, group, line_end), first.key, first.merged),
        )
        line += raw.count("\n")


def _layout(group: Sequence[Segment], line_end: str) -> str:
    return _render(group[1:], line_end, ()).text


def _render(
    segments: Sequence[Segment], line_end: str, translations: Sequence[Translation]
) -> Written:
    written = join(segments, translations)
    return (
        written if line_end == "\n" else written._replace(text=written.text.replace("\n", line_end))
    )
