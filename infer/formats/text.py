"""Plain text: a line for a line."""

import json
from collections.abc import Iterator, Sequence

from sampan.infer.formats.lines import Lines
from sampan.infer.formats.record import FormatOptions, Record, encode_lines, scored, to_json
from sampan.infer.text.results import Translation


def read_text(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """A record for each line."""
    lines.allow_cr_ends = True  # each sentence is still translated, and each CR kept
    render = _candidates if options.n_best else _line
    text_of = _best_candidate if options.n_best and options.is_output else str
    return (Record(line.number, line.raw, [text_of(line.text)], render) for line in lines)


def _line(translations: Sequence[Translation]) -> bytes:
    return encode_lines(f"{translations[0].text}\n")


def _candidates(translations: Sequence[Translation]) -> bytes:
    return encode_lines(to_json({"candidates": scored(translations[0])}))


def _best_candidate(line: str) -> str:
    try:
        return str(json.loads(line)["candidates"][0]["text"])
    except (ValueError, LookupError, TypeError):  # a broken line, which was copied
        return line
