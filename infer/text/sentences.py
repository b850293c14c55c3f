"""Sentence splitting. Models trained on single sentences drop all but one of a line's."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex
import sentencex

from sampan.infer.text import enclosures
from sampan.infer.text.enclosures import InnerMark, PairedMark
from sampan.infer.text.flags import Flag
from sampan.infer.text.glossary import Glossary
from sampan.infer.text.languages import ANY, HAN_OR_KANA, UNSPACED_LETTERS, is_unspaced, plain_code
from sampan.infer.text.protected import TERM, Marked, find_spans, mask, may_hold_prose
from sampan.infer.text.recognisers import Role
from sampan.infer.text.spellings import PlainText, Spelling

# Tabs and the line breaks that do not end a line of a file stay between translations.
_FIELD = re.compile(r"[^\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_ENCLOSED = [
    re.compile(r'(?<=")[^"]*(?=")|(?<=[“„«])[^“”„«»]*'),
    re.compile(r"(?<=[‘'])(?<!\w.)(?:[^‘’']|[’'](?=\w))*"),  # with any apostrophes inside
    re.compile(r"(?<=[(\[])[^()\[\]]*"),
]
# These marks end a sentence whatever follows; sentencex goes on before a digit or "iPhone".
_FULL_WIDTH_END = re.compile(
    rf"""[。！？]+[”’」』）》】)]*
      | (?<=[{UNSPACED_LETTERS}])(?:…++|\.{{3,}}+)[”’」』]*+[ ]?
        (?=[“「]?[{UNSPACED_LETTERS}])(?![等的之っとをがはの])""",
    re.VERBOSE,
)
# As in "shirts.Only", but not in "java.util.List", "fmt.Println(" or "Amazon.Com".
_MISSING_SPACE = re.compile(
    rf"""(?<![^\s"“(])((?:[^\W\d_][a-zß-ÿ'’-]++|\d++%?|{TERM}++)[)"”]?[.!?]++)
        (?!(?:Com|Net|Org)\b)
        (?=([A-ZÀ-Þ][a-zß-ÿ'’]++|[AI](?=[ '’])|{TERM}++)(?:[\s,!?]|\.?$|\.\s))""",
    re.VERBOSE,
)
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
_LONGEST_TITLE = 100
_WITHIN_WORD = re.compile(r"(?<=\.)[A-Za-z0-9]")  # as in "O.K."
# No sentence begins at a comma, at the particle after a Japanese quotation, or in lower case
# after a citation.
_CONTINUATION = re.compile(
    r"\s*[，、；,;。！？”’」』）》】)]|(?<=[」』）])(って|[とをがはのにでも])|(?<=》)"
    r"|((?<=[\])] )|(?<=[\])]) )[a-z]"
)
_LAST_MARK = re.compile(r"""([.!?…。！？؟।])[\s"'”’“»«」』）》】)\]]{0,8}\Z""")
_LETTER = re.compile(r"[^\W\d_]")
_SPACED_LETTER = re.compile(rf"[^\W\d_{UNSPACED_LETTERS}]")
_BULLET = re.compile(r"\s*(?:(?:[-–—*+•·>]|#{1,6}|\d{1,2}\))\s+)*(?:\[[ xX]\]\s+)?")
# sentencex crashes where one of these, such as a no-break space, parts an initial from its stop.
_SPACE_OR_SYMBOL = regex.compile(
    r"(?V1)[[\p{Z}\p{S}\p{Cc}\p{Cf}]--[\x00-\x7f]](?<=[A-Z]\P{L}{1,200})(?=\P{L}{0,200}?\.)"
)
_BLOCK = 2000  # sentencex takes quadratic time over Chinese


class Sentence(NamedTuple):
    """A part of a line that is translated on its own."""

    marked: Marked  # what the model reads
    opening: str = ""  # the marks that enclose it, as the target has them
    closing: str = ""
    inner_marks: tuple[InnerMark, ...] = ()
    spelling: Spelling = Spelling()

    @property
    def text(self) -> str:
        """The text that the model reads."""
        return self.marked.text

    def finish(self, translation: str, terms: Sequence[str]) -> str:
        """Its translation with its marks, in its spelling. The glossary's `terms` stay whole."""
        if self.inner_marks or enclosures.has_stray_quote(translation, self.text):
            masked = mask(translation, find_spans(translation))
            for term in terms:
                masked = masked.replace(term, TERM * len(term))
            translation = enclosures.pair_up(translation, masked, self.inner_marks)
        return self.spelling.apply(self.opening + translation + self.closing)


class SplitLine(NamedTuple):
    """A line as its sentences, and the gaps before, between and after them, which are copied."""

    sentences: list[Sentence]
    gaps: list[str]
    flags: tuple[Flag, ...] = ()

    def translated_gaps(self, joiner: str, from_unspaced: bool) -> list[str]:
        """The gaps as the target has them."""
        if not self.sentences:
            return self.gaps
        add_spaces = from_unspaced and bool(joiner)
        first, *inner, last = self.gaps
        return [
            first + " " * (add_spaces and first[-1:].isalnum()),
            *(_inner_gap(gap, joiner, from_unspaced) for gap in inner),
            " " * (add_spaces and last[:1].isalnum()) + last,
        ]


