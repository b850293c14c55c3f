"""The text of one cue: its speakers, sound captions and sung lines, and the styles around them."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from sampan.infer.formats.subtitles.tags import Dialect, Tags, pair_bounds
from sampan.infer.formats.wrapping import join_lines, width, wrap
from sampan.infer.text.marked import SLOT, Marked
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS

_UNSPACED = f"[{UNSPACED_LETTERS}]"
_NOTES = "♪♫♬🎵🎶"
_DASH = "(?:[-–—－]|>>|&gt;&gt;)"
_LABEL = rf"(?:[A-Z][A-Z0-9 .'\#-]{{0,24}}:(?!\S)|{_UNSPACED}{{1,5}}[：:](?!\d))"  # GUARD: or 男：
_CAPTION = rf"[\[(（【][^\[\]()（）【】{SLOT}]{{1,200}}[\])）】]:?(?!\s*[a-z,.;，。、])"  # [wind]
_NAME_LABEL = r"[A-Z][\w.]+(?: [A-Z\d]\w*| \([^()]+\))?: "  # Ann Lee:
_ASIDE = re.compile(f"{_CAPTION}|{_LABEL}")
_SPEAKER = re.compile(rf"{_DASH}(?!\d)|{_LABEL}|{_NAME_LABEL}")
_VOICE = re.compile(r"<v[ .][^<>]*>")
_BEFORE_VOICE = re.compile(r"(?<=.)(?=<v[ .])")
_SUNG = re.compile(f"[{_NOTES}]|^# ")
_BEFORE_DASH = re.compile(f" (?={SLOT}*[-–—])")

# Where another speaker begins within a line; and where too, if the line begins with a dash.
_DASHED_SPEECH = rf"{_DASH}\s?[^\sa-z\d]"
_TURN = re.compile(
    rf"""(?<=[.!?…\])]) (?=\s+(?:{_DASHED_SPEECH}|{_LABEL}|\[))
      | (?<=[。！？]) (?=\s*(?:[-－]|{_LABEL}))
      | (?<={_UNSPACED}) (?=\s+{_LABEL})""",
    re.VERBOSE,
)
_DASHED_TURN = re.compile(
    rf"(?<=[\w,，])(?=\s+{_DASHED_SPEECH})|(?<={_UNSPACED})(?=[-－]\s?{_UNSPACED})"
)
# What is copied before and after a speech. \h is the hard space of ASS.
_LEAD = regex.compile(rf"(?:[\s{SLOT}{_NOTES}…]|{_DASH}(?!\d)|\\h|\.\.\.|#(?=\s))*+")
_TRAIL = regex.compile(rf"(?r)(?:[\s{SLOT}{_NOTES}]|\\h|\s#)*+")
# A comma, or a particle that cannot end a Japanese sentence.
_UNFINISHED = re.compile(r"(?:[,，、]|(?<!こんにち|こんばん)は|[をにがへ])$")
_TO_NARROW = str.maketrans("（）【】：", "()[]:")
_LINE_WIDTH = 42  # in narrow characters, as broadcasters' guidelines have it
_FULL_LINE = 30  # 15 Chinese characters, where a line has at most 16: it ended for lack of room


@dataclass(eq=False)
class Speech:
    """What is translated apart from the rest of a cue, and the marks that are copied around it."""

    before: Marked
    text: Marked
    after: Marked
    is_aside: bool = False  # a speaker's label, or a sound caption
    opens_turn: bool = False  # with a dash or a label
    voice: str = ""  # WebVTT's tag for its speaker

    def may_follow(self, other: "Speech") -> bool:
        """Whether nothing marks it as another speaker's than the other."""
        return not self.opens_turn and self.voice in ("", other.voice)

    def written(self, text: Marked) -> Marked:
        """The speech with its translation."""
        before, after = self.before.text, self.after.text
        if self.is_aside:
            text = Marked.of(_aside(self.text.text, text.text))
        if HAN_OR_KANA.search(self.text.text) and not HAN_OR_KANA.search(text.text):
            before = before[:-1] + before[-1:].translate(_TO_NARROW)
            after = after[:1].translate(_TO_NARROW) + after[1:] + " "  # before the next speech
        return Marked.of(Marked(before, self.before.spans), text, Marked(after, self.after.spans))


class LineGroup(NamedTuple):
    """Lines of a cue that are read as one, and wrapped again. No other text shares them."""

    lines: Sequence[str]
    speeches: Sequence[Speech]
    is_apart: bool  # no sentence runs into it or out of it

    def written(self, translations: Sequence[Marked], tags: Tags) -> Sequence[str]:
        """Even lines, no more than the source had."""
        if translations == [speech.text for speech in self.speeches]:
            return self.lines
        parts = list(map(Speech.written, self.speeches, translations))
        for index, part in enumerate(parts):
            if index + 1 == len(parts) or parts[index + 1].text.startswith(" "):
                parts[index] = Marked(part.text.rstrip(), part.spans)
        text = Marked.of(*parts)
        count = min(len(self.lines), math.ceil(width(str(text)) / _LINE_WIDTH))
        lines = wrap(text, [1] * count, spaces_before_dashes(text), clause_bonus=1 / 3)
        return list(map(tags.written, lines))


def line_groups(
    lines: Sequence[str], tags: Tags, has_full_stops: bool, keeps_lines: bool
) -> list[LineGroup]:
    """A cue's lines in groups. If it `keeps_lines`, as a sign does, each is a group."""
    runs = [[line] for line in lines[:1]]
    for before, line in pairwise(lines):
        if keeps_lines or not _runs_on(before, line, tags.dialect, has_full_stops):
            runs.append([])
        runs[-1].append(line)
    return [_line_group(run, tags, keeps_lines) for run in runs]


def goes_on(text: str) -> bool:
    """Whether the text ends as no sentence can."""
    return bool(_UNFINISHED.search(text[-8:]))


def spaces_before_dashes(text: Marked) -> Iterator[tuple[int, int]]:
    """Where no line may begin, since it would read as another speaker's."""
    return (space.span() for space in _BEFORE_DASH.finditer(text.text))


def _aside(source: str, translation: str) -> str:
    """Models end even a lone name with a full stop, or invent a sentence for it."""
    if len(translation.split()) > width(source):
        return source
    return translation if source.endswith((".", "。")) else translation.rstrip(".。") or translation


def _runs_on(before: str, line: str, dialect: Dialect, has_full_stops: bool) -> bool:
    first, second = dialect.shown(before), dialect.shown(line)
    if not (first and second) or _VOICE.search(line) or _SPEAKER.match(second):
        return False
    if _SUNG.search(first) or _SUNG.search(second) or _ASIDE.fullmatch(first.lstrip("- ")):
        return False
    if _ASIDE.match(second) or first[0] == second[0] == "-":
        return False
    if bool(HAN_OR_KANA.search(first)) != bool(HAN_OR_KANA.search(second)):
        return False  # a bilingual cue has a line in each language
    if not HAN_OR_KANA.search(first):
        return True
    # Without full stops, the end of a line is all that ends a Chinese or Japanese sentence.
    return has_full_stops or goes_on(first) or width(first) >= _FULL_LINE


def _line_group(lines: Sequence[str], tags: Tags, is_apart: bool) -> LineGroup:
    source = _joined(lines, tags.dialect) if len(lines) > 1 else lines[0]
    speeches: list[Speech] = []
    for spoken in _BEFORE_VOICE.split(source):
        voice = _VOICE.search(spoken)
        for turn in _turns(tags.read(spoken)):
            speeches += _speeches(turn, voice[0] if voice else "")
    return LineGroup(lines, speeches, is_apart or bool(_SUNG.search(source)))


def _joined(lines: Sequence[str], dialect: Dialect) -> str:
    """The source of wrapped lines as one. A style that each of them repeats is said once."""
    text = "\n".join(map(str.strip, lines))
    parts = dialect.tag.split(lines[-1].strip())  # texts and tags in turn
    with_text = [index for index in range(0, len(parts), 2) if parts[index]]
    if len(with_text) == 1:
        opening, closing = "".join(parts[: with_text[0]]), "".join(parts[with_text[0] + 1 :])
        if opening and closing and opening in lines[0]:
            text = text.replace(f"{closing}\n{opening}", "\n")
    return join_lines(text.split("\n"))


def _turns(text: Marked) -> list[Marked]:
    cuts = {found.start() for found in _TURN.finditer(text.text)}
    if re.match(_DASH, str(text).lstrip()):
        cuts.update(found.start() for found in _DASHED_TURN.finditer(text.text))
    return text.cut(sorted(cuts))


def _speeches(turn: Marked, voice: str) -> Iterator[Speech]:
    """The labels and captions that begin a speaker's turn, and then its words."""
    done, start = 0, _lead_end(turn, 0)
    while aside := _ASIDE.match(turn.text, start):
        words = aside[0].strip("[]()（）【】:：")
        start = turn.text.index(words, start)
        end = start + len(words)
        yield Speech(turn[done:start], turn[start:end], turn[end : aside.end()], is_aside=True)
        done, start = aside.end(), _lead_end(turn, aside.end())
    trail = _TRAIL.match(turn.text, start)
    end = trail.start() if trail else len(turn)
    for opening, closing in pair_bounds(turn):  # a pair around some of the words stays with them
        if start < opening < end < closing:
            end = closing
        elif done <= opening < start < closing < end:
            start = opening
    opens_turn = done > 0 or bool(_SPEAKER.match(str(turn).lstrip()))
    yield Speech(turn[done:start], turn[start:end], turn[end:], False, opens_turn, voice)


def _lead_end(turn: Marked, start: int) -> int:
    found = _LEAD.match(turn.text, start)
    return found.end() if found else start
