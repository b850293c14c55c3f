"""Where sentences begin and end, in a text that has no markup."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import regex
import sentencex

from sampan.infer.writing import enclosures
from sampan.infer.writing.enclosures import PairedMark
from sampan.infer.writing.languages import ANY, is_unspaced, plain_code
from sampan.infer.writing.punctuation import (
    CLOSERS,
    SENTENCE_ENDS,
    TWO_WAY_QUOTES,
    WIDE_SENTENCE_ENDS,
)
from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS

TERM = "\ufdd0"  # masks a term, which counts as a word. No text has this character
BULLET = r"[\-–—*+•·>]|\#{1,6}|\d{1,2}\)|\[[ xX]\]"  # of an item, a heading, a quotation or a task

_PARTICLES = "をがはの"  # of Japanese, which begin no sentence
# Tabs and the line breaks that do not end a line of a file stay between translations.
_FIELD = re.compile(r"[^\t-\r\x1c-\x1e\x85\u2028\u2029]+")
# sentencex keeps a quotation or a parenthesis whole. An opener is quicker to find than its inside.
_ENCLOSED = [
    (re.compile('["“„«]'), re.compile(r'(?<=")[^"]*(?=")|(?<=[“„«])[^“”„«»]*')),
    (re.compile(r"[‘'](?<!\w.)"), re.compile(r"(?<=[‘'])(?<!\w.)(?:[^‘’']|[’'](?=\w))*")),
    (re.compile(r"[(\[]"), re.compile(r"(?<=[(\[])[^()\[\]]*")),
]
# These marks end a sentence whatever follows; sentencex goes on before a digit or "iPhone".
_FULL_WIDTH_END = regex.compile(
    rf"""[{WIDE_SENTENCE_ENDS}]+[{CLOSERS}]*
      | (?<=[{UNSPACED_LETTERS}]) (?:…++|\.{{3,}}+) [”’」』]*+ [ ]?     # an ellipsis,
        (?=[“「]?[{UNSPACED_LETTERS}]) (?![等的之っと{_PARTICLES}])    # unless a particle follows
    """,
    regex.VERBOSE,
)
# As in "shirts.Only", but not in "java.util.List", "fmt.Println(" or "Amazon.Com".
_MISSING_SPACE = re.compile(
    rf"""(?<![^\s"“(])
        ( (?:[^\W\d_][a-zß-ÿ'’-]++ | \d++%? | {TERM}++) [)"”]? [.!?]++ )      # a word and its stop
        (?!(?:Com|Net|Org)\b)
        (?= ([A-ZÀ-Þ][a-zß-ÿ'’]++ | [AI](?=[ '’]) | {TERM}++)                 # the next word,
            (?:[\s,!?] | \.?$ | \.\s) )                                       # which ends there
    """,
    re.VERBOSE,
)
_STOP_BEFORE_CAPITAL = re.compile(rf"[.!?](?:[A-ZÀ-Þ][a-zß-ÿ'’ ]|{TERM})")  # few texts have one
# sentencex takes these words for abbreviations, as of Maine and Kentucky, before a name.
_STOP_AFTER_WORD = re.compile(
    r"""\.(?=\s+["“‘'(]?[A-Z][a-z'’ ])
        (?:(?<=\b(?:[Mm]e|[Nn]o|[Oo]k|OK|ID|Al)\.) | (?<=\bmiss\.) | (?<=\w['’](?:ll|re)\.)
          | (?<=\b(?:[Mm]ay|Ken|arc|ark|art|con|fed|ill|ore)\.) | (?<=\w['’][dmst]\.)
          | (?<=\b(?:am|do)[ ]I\.) | (?<=\b(?:and|can|did|was)[ ]I\.))""",
    re.VERBOSE,
)
_IN_BRACKETS = re.compile(r"[(\[][^()\[\]]*+(?<=[.!?])[)\]] +")
_CLAUSE_SPACE = re.compile(
    rf"(?<=[{UNSPACED_LETTERS}]{{2}})[ \u3000]+(?=[{UNSPACED_LETTERS}]{{2}})"
)
_FEWEST_IN_CLAUSE = 2.5  # characters on average; a word has under two
_LONGEST_TITLE = 100  # characters, so that a stray 《 keeps only so much from being split
_WITHIN_WORD = re.compile(r"(?<=\.)[A-Za-z0-9]")  # as in "O.K."
_CONTINUATION = re.compile(  # where no sentence begins
    rf"""\s*[,;，、；{WIDE_SENTENCE_ENDS}{CLOSERS}]
      | (?<=[」』）]) (?:って|[とにでも{_PARTICLES}])       # after a Japanese quotation
      | (?<=》)                                           # after a title
      | (?:(?<=[\])][ ]) | (?<=[\])])[ ]) [a-z]           # in lower case after a citation
    """,
    re.VERBOSE,
)
_LAST_MARK = re.compile(rf"([{SENTENCE_ENDS}])[\s\]{CLOSERS}{TWO_WAY_QUOTES}]{{0,8}}\Z")
# Tags, a subtitle's styles, the marks of emphasis and emoji may follow a sentence's end.
_TRAILING_MARKUP = regex.compile(r"(?r)(?:<[^<>]*>|\{\\[^{}]*\}|[\s*_~\p{So}\p{Sk}\p{Cf}\p{M}])+\Z")
_LETTER = re.compile(r"[^\W\d_]")
_SPACED_LETTER = re.compile(rf"[^\W\d_{UNSPACED_LETTERS}]")
_BULLETS = re.compile(rf"\s*(?:(?:{BULLET})\s+)*")
# sentencex crashes where one of these, such as a no-break space, parts an initial from its stop.
_SPACE_OR_SYMBOL = regex.compile(
    r"(?V1)[[\p{Z}\p{S}\p{Cc}\p{Cf}]--[\x00-\x7f]](?<=[A-Z]\P{L}{1,200})(?=\P{L}{0,200}?\.)"
)
_BLOCK = 2000  # sentencex takes quadratic time over Chinese


def sentence_bounds(
    line: str, code: str, marks: dict[int, PairedMark] | None = None
) -> list[tuple[int, int]]:
    """The parts to translate, without outer spaces. Each has a term or a letter of the language."""
    language, letter = _conventions(code)
    marks = enclosures.find_marks(line) if marks is None else marks
    titles = _title_places(line, marks) if marks else ()
    bounds = []
    for field in _FIELD.finditer(line):
        cuts = {_past_closers(field.start() + cut, marks) for cut in _starts(field[0], language)}
        starts = sorted(
            cut for cut in cuts if not (cut in titles or _CONTINUATION.match(line, cut))
        )
        if marks:
            starts = sorted({*starts, *_long_speeches(line, marks, [field.start(), *starts])})
        for start, end in pairwise([field.start(), *starts, field.end()]):
            if letter.search(sentence := line[start:end]) or TERM in sentence:
                bounds.append((start + _text_start(sentence), start + len(sentence.rstrip())))
    return bounds


def ends_sentence(text: str, code: str) -> bool:
    """Whether the text's last mark ends a sentence. That of "Mr." does not."""
    tail = _TRAILING_MARKUP.sub("", text[-_BLOCK // 2 :], count=1)
    if not (end := _LAST_MARK.search(tail)):
        return False
    return end[1] != "." or len(tail) + 1 in _cuts(f"{tail} Smith left.", _conventions(code)[0])


def has_words(text: str, code: str) -> bool:
    """Whether the text has a letter of the language."""
    return bool(_conventions(code)[1].search(text))


def _starts(text: str, language: str) -> set[int]:
    """Where a sentence may begin, after the first."""
    cuts = set(_cuts(text, language))
    for opener, pattern in _ENCLOSED:
        for inner in pattern.finditer(text) if opener.search(text) else ():
            cuts.update(inner.start() + cut for cut in _cuts(inner[0], language))
    cuts = {cut for cut in cuts if not _WITHIN_WORD.match(text, cut)}
    indent = len(text) - len(text.lstrip())
    for found in _IN_BRACKETS.finditer(text):  # sentencex never ends a sentence at a bracket
        if found.start() == indent or found.start() in cuts:
            cuts.add(found.end())
    for found in _MISSING_SPACE.finditer(text) if _STOP_BEFORE_CAPITAL.search(text) else ():
        if len(found[1]) + 1 in _cuts(f"{found[1]} {found[2]} left.", language):  # not after "Mr."
            cuts.add(found.end(1))
    cuts.update(mark.end() for mark in _FULL_WIDTH_END.finditer(text))
    if language == "zh" and " " in text:
        for start, end in list(pairwise([0, *sorted(cuts), len(text)])):
            cuts.update(start + cut for cut in _spaced_clauses(text[start:end]))
    return cuts


def _spaced_clauses(sentence: str) -> list[int]:
    """Where a Chinese clause begins after a space, unless commas part them or spaces part words."""
    cuts = [space.end() for space in _CLAUSE_SPACE.finditer(sentence)]
    words = sentence.split()
    is_segmented = len(words) > 2 and len("".join(words)) < _FEWEST_IN_CLAUSE * len(words)
    return [] if is_segmented or "，" in sentence else cuts


def _past_closers(cut: int, marks: dict[int, PairedMark]) -> int:
    while cut in marks and not marks[cut].opens:
        cut += 1
    return cut


def _long_speeches(line: str, marks: dict[int, PairedMark], starts: Sequence[int]) -> Iterator[int]:
    """Where a quotation of several sentences begins after a full-width colon."""
    for start, end in pairwise(starts):
        place = line.rfind("：", start, end) + 1
        if place and place in marks and (marks[place].partner or 0) > end:
            yield place


def _title_places(line: str, marks: dict[int, PairedMark]) -> set[int]:
    """The places inside 《》."""
    return {
        inside
        for place, (opens, partner) in marks.items()
        if opens and partner and line[place] in enclosures.TITLE
        for inside in range(place + 1, min(partner, place + _LONGEST_TITLE) + 1)
    }


def _text_start(sentence: str) -> int:
    """Past spaces, and the marks of a list, a heading or a quotation, which models drop."""
    return len(sentence) - len(_BULLETS.sub("", sentence, count=1))


@cache
def _conventions(code: str) -> tuple[str, re.Pattern[str]]:
    """The code that sentencex takes, and the letters that are worth translating."""
    language = plain_code(code)
    if is_unspaced(code):
        return language, HAN_OR_KANA
    return language, _LETTER if language == ANY else _SPACED_LETTER


def _cuts(text: str, language: str) -> Iterator[int]:
    """Where each sentence but the first begins."""
    if "." in text:
        text = text if text.isascii() else _SPACE_OR_SYMBOL.sub(" ", text)
        text = _STOP_AFTER_WORD.sub("!", text)
    offset = 0
    while offset < len(text):
        found = sentencex.get_sentence_boundaries(language, text[offset : offset + _BLOCK])
        cuts = [offset + sentence["start_index"] for sentence in found[1:]]
        yield from cuts
        if offset + _BLOCK >= len(text):
            return
        offset = cuts[-1] if cuts else offset + _BLOCK // 2
