"""Quotation marks and brackets around sentences. Models drop them, or close them too early."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.punctuation import (
    OPENERS,
    STOPS,
    TWO_WAY_QUOTES,
    WIDE_CLAUSE_ENDS,
    WIDE_SENTENCE_ENDS,
    to_ascii,
)

QUOTES, SINGLE_QUOTES, ROUND, TITLE = '"“”„«»「」', "'‘’『』", "()（）", "《》〈〉"
_KINDS = {mark: kind for kind in (QUOTES, SINGLE_QUOTES, ROUND, TITLE, "[]【】") for mark in kind}
_MARK = re.compile(f"[{re.escape(''.join(_KINDS))}]")
_QUOTE, _INCHES = re.compile(f"[{QUOTES}]"), re.compile(r'\d"')
_AFTER_COLON = re.compile("(?<=[:：])|(?<=: )")
_CLAUSE_END = regex.compile(
    rf"(?:[,:;!?…]|\.(?!\w))++(?!\d)|[{WIDE_CLAUSE_ENDS}{WIDE_SENTENCE_ENDS}]++"
)


class PairedMark(NamedTuple):
    """A quotation mark or a bracket in a line."""

    opens: bool
    partner: int | None  # its place


class InnerMark(NamedTuple):
    """A mark that the model reads, and that its translation must have."""

    form: str  # in the target language
    opens: bool
    clauses: int | None  # how many come before it; None is all
    is_alone: bool  # its partner is in another sentence


def kind_of_mark(mark: str) -> str:
    """A mark, or one form for all quotation marks, since a translation has its own."""
    return '"' if mark in QUOTES + SINGLE_QUOTES else mark


def find_marks(text: str) -> dict[int, PairedMark]:
    """The quotation marks and brackets of a text, by place. Apostrophes are left out."""
    marks: dict[int, PairedMark] = {}
    unclosed: dict[str, list[int]] = {}
    for found in _MARK.finditer(text):
        mark, place = found[0], found.start()
        before, after = text[place - 1 : place] or " ", text[place + 1 : place + 2] or " "
        stack = unclosed.setdefault(_KINDS[mark], [])
        if mark in "'’" and before.isalnum() and (after.isalnum() or not stack):
            continue
        if _opens(mark, before, after, text[stack[-1]] if stack else ""):
            stack.append(place)
            marks[place] = PairedMark(True, None)
        else:
            marks[place] = PairedMark(False, partner := stack.pop() if stack else None)
            if partner is not None:
                marks[partner] = PairedMark(True, place)
    return marks


def unenclosed(text: str, marks: dict[int, PairedMark], start: int, end: int) -> tuple[int, int]:
    """A sentence's bounds without the marks that enclose it, alone or with its neighbours."""

    def leads_out(place: int, opens: bool) -> bool:
        if (mark := marks.get(place)) is None or mark.opens != opens:
            return False
        if mark.partner is None:  # a speech of several paragraphs, but not a smiley
            return text[place] in QUOTES
        return not start < mark.partner < end - 1

    while True:
        is_opened, is_closed = leads_out(start, True), leads_out(end - 1, False)
        if not (is_opened or is_closed):
            return start, end
        if is_opened:
            start += 1
        if is_closed:
            end -= 1
        while text[start].isspace():
            start += 1
        while text[end - 1].isspace():
            end -= 1


def in_target(mark: str, opens: bool, source: str, target: str) -> str:
    """A mark as the target language writes it."""
    if not is_unspaced(target):
        return to_ascii(mark) if is_unspaced(source) else mark
    quotes = "「」" if plain_code(target) == "ja" else "“”"
    forms = {QUOTES: quotes, ROUND: "（）"}.get(_KINDS[mark])
    if not forms:
        return mark
    return forms[0] if opens else forms[1]


def inner_marks(
    text: str, marks: dict[int, PairedMark], start: int, end: int, source: str, target: str
) -> tuple[InnerMark, ...]:
    """The marks within a sentence that enclose a speech or another sentence."""
    inner, clauses, counted = [], 0, start
    for found in _MARK.finditer(text, start, end):
        place = found.start()
        opens, partner = marks.get(place, (False, None))
        if partner is None or found[0] not in QUOTES + SINGLE_QUOTES + ROUND:
            continue
        is_alone = not start <= partner < end
        opener, closer = sorted((place, partner))
        is_rest = closer >= end - 2 and (opener == start or _AFTER_COLON.match(text, opener))
        is_speech = text[closer - 1] in STOPS or is_rest
        if is_alone or (is_speech and found[0] not in SINGLE_QUOTES):
            clauses += len(_CLAUSE_END.findall(text, counted, place))
            counted = place
            is_last = not opens and (place == end - 1 or not clauses or text[place + 1] in ".。")
            form = in_target(found[0], opens, source, target)
            inner.append(InnerMark(form, opens, None if is_last else clauses, is_alone))
    return tuple(inner)


def has_stray_quote(translation: str, source: str) -> bool:
    """Whether a translation has one quotation mark, though all of its source's are paired."""
    if len(_QUOTE.findall(translation)) != 1 or _INCHES.search(translation):
        return False
    return all(mark.partner is not None for mark in find_marks(source).values())


def pair_up(text: str, masked: str, marks: Sequence[InnerMark]) -> str:
    """A translation with its source's marks, by clause if the model has not kept them."""
    parts, written = list(text), find_marks(masked)
    quotes = QUOTES
    if any(mark.form in SINGLE_QUOTES for mark in marks):
        quotes += SINGLE_QUOTES
    for kind in (quotes, ROUND):
        wanted = [mark for mark in marks if mark.form in kind]
        found = [place for place in sorted(written) if masked[place] in kind]
        if wanted and len(found) == len(wanted) + 1:
            _drop_surplus(parts, found, masked)
        if wanted and found and len(found) % 2 == len(wanted) % 2:
            for mark in wanted:
                if mark.is_alone:  # so that it matches its partner
                    parts[found[-1 if mark.opens else 0]] = mark.form
        elif wanted or (kind == quotes and len(found) == 1):
            for place in found:
                parts[place] = parts[place].replace(text[place], "", 1)
            ends = [stop.end() for stop in _CLAUSE_END.finditer(masked)]
            for mark in wanted:
                _insert(parts, mark, ends)
    return "".join(parts).strip()


def _drop_surplus(parts: list[str], places: list[int], masked: str) -> None:
    """Remove a closing mark that the model wrote twice, as in `"Go"," he said.`"""
    for first, second in pairwise(places):
        if not masked[first + 1 : second].strip(STOPS):
            parts[first] = ""
            places.remove(first)
            return


def _insert(parts: list[str], mark: InnerMark, clause_ends: list[int]) -> None:
    """Add a mark to a text's characters, after as many clauses as in the source."""
    ends = [end for end in clause_ends[: mark.clauses] if end < len(parts) - 1]
    if not mark.opens:
        parts[ends[-1] - 1 if ends and mark.clauses else -1] += mark.form
    elif ends:
        is_before_space = parts[ends[-1]] == " "  # which the mark must follow
        parts[ends[-1] if is_before_space else ends[-1] - 1] += mark.form
    else:
        parts[0] = mark.form + parts[0]


def _opens(mark: str, before: str, after: str, unclosed: str) -> bool:
    if mark not in TWO_WAY_QUOTES:
        return mark in f"{OPENERS}["
    if mark == "“":
        return unclosed != "„"
    if mark in "«»":  # German has them the other way round
        return unclosed != ("»" if mark == "«" else "«") and (mark == "«" or after.isalnum())
    if before.isspace() != after.isspace():
        return before.isspace()
    return not unclosed