def split_line(
    line: str, source: str, target: str = ANY, glossary: Glossary | None = None
) -> SplitLine:
    """Split a line into sentences, never inside protected text or a term."""
    plain = PlainText(line)
    text, spans = plain.text, plain.spans
    whole = Marked(text, tuple(glossary.with_terms(text, spans) if glossary else spans))
    masked = mask(*whole) if whole.spans else text
    marks = enclosures.find_marks(masked)

    def in_target(start: int, end: int) -> str:
        return "".join(
            enclosures.in_target(text[at], marks[at].opens, source, target)
            if at in marks
            else text[at]
            for at in range(start, end)
        )

    sentences, gaps, position = [], [], 0
    for first, last in sentence_bounds(masked, source, marks):
        start, end = enclosures.unenclosed(masked, marks, first, last) if marks else (first, last)
        start, end = _with_partner_tags(whole, start, end) if spans else (start, end)
        first, last = min(first, start), max(last, end)
        sentence = Sentence(whole.part(start, end), spelling=plain.spelling(first, last))
        if marks:
            sentence = sentence._replace(
                opening=in_target(first, start),
                closing=in_target(end, last),
                inner_marks=enclosures.inner_marks(masked, marks, start, end, source, target),
            )
        sentences.append(sentence)
        gaps.append(plain.written(position, first))
        position = last
    gaps.append(plain.written(position, len(text)) if sentences else line)
    doubtful = any(may_hold_prose(span.of(text)) for span in spans)
    return SplitLine(sentences, gaps, (Flag.LINK,) if doubtful else ())


def whole_line(line: str) -> SplitLine:
    """A line as one sentence, or as none if it is blank."""
    if not (text := line.strip()):
        return SplitLine([], [line])
    before, _, after = line.partition(text)
    return SplitLine([Sentence(Marked(text))], [before, after])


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
    tail = mask(text, find_spans(text)).rstrip()[-_BLOCK // 2 :]
    if not (end := _LAST_MARK.search(tail)):
        return False
    return end[1] != "." or len(tail) + 1 in _cuts(f"{tail} Smith left.", _conventions(code)[0])


def has_words(text: str, code: str) -> bool:
    """Whether the text has a letter of the language."""
    return bool(_conventions(code)[1].search(text))


def _starts(text: str, language: str) -> set[int]:
    """Where a sentence may begin, after the first."""
    cuts = set(_cuts(text, language))
    for pattern in _ENCLOSED:  # sentencex keeps a quotation or a parenthesis whole
        for inner in pattern.finditer(text):
            cuts.update(inner.start() + cut for cut in _cuts(inner[0], language))
    cuts = {cut for cut in cuts if not _WITHIN_WORD.match(text, cut)}
    indent = len(text) - len(text.lstrip())
    for found in _IN_BRACKETS.finditer(text):  # sentencex never ends a sentence at a bracket
        if found.start() == indent or found.start() in cuts:
            cuts.add(found.end())
    for found in _MISSING_SPACE.finditer(text):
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


def _with_partner_tags(line: Marked, start: int, end: int) -> tuple[int, int]:
    """A sentence's bounds with the tags that adjoin it, if their partners are within it."""
    first, last = bisect_left(line.spans, (start,)), bisect_left(line.spans, (end,))
    depth = lowest = 0
    for span in line.spans[first:last]:
        depth += (span.role is Role.OPENING) - (span.role is Role.CLOSING)
        lowest = min(lowest, depth)
    for span in reversed(line.spans[max(first + lowest, 0) : first]):
        start = span.start if (span.end, span.role) == (start, Role.OPENING) else start
    for span in line.spans[last : last + depth - lowest]:
        end = span.end if (span.start, span.role) == (end, Role.CLOSING) else end
    return start, end


def _inner_gap(gap: str, joiner: str, from_unspaced: bool) -> str:
    add_spaces = from_unspaced and bool(joiner)
    if gap in ("", " ", "\u3000"):
        return joiner or gap * from_unspaced  # there, a space is punctuation
    if "\\" in gap or any(span.role is Role.BREAK for span in find_spans(gap)):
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
    text = _SPACE_OR_SYMBOL.sub(" ", text)
    text, offset = _STOP_AFTER_WORD.sub("!", text), 0
    while offset < len(text):
        found = sentencex.get_sentence_boundaries(language, text[offset : offset + _BLOCK])
        cuts = [offset + sentence["start_index"] for sentence in found[1:]]
        yield from cuts
        if offset + _BLOCK >= len(text):
            return
        offset = cuts[-1] if cuts else offset + _BLOCK // 2
