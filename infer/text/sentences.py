"""Find the sentences of a line. Models trained on single sentences drop all but one."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import sentencex

from sampan.infer.text.languages import ANY, HAN_OR_KANA, UNSPACED_LETTERS, is_unspaced, plain_code

Span = tuple[int, int]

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
_LETTER = re.compile(r"[^\W\d_]")
_SPACED_LETTER = re.compile(rf"[^\W\d_{UNSPACED_LETTERS}]")
_BULLET = re.compile(r"\s*(?:(?:[-–—*+•·>]|#{1,6})\s+)*")
_BLOCK = 2000  # sentencex takes quadratic time over Chinese


def sentence_spans(line: str, code: str) -> list[Span]:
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


def has_words(text: str, code: str) -> bool:
    return bool(_conventions(code)[1].search(text))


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
