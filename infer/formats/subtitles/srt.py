"""SRT and WebVTT. Only a cue's text is touched: numbers, times, settings and notes are copied."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial

from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines
from sampan.infer.formats.markup import Escaping
from sampan.infer.formats.record import FormatOptions, Record
from sampan.infer.formats.subtitles.cues import Cue, cue_records, seconds
from sampan.infer.formats.subtitles.tags import ELEMENT, OVERRIDES, Dialect

_TIMES = re.compile(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)")
_TIME = re.compile(r"[\d:]*+[\d.,]*+")
_TAG = re.compile(f"({ELEMENT}|{OVERRIDES})")
_POSITION = re.compile(r"\{(?:\\an?\d+|\\pos\([^(){}]*\))+\}")
_WEB_BLOCK = re.compile(r"WEBVTT|(NOTE|STYLE|REGION)\b")
_LIKE_HEAD = re.compile(r"\s*(?:\d+\s*$|\d+[:：]\d\d[:：.,]\d)|.*-->")  # a number, or broken times
_MOST_BLANK_LINES = 3  # inside a cue


def read_srt(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """The records of a file of SRT."""
    return cue_records(
        _cues(lines, options, web=False), lines, options, Dialect(_TAG, Escaping(_escape, str))
    )


def read_webvtt(lines: Lines, options: FormatOptions) -> Iterator[Record]:
    """The records of a file of WebVTT."""
    dialect = Dialect(_TAG, Escaping(_escape_web, html.unescape))
    return cue_records(_cues(lines, options, web=True), lines, options, dialect)


def _cues(lines: Lines, options: FormatOptions, web: bool) -> Iterator[Cue]:
    while block := _next_block(lines, web):
        timed = next(
            (index for index, line in enumerate(block[:2]) if _TIMES.match(line.raw)), None
        )
        if timed is not None:
            _add_rest_of_cue(block, lines, web)
        record = Record(block[0].number, "".join(line.raw for line in block))
        if timed is not None:
            yield _cue(record, block, timed, options.bilingual)
        elif not record.raw.strip() or (web and _WEB_BLOCK.match(record.raw)):
            yield Cue(record)
        else:
            problem = "a cue lacks its line of times, such as 00:00:01,000 --> 00:00:02,500."
            yield Cue(record._replace(problem=problem))


def _cue(record: Record, block: Sequence[Line], timed: int, is_bilingual: bool) -> Cue:
    """The cue of a block that has its times on the line with that index."""
    start, end = _TIMES.findall(block[timed].raw)[0]
    for time in (start, end):
        if not _TIME.fullmatch(time):
            return Cue(record._replace(problem=f"{time} is not a time, such as 00:00:01,000."))
    spoken = [line for line in block[timed + 1 :] if line.raw.strip()]
    head = [line.raw for line in block if not spoken or line.number < spoken[0].number]
    if is_bilingual:
        head += [line.text + block[timed].end for line in spoken]
    write = partial(_write_below if is_bilingual else _write, "".join(head), block[timed].end)
    return Cue(record, [line.text for line in spoken], write, (seconds(start), seconds(end)))


def _next_block(lines: Lines, web: bool) -> list[Line]:
    """A blank line; or the lines up to one, or up to a cue that follows without one."""
    block: list[Line] = []
    size = 0
    for line in lines:
        opens_cue = web and line.text and block and _TIMES.match(block[-1].raw)  # even a space
        if not (line.raw.strip() or opens_cue):
            lines.unread([line] if block else [])
            return block or [line]
        if _TIMES.match(line.raw) and (len(block) > 1 or (block and _TIMES.match(block[0].raw))):
            lines.unread([block.pop(), line] if block[-1].text.strip().isdecimal() else [line])
            return block
        block.append(line)
        size = _checked_size(size + len(line.raw), block, lines)
    return block


def _add_rest_of_cue(block: list[Line], lines: Lines, web: bool) -> None:
    """Add the text that follows blank lines, for as long as it begins no other block."""
    size = 0
    while True:
        blanks: list[Line] = []
        for line in lines.ahead():
            if line.raw.strip() or len(blanks) == _MOST_BLANK_LINES:
                lines.unread([line])
                break
            blanks.append(line)
        else:
            return lines.unread(blanks)
        is_head = not line.raw.strip() or _LIKE_HEAD.match(line.raw)
        rest = [] if is_head or (web and _WEB_BLOCK.match(line.raw)) else _next_block(lines, web)
        if not rest or any("->" in line.raw for line in rest[:2]):
            return lines.unread(blanks + rest)
        block += blanks + rest
        size = _checked_size(size + sum(len(line.raw) for line in rest), block, lines)


def _checked_size(size: int, block: Sequence[Line], lines: Lines) -> int:
    if size > MAX_RECORD_CHARACTERS:
        raise lines.error(block[0].number, f"a cue of over {MAX_RECORD_CHARACTERS:,} characters.")
    return size


def _write(head: str, end: str, lines: Sequence[str]) -> str:
    return head + "".join(re.sub("-{2,}>", "->", line) + end for line in lines)  # not a new cue


def _write_below(source: str, end: str, lines: Sequence[str]) -> str:
    """A cue in both languages. It has its position already, and some players show a second one."""
    unplaced = [_POSITION.sub("", line) for line in lines]
    return _write(source, end, [line for line in unplaced if line.strip()])


def _escape(text: str) -> str:
    """SRT has no escapes, so what would open a tag becomes a mark that looks like it."""
    return re.sub(r"<(?=[A-Za-z/])", "‹", text).replace("{\\", "(\\")


def _escape_web(text: str) -> str:
    return html.escape(re.sub("-{2,}>", "->", text), quote=False)
