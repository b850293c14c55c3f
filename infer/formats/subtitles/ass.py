"""ASS and SSA subtitles. Only the last field of a line of dialogue, its text, is touched."""

import re
from collections.abc import Callable, Iterator, Sequence

from sampan.infer.errors import Message
from sampan.infer.formats.lines import Line, Lines
from sampan.infer.formats.markup import Escaping
from sampan.infer.formats.record import FormatOptions, Record, Untranslated, writing
from sampan.infer.formats.subtitles.cues import Cue, cue_records, seconds
from sampan.infer.formats.subtitles.tags import Dialect

_DEFAULT_FIELDS = "layer, start, end, style, name, marginl, marginr, marginv, effect, text"
_TIME = re.compile(r"\s*\d+:\d+:\d+(?:[.:,]\d+)?\s*")
_KARAOKE = re.compile(r"\{[^{}]*\\(?:k[fot]?|K)\d")
_DRAWING = re.compile(r"\{(?=[^{}]*\\p[1-9])[^{}]*\}.*?(?:\{(?=[^{}]*\\p0)[^{}]*\}|$)")
_TAG = re.compile(rf"({_DRAWING.pattern}|\{{[^{{}}]*\}})")  # or overrides, or a comment
_TAG_OR_BREAK = re.compile(rf"{_TAG.pattern}|\\[Nn]")
_SIGN_STYLE = re.compile(r"(?i)(?<![a-z])signs?(?![a-z])")
_COLUMN = re.compile(" {3,}")
_LOOKALIKES = str.maketrans("{}\\", "()＼")


def read_ass(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """The records of a file of ASS or SSA."""
    return cue_records(
        _cues(lines, options), lines, options, Dialect(_TAG, Escaping(_escape, _unescape))
    )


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
            message = Message(
                "an ASS or SSA file begins with a section, such as [Script Info]. If it is "
                "another kind, give {format}."
            )
            raise lines.error(line.number, message)
        if key == "format" and _names(rest)[-1] == "text":
            fields = _names(rest)
        if key != "dialogue":
            yield Cue(record)
            continue
        values = dict(zip(fields, rest.split(",", len(fields) - 1), strict=False))
        times = [values.get(name, "") for name in ("start", "end")]
        if "text" not in values:
            problem = f"a line of dialogue must have the fields {', '.join(fields)}."
            yield Cue(record._replace(problem=problem))
        elif not all(map(_TIME.fullmatch, times)):
            problem = "a line of dialogue must have a start and an end such as 0:00:01.50."
            yield Cue(record._replace(problem=problem))
        elif _KARAOKE.search(values["text"]):  # each syllable has its time
            yield Cue(record._replace(untranslated={Untranslated.KARAOKE: 1}))
        else:
            yield Cue(
                record,
                *_dialogue(line, values["text"], options.bilingual),
                times=(seconds(times[0]), seconds(times[1])),
                voice=f"{values.get('style')},{values.get('name')}",
                is_sign=bool(_SIGN_STYLE.search(values.get("style", ""))),
            )


def _dialogue(
    line: Line, text: str, is_bilingual: bool
) -> tuple[list[str], Callable[[Sequence[str]], str]]:
    """The lines of a dialogue's text, and the function that writes it with others."""
    breaks = [found for found in _TAG_OR_BREAK.finditer(text) if not found[1]]
    starts = [0, *(found.end() for found in breaks)]
    ends = [*(found.start() for found in breaks), len(text)]
    line_break = min((found[0] for found in breaks), default="")  # \N, if it has both

    def write(lines: Sequence[str]) -> str:
        written = line_break.join(lines)
        if is_bilingual:
            written = _both(text, written)
        return line.text.removesuffix(text) + written + line.end

    return [text[start:end] for start, end in zip(starts, ends, strict=True)], write


def _both(source: str, translation: str) -> str:
    """A text above its translation, which begins in the plain style and repeats no drawing."""
    if any(not drawing.endswith("}") for drawing in _DRAWING.findall(source)):
        source += r"{\p0}"  # or the translation would be read as more of it
    reset = r"{\r}" if "{\\" in source else ""
    return rf"{source}\N{reset}{_DRAWING.sub('', translation)}"


def _names(fields: str) -> list[str]:
    return [name.strip() for name in fields.lower().split(",")]


def _escape(text: str) -> str:
    """Players agree on no escapes, so braces and backslashes become marks that look like them."""
    return _COLUMN.sub(lambda spaces: r"\h" * len(spaces[0]), text.translate(_LOOKALIKES))


def _unescape(source: str) -> str:
    return source.replace(r"\h", " ")
