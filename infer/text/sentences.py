"""Sentence splitting. Models trained on single sentences drop all but one of a line's."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import sentencex

from sampan.infer.text.flags import Flag
from sampan.infer.text.languages import ANY, HAN_OR_KANA, UNSPACED_LETTERS, is_unspaced, plain_code
from sampan.infer.text.protected import Span, find_spans, mask, may_hold_prose
from sampan.infer.text.recognisers import Role

# Tabs and the line breaks that do not end a line of a file stay between translations.
_FIELD = re.compile(r"[^\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_ENCLOSED = [
    re.compile(r'(?<=")[^"]*(?=")|(?<=[“„«])[^“”„«»]*'),
    re.compile(r"(?<=[‘'])(?<!\w.)(?:[^‘’']|[’'](?=\w))*"),  # with any apostrophes inside
    re.compile(r"(?<=[(\[])[^()\[\]]*"),
]
# These marks end a sentence whatever follows; sentencex goes on before a digit or "iPhone".
_FULL_WIDTH_END = re.compile(r"[。！？]+[”’」』）》】)]*")
# No sentence begins inside "O.K.", at a comma, or at the particle after a Japanese quotation.
_CONTINUATION = re.compile(
    r"(?<=\.)[A-Za-z0-9]|\s*[，、；,;。！？”’」』）》】)]|(?<=[」』）])(って|[とをがはのにでも])|(?<=》)"
)
_LAST_MARK = re.compile(r"""([.!?…。！？؟।])[\s"'”’“»«」』）》】)\]]{0,8}\Z""")
_LETTER = re.compile(r"[^\W\d_]")
_SPACED_LETTER = re.compile(rf"[^\W\d_{UNSPACED_LETTERS}]")
_BULLET = re.compile(r"\s*(?:(?:[-–—*+•·>]|#{1,6})\s+)*")
_BLOCK = 2000  # sentencex takes quadratic time over Chinese


class Sentence(NamedTuple):
    """A part of a line that is translated on its own."""

    text: str
    protected: tuple[Span, ...] = ()


class SplitLine(NamedTuple):
    """A line as its sentences, and the gaps before, between and after them, which are copied."""

    sentences: list[Sentence]
    gaps: list[str]
    flags: tuple[Flag, ...] = ()

    def translated_gaps(self, joiner: str, add_spaces: bool) -> list[str]:
        """The gaps as the target has them. `add_spaces` is for a source language that has none."""
        if not self.sentences:
            return self.gaps
        first, *inner, last = self.gaps
        return [
            first + " " * (add_spaces and first[-1:].isalnum()),
            *(_inner_gap(gap, joiner, add_spaces) for gap in inner),
            " " * (add_spaces and last[:1].isalnum()) + last,
        ]


def split_line(line: str, language: str) -> SplitLine:
    """Split a line into sentences, never inside protected text."""
    spans = find_spans(line)
    sentences, gaps, position = [], [], 0
    for start, end in sentence_bounds(mask(line, spans) if spans else line, language):
        inside = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
        own = tuple(Span(span.start - start, span.end - start, span.role) for span in inside)
        gaps.append(line[position:start])
        sentences.append(Sentence(line[start:end], own))
        position = end
    doubtful = any(may_hold_prose(line[start:end]) for start, end, _ in spans)
    return SplitLine(sentences, [*gaps, line[position:]], (Flag.LINK,) if doubtful else ())


def whole_line(line: str) -> SplitLine:
    """A line as one sentence, or as none if it is blank."""
    if not (text := line.strip()):
        return SplitLine([], [line])
    before, _, after = line.partition(text)
    return SplitLine([Sentence(text)], [before, after])


def sentence_bounds(line: str, code: str) -> list[tuple[int, int]]:
    """The parts to translate, without outer spaces. Each has a letter of the language."""
    language, letter = _conventions(code)
    spans = []
    for field in _FIELD.finditer(line):
        text = field[0]
        cuts = set(_cuts(text, language))
        for pattern in _ENCLOSED:  # sentencex keeps a quotation or a parenthesis whole
            for inner in pattern.finditer(text):
                cuts.update(inner.start() + cut for cut in _cuts(inner[0], language))
        cuts.update(mark.end() for mark in _FULL_WIDTH_END.finditer(text))
        starts = sorted(cut for cut in cuts if not _CONTINUATION.match(text, cut))
        for start, end in pairwise([0, *starts, len(text)]):
            if letter.search(sentence := text[start:end]):
                first = field.start() + start
                spans.append((first + _text_start(sentence), first + len(sentence.rstrip())))
    return spans


def ends_sentence(text: str, code: str) -> bool:
    """Whether the text's last mark ends a sentence. That of "Mr." does not."""
    tail = mask(text, find_spans(text)).rstrip()[-_BLOCK // 2 :]
    if not (end := _LAST_MARK.search(tail)):
        return False
    return end[1] != "." or len(tail) + 1 in _cuts(f"{tail} Smith left.", _conventions(code)[0])


def has_words(text: str, code: str) -> bool:
    """Whether the text has a letter of the language."""
    return bool(_conventions(code)[1].search(text))


def _inner_gap(gap: str, joiner: str, add_spaces: bool) -> str:
    if gap in ("", " "):
        return joiner
    if any(span.role is Role.BREAK for span in find_spans(gap)):
        return gap
    left = add_spaces and not gap[0].isspace()
    right = add_spaces and not gap[-1].isspace() and gap[-1] != ">"
    return " " * left + gap + " " * right


def _text_start(sentence: str) -> int:
    """Past spaces, and the marks of a list, a heading or a quotation, which models drop."""
    return len(sentence) - len(_BULLET.sub("", sentence, count=1))


@cache
def _conventions(code: str) -> tuple[str, re.Pattern[str]]:
    """The code that sentencex takes, and the letters that are worth translating."""
    language = plain_code(code)
    if is_unspaced(code):
        return language, HAN_OR_KANA
    return language, _LETTER if language == ANY else _SPACED_LETTER


def _cuts(text: str, language: str) -> Iterator[int]:
    """Where each sentence but the first begins."""
    offset = 0
    while offset < len(text):
        found = sentencex.get_sentence_boundaries(language, text[offset : offset + _BLOCK])
        cuts = [offset + sentence["start_index"] for sentence in found[1:]]
        yield from cuts
        if offset + _BLOCK >= len(text):
            return
        offset = cuts[-1] if cuts else offset + _BLOCK // 2
