"""Documents: files that are parsed whole, and written again with only some parts replaced."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from io import BufferedIOBase
from itertools import islice
from typing import NamedTuple

import webencodings

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import KEEP_BYTES, Lines
from sampan.infer.formats.record import FormatOptions, Record, Written, writing
from sampan.infer.results import Translation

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
    texts: Sequence[str] = ()
    write: Callable[[Sequence[str]], str] | None = None  # without it, `raw` is copied
    problem: str | None = None  # why it is broken
    is_record: bool = False  # even without texts, since its place in an output will have some
    used: Callable[[Sequence[str]], set[int]] | None = None  # which translations, if not all
    held: Sequence[str] = ()  # translations that it has already

    def written(self, translations: Iterator[str]) -> str:
        """Its part of the output. It takes a translation for each of its texts."""
        return self.write([*islice(translations, len(self.texts))]) if self.write else self.raw


class Edit(NamedTuple):
    """A value within some source, such as an attribute's within a tag, and how it is replaced."""

    start: int
    end: int
    text: str  # to translate; or, without `quote`, to write as it is
    quote: Callable[[str], str] | None = None


def edited(raw: str, edits: Sequence[Edit]) -> Segment:
    """A segment that is copied, but for its edits, which are in order."""

    def write(translations: Sequence[str]) -> str:
        parts, position, remaining = [], 0, iter(translations)
        for start, end, text, quote in edits:
            new = next(remaining) if quote else text
            if not quote or (new != text and new.strip()):
                parts += [raw[position:start], quote(new) if quote else new]
                position = end
        return "".join(parts) + raw[position:]

    return Segment(raw, [edit.text for edit in edits if edit.quote], write if edits else None)


def join(segments: Iterable[Segment], translations: Iterable[str]) -> str:
    """The output of segments, given a translation for each of their texts."""
    remaining = iter(translations)
    return "".join([segment.written(remaining) for segment in segments])


def is_utf8(label: str) -> bool:
    """Whether a label, as a document declares it, names UTF-8."""
    return webencodings.lookup(label) is webencodings.UTF8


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
    if options.n_best:
        raise SampanError(f"{options.name} has no place for candidates. Leave out --n-best.")
    if options.raw:
        raise SampanError(f"{options.name} would lose its markup. Leave out --raw.")
    lines = Lines(file, options.name, options.encoding)
    source = _decode(lines, declared_encoding)
    line_end = "\n" if "\n" in source or "\r" not in source else "\r"
    source = source.replace(line_end, "\n")
    if sum(map(source.count, signs)) > MAX_MARKUP:
        limit = f"over {MAX_MARKUP:,} signs of markup"
        raise SampanError(f"{options.name} has {limit}. Split it into smaller documents.")
    problem = lines.encoding_problem(source)
    if problem and not options.keep_broken:
        raise lines.error(lines.first_invalid_line(source), problem)
    if not source:
        return
    yield Record(1, "", render=writing(""))  # a job tries a first record, which needs no parsing
    try:
        segments = list(parse(source))
    except LimitError as error:
        raise lines.error(error.line, str(error)) from None
    if problem:
        segments = [
            Segment(own.raw, problem=problem) if lines.encoding_problem(own.raw) else own
            for own in segments
        ]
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
        declared = webencodings.lookup(declared_encoding(source))
        if declared and not declared.name.startswith("utf-16"):
            lines.encoding = declared.name
            return str(declared.codec_info.decode(source.encode(errors=KEEP_BYTES), KEEP_BYTES)[0])
    return source


def _records(segments: Iterable[Segment], has_bom: bool, line_end: str) -> Iterator[Record]:
    groups, line = [[Segment("", write=lambda _: "\ufeff" * has_bom)]], 1
    for segment in segments:
        if segment.texts or segment.problem or segment.is_record:
            groups.append([segment])
        else:
            groups[-1].append(segment)
    for group in groups:
        raw = "".join([segment.raw for segment in group])
        render = partial(_render, group, line_end)
        yield Record(line, raw, group[0].texts, render, group[0].problem, held=group[0].held)
        line += raw.count("\n")


def _render(segments: Sequence[Segment], line_end: str, results: Sequence[Translation]) -> Written:
    texts = [result.text for result in results]
    data = join(segments, texts).replace("\n", line_end).encode(errors=KEEP_BYTES)
    used = segments[0].used
    return Written(data, unused=set(range(len(texts))) - used(texts) if used else ())
