"""ASS and SSA subtitles. Only the last field of a line of dialogue, its text, is touched."""

import re
from collections.abc import Iterator, Sequence

from sampan.infer.formats.lines import Line, Lines
from sampan.infer.formats.record import FormatOptions, Record, Untranslated, writing
from sampan.infer.formats.subtitles.cues import Cue, cue_records, seconds

_DEFAULT_FIELDS = "layer, start, end, style, name, marginl, marginr, marginv, effect, text"
_TIME = re.compile(r"\s*\d+:\d+:\d+(?:[.:,]\d+)?\s*")
_KARAOKE = re.compile(r"\{[^{}]*\\(?:k[fot]?|K)\d")
_LINE_BREAK = re.compile(r"\\[Nn]")
# A drawing, up to the block that ends it; a comment; or a block that has what reads as a break.
_HIDDEN = re.compile(
    r"\{(?=[^{}]*\\p[1-9])[^{}]*\}.*?(?:\{(?=[^{}]*\\p0)[^{}]*\}|$)"
    r"|\{(?:(?!\\[^{}\d])|(?=[^{}]*\\[Nn]))[^{}]*\}"
)
_PLACEHOLDER = re.compile(r"\{\\(\d+)\}")
_LOOKALIKES = str.maketrans("{}\\", "()＼")


def read_ass(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """The records of a file of ASS or SSA."""
    return cue_records(_cues(lines, options), lines, options, _escape)


def _cues(lines: Lines, options: FormatOptions) -> Iterator[Cue]:
    fields, has_section = _names(_DEFAULT_FIELDS), False
    for line in lines:
        record = Record(line.number, line.raw)
        if line.number == 1 and lines.had_bom:  # some players know UTF-8 only by that mark
            record = record._replace(render=writing(f"\ufeff{line.text}{line.end}"))
        key, _, rest = line.text.partition(":")
        key = key.strip().lower()
        has_section |= key.startswith("[")
        if key and not (has_section or key.startswith(";")):
            problem = "an ASS or SSA file begins with a section, such as [Script Info]."
            raise lines.error(line.number, f"{problem} If it is another kind, give --format.")
        if key == "format" and _names(rest)[-1] == "text":
            fields = _names(rest)
        if key != "dialogue":
            yield Cue(record)
            continue
        values = dict(zip(fields, rest.split(",", len(fields) - 1), strict=False))
        times = [values.get(name, "") for name in ("start", "end")]
        if "text" not in values or not all(map(_TIME.fullmatch, times)):
            problem = f"a line of dialogue must have the fields {', '.join(fields)}."
            yield Cue(record._replace(problem=problem))
        elif _KARAOKE.search(values["text"]):  # each syllable has its time
            yield Cue(record._replace(untranslated={Untranslated.KARAOKE: 1}))
        else:
            voice = f"{values.get('style')},{values.get('name')}"
            yield _dialogue(line, values["text"])._replace(
                times=(seconds(times[0]), seconds(times[1])), voice=voice
            )


def _dialogue(line: Line, text: str) -> Cue:
    """A cue in which a short override block stands in for each drawing and comment."""
    hidden: dict[str, str] = {}

    def hide(found: re.Match[str]) -> str:
        hidden[number := str(len(hidden))] = found[0]
        return f"{{\\{number}}}"

    shown = _HIDDEN.sub(hide, text)
    line_break = min(_LINE_BREAK.findall(shown), default="")

    def write(lines: Sequence[str]) -> str:
        left = dict(hidden)  # each comes back once, whatever the model wrote
        written = _PLACEHOLDER.sub(lambda found: left.pop(found[1], ""), line_break.join(lines))
        return line.text.removesuffix(text) + written + line.end

    return Cue(Record(line.number, line.raw), _LINE_BREAK.split(shown), write)


def _names(fields: str) -> list[str]:
    return [name.strip() for name in fields.lower().split(",")]


def _escape(text: str) -> str:
    """Players agree on no escapes, so braces and backslashes become marks that look like them."""
    return text.translate(_LOOKALIKES)
