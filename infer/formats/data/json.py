"""JSON Lines, arrays and documents. Translations are spliced in, so all else stays as written."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from io import StringIO
from itertools import chain, count, islice
from operator import getitem
from typing import Any, NamedTuple

import regex

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.data.columns import (
    MAX_STEPS,
    Columns,
    Content,
    NewColumn,
    Selection,
    Steps,
    field_of,
    new_columns,
)
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Lines
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    Written,
    to_json,
    writing,
)
from sampan.infer.results import Translation

MAX_JSON_CHARACTERS = 100_000_000  # of a document, which is read whole

_DECODER = json.JSONDecoder(parse_int=float)  # no value is rewritten, and int() has a size limit
_BLANK = " \t\r\n"
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_SPACE = re.compile(r"[ \t\r\n]*")
_FLAT_ARRAY = re.compile(r'\[[^]["{]*+\]')
_ITEM_END = re.compile(r"[ \t\r\n]*[,\]]")
# An item's space and key.
_NEXT = regex.compile(rf"(?:\s*,)?+(\s*+)(?![]}}])(?:({_STRING})\s*:\s*)?")
_TOKEN = regex.compile(rf'({_STRING})|".*|[][{{}},:]')
_LINE = re.compile(r"\S.*")


class _Span(NamedTuple):
    """Where a value is written."""

    start: int
    end: int
    indentation: str = ""  # the space before it, or before its key


class _String(NamedTuple):
    """A string that was chosen."""

    steps: Steps
    span: _Span
    value: str


class _Field(NamedTuple):
    """A value that is replaced or gains neighbours, and the strings to translate in it."""

    span: _Span
    is_replaced: bool
    added: Sequence[NewColumn]
    strings: list[_String]


_Translated = Iterable[tuple[_String, Translation]]


def read_jsonl(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each line. A column that no line has is an error at the end."""
    columns, rows = Columns(options), count()
    for line in lines:
        if not line.raw.strip():
            yield Record(line.number, line.raw)
            continue
        row = next(rows)
        try:
            selection = columns.select(_DECODER.decode(line.text), line.number)
        except (ValueError, RecursionError) as error:
            problem = f"not one JSON value on one line ({_cause(error)})."
            if line.number == 1 and line.text.strip() in ("[", "{"):
                problem = Message("{} If the whole file is one value, give {format:json}.", problem)
            yield Record(line.number, line.raw, problem=problem, row=row)
            continue
        text = f"{line.text}{line.end}"
        fields = _fields(text, _skip_space(text, 0), selection, options)
        yield _record(
            line.number, line.raw, text, _Span(0, len(text)), fields, selection, row, options
        )
    columns.require_all_seen()


