"""The text of one cue: its speakers, sound captions and sung lines, and the styles around them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from sampan.infer.formats.wrapping import join_lines, width, wrap
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS

# Ruby is a part of its words, and no style.
TAG = re.compile(r"</?(?!r(?:uby|[tpb])\b)[A-Za-z][^<>]*>|\{\\[^{}]*\}")
STYLED = re.compile(r"<([a-z]+)\b[^<>]*>[^<>]*</\1>|\{\\([ibus])1\}[^{}]*\{\\\2(?:0)?\}")
BEFORE_DASH = re.compile(" (?=[-–—])")  # a line that began here would read as a speaker's

_UNSPACED = f"[{UNSPACED_LETTERS}]"
_NOTES = "♪♫♬🎵🎶"
_DASH = "(?:[-–—－]|>>|&gt;&gt;)"
_LABEL = rf"(?:[A-Z][A-Z0-9 .'#-]{{0,24}}:(?!\S)|{_UNSPACED}{{1,5}}[：:](?!\d))"
_CAPTION = r"[\[(（【][^\[\]()（）【】<>{}]{1,200}[\])）】]:?(?!\s*[a-z,.;，。、])"
_ASIDE = re.compile(f"{_CAPTION}|{_LABEL}")
_SPEAKER = re.compile(rf"{_DASH}(?!\d)|{_LABEL}|[A-Z][\w.]+(?: [A-Z\d]\w*| \([^()]+\))?: ")
_VOICE = re.compile(r"<v[ .][^<>]*>")
_SUNG = re.compile(f"[{_NOTES}]|^# ")
# Where another speaker begins within a line; and where too, if the line begins with a dash.
_TURN = re.compile(
    rf"(?<=[.!?…\])])(?=\s+(?:{_DASH}\s?[^\sa-z\d]|{_LABEL}|\[))"
    rf"|(?<=[。！？])(?=\s*(?:[-－]|{_LABEL}))|(?<={_UNSPACED})(?=\s+{_LABEL})|(?<=.)(?=<v[ .])"
)
_DASHED_TURN = re.compile(
    rf"(?<=[\w,，])(?=\s+{_DASH}\s?[^\sa-z\d])|(?<={_UNSPACED})(?=[-－]\s?{_UNSPACED})"
)
_LEAD = regex.compile(rf"(?:{TAG.pattern}|{_DASH}(?!\d)|\\h|\.\.\.|#(?=\s)|[\s{_NOTES}…])*+")
_TRAIL = regex.compile(rf"(?r)(?:{TAG.pattern}|\\h|\s#|[\s{_NOTES}])*+")
_WORD_TIME = re.compile(r"<\d[\d:.]+>")
_WORD_TAG = re.compile(rf"{_WORD_TIME.pattern}|</?c(?:\.[^<>]*)?>")
_ENCLOSED = regex.compile(rf"((?:{TAG.pattern})++)[^<>{{}}]*+((?:{TAG.pattern})++)")
# A comma, or a particle that cannot end a Japanese sentence.
_UNFINISHED = re.compile(r"(?:[,，、]|(?<!こんにち|こんばん)は|[をにがへ])$")
_TO_NARROW = str.maketrans("（）【】：", "()[]:")
_LINE_WIDTH = 42  # in narrow characters
_FULL_LINE = 30


@dataclass(eq=False)
class Speech:
    """What is translated apart from the rest of a cue, and the marks that are copied around it."""

    before: str
    text: str
    after: str
    is_aside: bool = False  # a speaker's label, or a sound caption
    opens_turn: bool = False  # with a dash or a label

    def may_follow(self, other: "Speech") -> bool:
        """Whether nothing marks it as another speaker's than the other."""
        voices = _VOICE.findall(self.before)
        return not self.opens_turn and all(voice in other.before for voice in voices)

    def written(self, text: str) -> str:
        """The speech with its translation."""
        before, after = self.before, self.after
        if self.is_aside and len(text.split()) > width(self.text):
            text = self.text  # models invent a sentence for a lone name
        if self.is_aside and text != self.text:
            text = text if self.text[-1:] in ".。" else text.rstrip(".。") or text
        if HAN_OR_KANA.search(self.text) and not HAN_OR_KANA.search(text):
            before = before[:-1] + before[-1:].translate(_TO_NARROW)
            after = after[:1].translate(_TO_NARROW) + after[1:] + " "  # before the next speech
        return before + text + after


