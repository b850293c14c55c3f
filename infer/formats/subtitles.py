"""SRT and WebVTT. Only a cue's text is touched: numbers, times, settings and notes are copied."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS, Line, Lines
from sampan.infer.formats.record import FormatOptions, Record, encode_lines
from sampan.infer.text.languages import UNSPACED_LETTERS, has_chinese_or_japanese
from sampan.infer.text.protected import around, find_spans, mask
from sampan.infer.text.results import Translation

_TIMES = re.compile(r"\s*[\d:.,]+\s*-->\s*[\d:.,]+")
_WEB_BLOCK = re.compile(r"WEBVTT|(NOTE|STYLE|REGION)\b")
_SPEAKER = re.compile(r"(?:<[^>]*>|\{\\[^}]*\})*?(?:[-–—－]\s*|<v[ .][^>]*>)")
_BREAK = re.compile(rf" +|(?<=[，、。！？；])|(?<=[{UNSPACED_LETTERS}])(?=[{UNSPACED_LETTERS}])")
_LINE_WIDTH = 42  # in narrow characters


class _Speech(NamedTuple):
    """The lines of a cue that one speaker says."""

    mark: str  # a dash, or a voice's tag
    lines: list[Line]

    @property
    def text(self) -> str:
        """The lines as one, without the mark."""
        first, *rest = (line.text.strip() for line in self.lines)
        parts = [first.removeprefix(self.mark)]
        for before, line in pairwise([first, *rest]):
            parts += ["" if all(map(_is_unspaced, (before[-1], line[0]))) else " ", line]
        return "".join(parts)


def read_subtitles(lines: Lines, options: FormatOptions, web: bool) -> Iterator[Record]:
    """A record for each cue, with a text for each speaker. `web` is for WebVTT."""
    if options.n_best:
        raise SampanError("Subtitles have no place for candidates. Leave out --n-best.")
    while block := _next_block(lines, web):
        number, raw = block[0].number, "".join(line.raw for line in block)
        times = next((i for i, line in enumerate(block[:2]) if _TIMES.match(line.raw)), None)
        if not raw.strip() or (web and times is None and _WEB_BLOCK.match(raw)):
            yield Record(number, raw)
        elif times is None:
            problem = "a cue lacks its line of times, such as 00:00:01,000 --> 00:00:02,500."
            yield Record(number, raw, problem=problem)
        else:
            spoken = [line for line in block[times + 1 :] if line.raw.strip()]
            head = "".join(line.raw for line in block[: len(block) - len(spoken)])
            speeches = _speeches(spoken)
            render = partial(_render, head, speeches, web)
            yield Record(number, raw, [speech.text for speech in speeches], render)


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
        if (size := size + len(line.raw)) > MAX_RECORD_CHARACTERS:
            raise lines.error(
                block[0].number, f"a cue of over {MAX_RECORD_CHARACTERS:,} characters."
            )
    return block


def _speeches(lines: Sequence[Line]) -> list[_Speech]:
    speeches: list[_Speech] = []
    for before, line in zip([*lines[:1], *lines], lines, strict=False):
        speaker = _SPEAKER.match(line.text.strip())
        # A bilingual cue has a line in each language.
        scripts = {has_chinese_or_japanese(own.raw) for own in (line, before)}
        if speaker or len(scripts) > 1 or not speeches:
            speeches.append(_Speech(speaker[0] if speaker else "", []))
        speeches[-1].lines.append(line)
    return speeches


def _render(
    head: str, speeches: Sequence[_Speech], web: bool, translations: Sequence[Translation]
) -> bytes:
    parts = [head]
    for speech, translation in zip(speeches, translations, strict=True):
        if translation.text == speech.text:
            parts += [line.raw for line in speech.lines]
            continue
        text = translation.text.replace("-->", "->")  # that would start a cue
        lines = _wrap(speech.mark + (_escape(text) if web else text), len(speech.lines))
        parts += [line + speech.lines[0].end for line in lines]
    return encode_lines("".join(parts))


def _escape(text: str) -> str:
    """WebVTT reads < and & as markup, so those that the model wrote are escaped."""
    spans = find_spans(text)
    kept = [*(text[span.start : span.end] for span in spans), ""]
    escaped = (html.escape(gap, quote=False) for gap in around(text, spans))
    return "".join(map(str.__add__, escaped, kept))


def _wrap(text: str, most_lines: int) -> list[str]:
    """Even lines, no more than the source had, and never broken inside a tag."""
    count = min(most_lines, -(-sum(1 + _is_wide(c) for c in text) // _LINE_WIDTH))
    masked = mask(text, find_spans(text), filler="_")
    lines, start = [], 0
    for left in range(count, 1, -1):
        size = (len(text) - start) // left
        breaks = _BREAK.finditer(masked, start + 1, min(start + 2 * size, len(text) - 1))
        costs = {
            found.span(): abs(found.start() - start - size)
            + (0 if masked[found.start() - 1] in ",.?!;，、。！？；" else size / 3)
            for found in breaks
        }
        if costs:
            end, following = min(costs, key=costs.__getitem__)
            lines.append(text[start:end])
            start = following
    return [line for line in (*lines, text[start:]) if line.strip()]


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _is_unspaced(character: str) -> bool:
    """Whether its script has no spaces, by CSS's rule: East Asian, but not Korean."""
    is_east_asian = unicodedata.east_asian_width(character) in ("W", "F", "H")
    return is_east_asian and "HANGUL" not in unicodedata.name(character, "")