def read_json(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """The records of an array, of a document, or of JSON Lines under the name of either."""
    start, values = "", list[bool]()  # for each of the first lines, whether it is a whole value
    is_waiting = False  # a program on a pipe may send a line, and wait for its answer
    for piece in lines.pieces:
        start += piece
        values = _are_values(start[: start.rfind("\n") + 1]) if "\n" in piece else values
        is_waiting = lines.may_pause and start.startswith("{") and any(values[:1])
        if is_waiting or len(values) == 3 or len(start) > 3 * MAX_RECORD_CHARACTERS:
            break
    else:
        values = _are_values(start)
    lines.pieces = chain([start], lines.pieces)
    is_array = start.lstrip(_BLANK).startswith("[")
    # Within one value, neither the first line nor two lines in a row are values by themselves.
    is_lines = len(values) > 1 and (values[0] or (all(values[1:]) and not is_array))
    if is_lines or is_waiting or not start.strip():
        yield from read_jsonl(lines, options)
        return
    records = (_read_array if is_array else _read_document)(lines, options)
    if lines.had_bom:
        first = next(records)
        yield first._replace(render=partial(_after_bom, first))
    yield from records


def _after_bom(record: Record, translations: Sequence[Translation]) -> Written:
    return Written(f"\ufeff{record.written(translations).text}")


def _are_values(text: str) -> list[bool]:
    def is_value(line: str) -> bool:
        with suppress(ValueError, RecursionError):
            _DECODER.decode(line)
            return True
        return False

    return [is_value(line[0]) for line in islice(_LINE.finditer(text), 3)]


def _read_array(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each item, with the space before it and the comma or bracket after it."""
    columns, text, line, index = Columns(options), next(lines.pieces), 1, 0
    limit = MAX_RECORD_CHARACTERS
    done, position = 0, text.index("[") + 1  # in `text`: the end of the last record, and the next
    raw = ""
    while not raw.endswith("]"):
        start, problem = _skip_space(text, position), None
        lines.number = line + text.count("\n", done, start)
        if not index and text.startswith("]", start):
            yield _copied(line, raw := text[: (done := start + 1)])
            break
        try:
            value, end = _DECODER.raw_decode(text, start)
            if not (separator := _ITEM_END.match(text, end)):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, _skip_space(text, end))
            position, selection = separator.end(), columns.select(value, lines.number)
        except (ValueError, RecursionError) as error:
            if len(text) - done <= limit and (piece := next(lines.pieces, None)) is not None:
                text, position, done = text[done:] + piece, start - done, 0  # it may be incomplete
                continue
            problem = f"not valid JSON ({_locate(error, text, start, lines.number)})."
            position = _end_of_broken(text, start)
        if (position or len(text)) - done > limit:
            problem = f"{problem[:-1]}, or is " if problem else ""
            problem, position = f"{problem}over {limit:,} characters long.", 0
        if not position:
            raise lines.error(lines.number, Message("item {} is {}", index, problem))
        raw = text[done:position]
        if problem := problem or lines.encoding_problem(raw):
            yield _copied(lines.number, raw, Message("item {} is {}", index, problem), index)
        else:
            fields = _fields(raw, start - done, selection, options)
            yield _record(
                lines.number, raw, raw, _Span(0, len(raw)), fields, selection, index, options
            )
        line, done, index = line + raw.count("\n"), position, index + 1
    for piece in filter(None, chain([text[done:]], lines.pieces)):
        if piece.strip(_BLANK):
            raise lines.error(line, "the array ends here, but more follows. Is a ] too many?")
        yield _copied(line, piece)
    columns.require_all_seen()


def _read_document(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each field, with all that lies before it, so that a long one can be resumed."""
    text, columns = _whole(lines), Columns(options)
    try:
        selection = columns.select(_DECODER.decode(text), 1)
    except (ValueError, RecursionError) as error:
        problem = f"not valid JSON ({_locate(error, text, 0, 1)})."
        yield _copied(getattr(error, "lineno", 1), text, problem, row=0)
        return
    if invalid := lines.encoding_problem(text):
        yield _copied(lines.first_invalid_line(text), text, invalid, row=0)
        return
    columns.require_all_seen()
    yield _copied(1, "")  # it takes any byte order mark
    done, line, only_texts = 0, 1, selection._replace(untranslated={})
    for fields in _separable(_fields(text, _skip_space(text, 0), selection, options)):
        start, end, _ = fields[-1].span
        span, raw = _Span(done, end), text[done:end]
        yield _record(
            line + text.count("\n", done, start), raw, text, span, fields, only_texts, 0, options
        )
        done, line = span.end, line + raw.count("\n")
    yield _copied(line, text[done:])._replace(untranslated=selection.untranslated)


def _separable(fields: Sequence[_Field]) -> list[list[_Field]]:
    """Each field alone, except that a list whose strings are replaced takes the fields in it."""
    groups: list[list[_Field]] = []
    for field in fields:
        group = [field]
        while field.is_replaced and groups and groups[-1][-1].span.end > field.span.start:
            group = groups.pop() + group
        groups.append(group)
    return groups


def _whole(lines: Lines) -> str:
    text = StringIO(newline="")
    for piece in lines.pieces:
        text.write(piece)
        if text.tell() > MAX_JSON_CHARACTERS:
            raise SampanError(
                f"{lines.name} has over {MAX_JSON_CHARACTERS:,} characters, the most for a JSON "
                "document. An array of records, or JSON Lines, may have any size."
            )
    return text.getvalue()


def _end_of_broken(text: str, start: int) -> int:
    """The end of an array's broken item, by its brackets alone; 0 if they do not tell."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if not depth and token[0] in (",", "]"):
            return token.end()
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
    return 0


def _fields(text: str, start: int, selection: Selection, options: FormatOptions) -> list[_Field]:
    """The fields of the value at `start`, in the order in which they end."""
    spans: dict[Steps, tuple[int, int, str]] = {}
    owners = {steps[:-1] for steps in selection.texts}
    entered = {steps[:size] for steps in owners for size in range(len(steps) + 1)}

    _scan(text, start, "", (), entered, spans)
    fields: dict[Steps, _Field] = {}
    for steps in sorted(selection.texts, key=spans.__getitem__):
        holder = field_of(steps) if options.adds_columns else steps
        if holder not in fields:
            added = new_columns(str(holder[-1]), options) if options.adds_columns else ()
            fields[holder] = _Field(_Span(*spans[holder]), options.replace, added, [])
        fields[holder].strings.append(
            _String(steps, _Span(*spans[steps]), selection.texts[steps][1])
        )
    return sorted(fields.values(), key=lambda field: field.span.end)


def _scan(
    text: str,
    start: int,
    indentation: str,
    steps: Steps,
    entered: set[Steps],
    spans: dict[Steps, tuple[int, int, str]],
) -> int:
    """Note the span of a value, and of its items if it is `entered`. Return its end."""
    if steps in entered and text[start] in "[{":  # a repeated key may hold anything
        end, index = start + 1, 0
        while item := _NEXT.match(text, end):
            space, key = item.groups()
            step = index if not key else json.loads(key) if "\\" in key else key[1:-1]
            end, index = _scan(text, item.end(), space, (*steps, step), entered, spans), index + 1
        end = _skip_space(text, end) + 1
    elif numbers := _FLAT_ARRAY.match(text, start):  # such as an embedding, which is slow to decode
        end = numbers.end()
    else:
        _, end = _DECODER.raw_decode(text, start)
    spans[steps] = start, end, indentation
    return end


def _record(
    line: int,
    raw: str,
    text: str,
    span: _Span,
    fields: Sequence[_Field],
    selection: Selection,
    row: int,
    options: FormatOptions,
) -> Record:
    """The record for a span of the text, which holds these fields."""
    chosen = [string.steps for field in fields for string in field.strings]
    return selection.record(line, raw, row, chosen, partial(_splice, text, span, fields, options))


def _copied(line: int, raw: str, problem: str | None = None, row: int | None = None) -> Record:
    return Record(line, raw, (), writing(raw), problem, row=row)


def _splice(
    text: str,
    span: _Span,
    fields: Sequence[_Field],
    options: FormatOptions,
    translations: Sequence[Translation],
) -> Written:
    remaining, targets = iter(translations), len(options.languages)
    edits: list[tuple[_Span, str]] = []
    for field in fields:
        taken = list(islice(remaining, len(field.strings) * targets))
        if field.is_replaced:
            edits += _string_edits(zip(field.strings, taken, strict=True), Content.TEXT)
        start, end, indentation = field.span
        space = indentation if "\n" in indentation else " "
        members = []
        for name, content, target in field.added:
            done = zip(field.strings, taken[target::targets], strict=True)
            if text[start] == "[" and content in (Content.SCORE, Content.FLAGS):
                value = to_json(_in_lists(_DECODER.raw_decode(text, start)[0], done, content))
            else:
                value = _edited(text, field.span, _string_edits(done, content))
            members.append(f",{space}{to_json(name)}: {value}")
        edits.append((_Span(end, end), "".join(members)))
    return Written(_edited(text, span, sorted(edits)))


def _string_edits(done: _Translated, content: Content) -> list[tuple[_Span, str]]:
    """What takes the place of each string. One that is unchanged keeps its escapes."""
    values = [(string, content.of(translation)) for string, translation in done]
    return [(string.span, to_json(value)) for string, value in values if value != string.value]


def _in_lists(source: list[Any], done: _Translated, content: Content) -> Any:
    """Lists of the source's shape, with null for each item that was not translated."""

    def emptied(value: Any) -> Any:
        return list(map(emptied, value)) if isinstance(value, list) else None

    lists = emptied(source)
    for string, translation in done:
        *outer, last = string.steps[len(field_of(string.steps)) :]
        reduce(getitem, outer, lists)[last] = content.of(translation)
    return lists


def _edited(text: str, span: _Span, edits: Sequence[tuple[_Span, str]]) -> str:
    """A span of the text, with new text in the place of some spans in it."""
    parts, done = list[str](), span.start
    for place, new in edits:
        parts += text[done : place.start], new
        done = place.end
    return "".join(parts) + text[done : span.end]


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _cause(error: Exception) -> str:
    cause = getattr(error, "msg", f"nested over {MAX_STEPS} deep").removesuffix(" at")
    return cause.replace("Extra data", "a second value follows the first")


def _locate(error: Exception, text: str, start: int, line: int) -> str:
    """An error's cause and its place, given the line that `start` is on."""
    if not isinstance(error, json.JSONDecodeError):
        return _cause(error)
    line += text.count("\n", start, error.pos)
    shown = text[error.pos : error.pos + 20].partition("\n")[0].strip()
    return f"{_cause(error)} on line {line}, at " + (f"'{shown}'" if shown else "its end")
