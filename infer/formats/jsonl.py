"""JSON Lines. New members are spliced into the line, so that all else stays as written."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import Line, Lines
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    encode_lines,
    matching,
    no_such_column,
    scored,
    to_json,
)
from sampan.infer.text.results import Translation

_DECODER = json.JSONDecoder(parse_int=float)  # no value is rewritten, and int() has a size limit
_SEPARATORS = re.compile(r"[ \t\r\n,:]*")
_MOST_NAMES = 100

Step = str | int


class _Field(NamedTuple):
    """Where a translation goes."""

    end: int  # of its value, in the line
    new_key: str


def read_jsonl(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each line. A column that no line has is an error at the end."""
    unseen = dict.fromkeys(options.columns or [""])
    names: dict[str, None] = {}
    for line in lines:
        try:
            value = _DECODER.decode(line.text) if line.text.strip() else None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deeply nested").removesuffix(" at")
            problem = f"not one JSON value on one line ({cause})."
            yield Record(line.number, line.raw, problem=problem)
            continue
        if unseen and value is not None and len(names) < _MOST_NAMES:
            names |= dict.fromkeys(islice(_paths(value), _MOST_NAMES))
        if names and not options.columns:
            break
        record = _record(lines, line, value, options)
        for column in record.columns:
            unseen.pop(column, None)
        yield record
    if unseen and names:
        raise SampanError(f"{lines.name} {no_such_column(next(iter(unseen)), list(names))}")


def _record(lines: Lines, line: Line, value: Any, options: FormatOptions) -> Record:
    texts: dict[_Field, tuple[str, str]] = {}
    without_text = []
    for column in options.columns:
        steps, owner, found = _follow(lines, line, value, column)
        if isinstance(found, str) and isinstance(owner, dict):
            key = f"{steps[-1]}_{options.language}"
            if taken := owner.keys() & {key, f"{key}_candidates" if options.n_best else key}:
                raise lines.error(
                    line.number, f"it already has '{taken.pop()}'. Rename or remove that."
                )
            texts[_Field(_end_of(line.raw, steps), key)] = column, found
        elif isinstance(found, str):
            raise lines.error(line.number, f"'{column}' is in a list, where no key can join it.")
        elif steps and not isinstance(found, dict | list):  # else the path may lack a step
            without_text.append(column)
    columns = [column for column, _ in texts.values()] + without_text
    render = partial(_splice, line.raw, list(texts))
    return Record(line.number, line.raw, [text for _, text in texts.values()], render, columns)


def _follow(lines: Lines, line: Line, value: Any, path: str) -> tuple[list[Step], Any, Any]:
    """The steps to a dotted path, its owner and its value. A key may itself hold dots."""
    steps: list[Step] = []
    owner = None
    while path:
        first, _, rest = path.partition(".")
        if isinstance(value, list) and first.isdecimal() and int(first) < len(value):
            step: Step = int(first)
        elif isinstance(value, dict) and (keys := matching(path, value) or matching(first, value)):
            if len(keys) > 1:
                raise lines.error(line.number, f"both '{keys[0]}' and '{keys[1]}' match '{path}'.")
            step, rest = keys[0], "" if matching(path, keys) else rest
        else:
            return [], None, None
        steps.append(step)
        owner, value, path = value, value[step], rest
    return steps, owner, value


def _end_of(text: str, steps: Sequence[Step]) -> int:
    """Where in the text the value ends that the steps lead to."""
    start = end = _past_separators(text, 0)
    for step in steps:
        spans: dict[Step, tuple[int, int]] = {}  # of a repeated key, the last counts
        is_object, position = text[start] == "{", start + 1
        while text[position := _past_separators(text, position)] not in "}]":
            key, position = (
                _DECODER.raw_decode(text, position) if is_object else (len(spans), position)
            )
            first = _past_separators(text, position)
            _, position = _DECODER.raw_decode(text, first)
            spans[key] = first, position
        start, end = spans[step]
    return end


def _past_separators(text: str, position: int) -> int:
    match = _SEPARATORS.match(text, position)
    return match.end() if match else position


def _splice(raw: str, fields: Sequence[_Field], translations: Sequence[Translation]) -> bytes:
    for (end, key), translation in sorted(zip(fields, translations, strict=True), reverse=True):
        members: dict[str, object] = {key: translation.text}
        if translation.candidates:
            members[f"{key}_candidates"] = scored(translation)
        raw = f"{raw[:end]}, {to_json(members)[1:-1]}{raw[end:]}"
    return encode_lines(raw)


def _paths(value: Any, prefix: str = "") -> Iterator[str]:
    """The dotted paths in a value, to list in a message."""
    if not (value and isinstance(value, dict | list)) or prefix.count(".") > 5:
        yield prefix[:-1] or "a value that is no object"
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
        yield from _paths(inner, f"{prefix}{key}.")
