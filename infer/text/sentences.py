"""Find the sentences of a line. Models trained on single sentences drop all but one."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import sentencex

from sampan.infer.text.languages import is_unspaced, plain_code

Span = tuple[int, int]

# Tabs and the line breaks that do not end a line of a file stay between translations.
_FIELD = re.compile(r"[^\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_QUOTED = re.compile(r'(?<=")[^"]*(?=")|(?<=[“„«])[^“”„«»]*')
# These marks end a sentence whatever follows; sentencex goes on before a digit or "iPhone".
_FULL_WIDTH_END = re.compile(r"[。！？]+[”’」』）》】)]*")
# No sentence begins inside "O.K.", at a comma, or at the particle after a Japanese quotation.
_CONTINUATION = re.compile(
    r"(?<=\.)[A-Za-z0-9]|\s*[，、；,;。！？”’」』）》】)]|(?<=[」』）])(って|[とをがはのにでも])|(?<=》)"
)
_LETTER = re.compile(r"[^\W\d_]")
_HAN_OR_KANA = re.compile(
    "[\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_BLOCK = 2000  # sentencex takes quadratic time over Chinese


def sentence_spans(line: str, code: str) -> list[Span]:
    """The parts to translate, without outer spaces. Each has a letter of the language."""
    language, letter = _conventions(code)
    spans = []
    for field in _FIELD.finditer(line):
        text = field[0]
        cuts = set(_cuts(text, language))
        for quoted in _QUOTED.finditer(text):  # sentencex keeps a quotation whole
            cuts.update(quoted.start() + cut for cut in _cuts(quoted[0], language))
        cuts.update(mark.end() for mark in _FULL_WIDTH_END.finditer(text))
        starts = sorted(cut for cut in cuts if not _CONTINUATION.match(text, cut))
        for start, end in pairwise([0, *starts, len(text)]):
            if letter.search(sentence := text[start:end]):
                first = field.start() + end - len(sentence.lstrip())
                spans.append((first, first + len(sentence.strip())))
    return spans


@cache
def _conventions(code: str) -> tuple[str, re.Pattern[str]]:
    return plain_code(code), _HAN_OR_KANA if is_unspaced(code) else _LETTER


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


def has_chinese_or_japanese(text: str) -> bool:
    return bool(_HAN_OR_KANA.search(text))