class LineGroup(NamedTuple):
    """Lines of a cue that are read as one, and wrapped again. No other text shares them."""

    lines: Sequence[str]
    speeches: Sequence[Speech]
    is_apart: bool  # no sentence runs into it or out of it

    def written(self, translations: Sequence[str]) -> Sequence[str]:
        """Even lines, no more than the source had."""
        if translations == [speech.text for speech in self.speeches]:
            return self.lines
        parts = [*map(Speech.written, self.speeches, translations), " "]
        text = "".join(own.rstrip() if then[:1] == " " else own for own, then in pairwise(parts))
        if len(self.lines) == 1:
            return [text]
        count = min(len(self.lines), -(-width(plain(text)) // _LINE_WIDTH))
        return wrap(text, [1] * count, BEFORE_DASH, clause_bonus=1 / 3)


def plain(line: str) -> str:
    """A line as the viewer reads it."""
    return (TAG.sub("", _WORD_TIME.sub("", line)) if "<" in line or "{" in line else line).strip()


def line_groups(lines: Sequence[str], has_full_stops: bool, is_rolling: bool) -> list[LineGroup]:
    """A cue's lines in groups. Rolling captions repeat each line, so none is joined."""
    runs = [[line] for line in lines[:1]]
    for before, line in pairwise(lines):
        if is_rolling or not _runs_on(before, line, has_full_stops):
            runs.append([])
        runs[-1].append(line)
    return [_line_group(run, is_rolling) for run in runs]


def goes_on(text: str) -> bool:
    """Whether the text ends as no sentence can."""
    return bool(_UNFINISHED.search(text[-8:]))


def _runs_on(before: str, line: str, has_full_stops: bool) -> bool:
    first, second = plain(before), plain(line)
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


def _line_group(lines: Sequence[str], is_rolling: bool) -> LineGroup:
    text = lines[0]
    if len(lines) > 1:
        text = "\n".join(map(str.strip, lines))
        if (tags := _ENCLOSED.fullmatch(lines[-1].strip())) and tags[1] in lines[0]:
            text = text.replace(f"{tags[2]}\n{tags[1]}", "\n")  # each line repeats the style
        text = join_lines(text.split("\n"))
    if _WORD_TIME.search(text):  # the times of words do not carry over to another language
        text = _WORD_TAG.sub("", text)
    turns = _TURN.split(text)
    if re.match(_DASH, plain(text)):
        turns = [own for turn in turns for own in _DASHED_TURN.split(turn)]
    speeches = [speech for turn in turns for speech in _speeches(turn)]
    return LineGroup(lines, speeches, is_rolling or bool(_SUNG.search(text)))


def _speeches(turn: str) -> Iterator[Speech]:
    """The labels and captions that begin a speaker's turn, and then its words."""
    done = 0
    while aside := _ASIDE.match(turn, start := _lead_end(turn, done)):
        words = aside[0].strip("[]()（）【】:：")
        start = turn.index(words, start)
        yield Speech(turn[done:start], words, turn[start + len(words) : aside.end()], True)
        done = aside.end()
    trail = _TRAIL.match(turn, start)
    end = trail.start() if trail else len(turn)
    for styled in STYLED.finditer(turn, done):  # a part's tags stay together
        if start < styled.start() < end < styled.end():
            end = styled.end()
        elif styled.start() < start < styled.end() < end:
            start = styled.start()
    opens_turn = done > 0 or bool(_SPEAKER.match(plain(turn)))
    yield Speech(turn[done:start], turn[start:end], turn[end:], opens_turn=opens_turn)


def _lead_end(text: str, start: int) -> int:
    found = _LEAD.match(text, start)
    return found.end() if found else start
