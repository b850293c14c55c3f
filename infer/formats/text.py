"""Plain text: a line for a line."""

from collections.abc import Iterator, Sequence

from sampan.infer.formats.lines import Lines
from sampan.infer.formats.record import Record, Wanted, scored, to_json
from sampan.infer.text.results import Translation


def read_text(lines: Lines, wanted: Wanted) -> Iterator[Record]:
    lines.one_line_will_do = True  # each sentence is still translated, and each CR kept
    render = _candidates if wanted.n_best else _line
    return (Record(line.number, line.raw, [line.text], render) for line in lines)


def _line(translations: Sequence[Translation]) -> str:
    return f"{translations[0].text}\n"


def _candidates(translations: Sequence[Translation]) -> str:
    return f"{to_json({'candidates': scored(translations[0])})}\n"
