"""Two ways to keep a sentence's spans: stand-ins that the model copies, or phrase by phrase."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from sampan.infer.text.checks.structure import keeps_structure
from sampan.infer.text.marked import SLOT, Kind, Marked
from sampan.infer.text.spans.labels import ONE_LETTER_WORDS
from sampan.infer.text.traces import Traces
from sampan.infer.writing.punctuation import STOPS, to_ascii, with_ending_of
from sampan.infer.writing.scripts import HAN_OR_KANA, is_wordlike
from sampan.infer.writing.sentences import has_words

_RUN = re.compile(rf"{SLOT}(?:[\W\d_]*{SLOT})?")
_NUMERIC = re.compile(
    r"""%.{0,60}[difu]                                  # %d
      | \W{1,3}(?:n|count|num|number|total|many)\W*     # {count}
      | \W?\d.*\d                                       # a calculation""",
    re.VERBOSE,
)
# A model copies a name or an operator as it stands. It would translate the word in --install.
_COPYABLE = re.compile(r"(?!.*(?<![A-Za-z])[a-z]{3})[A-Za-z0-9 .#@&+*=/$-]{1,24}")
_LEADING_MARKS = re.compile(rf"[\s{STOPS}]*")
_LOOSE_MARK = re.compile(r" [,.](?!\S)")
_CLAUSE_END = re.compile(r"[,.;:!?]\Z")


class _Run(NamedTuple):
    """Spans with no word between them. A model keeps one stand-in more surely than three."""

    marked: Marked
    before: str  # the characters beside it in the source, or "" at the sentence's edge
    after: str

    @property
    def clings_left(self) -> bool:
        """Whether no space goes before it, as for a closing tag."""
        hugs = self.marked.spans[0].kind in (Kind.CLOSING, Kind.ATTACHED) or self._is_escape(0)
        return is_wordlike(self.before) or (hugs and not self.before.isspace())

    @property
    def clings_right(self) -> bool:
        """Whether no space goes after it."""
        hugs = self.marked.spans[-1].kind is Kind.OPENING or self._is_escape(-1)
        return is_wordlike(self.after) or (hugs and not self.after.isspace())

    @property
    def is_open_ended(self) -> bool:
        """Whether a word that followed it would be read as more of it, as in --force-Option."""
        last = self.marked.spans[-1]
        is_found_literal = last.kind is Kind.LITERAL and last.number < 0
        is_delimited = last.text[:1] == "%" or not last.text[-1:].isalnum()
        return is_found_literal and not (is_delimited or last.text.isalnum())

    def _is_escape(self, place: int) -> bool:
        span = self.marked.spans[place]
        return span.kind is Kind.ASIDE and span.text.startswith(("\\", "\x1b", "&"))


class StandIns:
    """A sentence with plain text for each run of its spans, to be found again in its translation.

    That is a placeholder such as X1. If it `is_natural`, a name stands for itself, and a number
    for a count, which reads better but is more easily lost.
    """

    def __init__(self, sentence: Marked, is_natural: bool) -> None:
        self._sentence = sentence
        self._runs, gaps = _runs(sentence)
        prose = " ".join(gaps)
        taken = f"{prose} {sentence}"
        placeholders, numbers = _unused("X{}", 1, taken), _unused("{}0", 5, taken)
        self._names: list[str] = []
        self.text = gaps[0]
        for run, following in zip(self._runs, gaps[1:], strict=True):
            name = str(run.marked)
            if not (is_natural and _stands_for_itself(run, prose)):
                name = next(numbers if is_natural and _NUMERIC.fullmatch(name) else placeholders)
            self._names.append(name)
            left = " " if is_wordlike(run.before) else ""
            right = " " if is_wordlike(run.after) else ""
            self.text += f"{left}{name}{right}{following}"

    def restore(self, translation: str, _: Traces) -> Marked | None:
        """The translation with its spans, or None if one is lost, doubled or out of place."""
        parts = _pattern_of(self._names).split(translation)
        if sorted(parts[1::2]) != sorted(self._names):
            return None
        waiting: dict[str, list[_Run]] = {}
        for name, run in zip(self._names, self._runs, strict=True):
            waiting.setdefault(name, []).append(run)
        restored = _joined(parts[::2], [waiting[name].pop(0) for name in parts[1::2]])
        return restored if keeps_structure(self._sentence, restored) else None


class Phrases:
    """The phrases around a sentence's spans. The spans never reach the model, so none is lost."""

    def __init__(self, sentence: Marked, language: str, adds_spaces: bool) -> None:
        self._adds_spaces = adds_spaces
        self._runs, gaps = _runs(sentence)
        self._gaps: list[tuple[str, str, str]] = []  # marks before, a phrase or "", spaces after
        for gap in gaps:
            phrase = _LEADING_MARKS.sub("", gap, count=1).rstrip()
            self._gaps.append(gap.partition(phrase) if has_words(gap, language) else (gap, "", ""))
        self.texts = [phrase for _, phrase, _ in self._gaps if phrase]

    def join(self, translations: list[str]) -> Marked:
        """The sentence, from the translations of its phrases."""
        remaining, gaps = iter(translations), []
        for index, (marks, phrase, spaces) in enumerate(self._gaps):
            text = next(remaining) if phrase else ""
            if phrase and index < len(self._runs):
                text = with_ending_of(phrase, text)
            if self._adds_spaces:
                marks = _CLAUSE_END.sub(r"\g<0> ", to_ascii(marks))
            gaps.append(marks + text + spaces)
        joined = _joined(gaps, self._runs)
        return joined.with_text(joined.text.strip())


def count_runs(sentence: Marked) -> int:
    """How many stand-ins a sentence needs."""
    return len(_RUN.findall(sentence.text))


def _runs(sentence: Marked) -> tuple[list[_Run], list[str]]:
    """A sentence's runs of spans, and the text before, between and after them."""
    pieces = sentence.cut(place for run in _RUN.finditer(sentence.text) for place in run.span())
    gaps = [gap.text for gap in pieces[::2]]
    runs = [
        _Run(marked, before[-1:], after[:1])
        for marked, before, after in zip(pieces[1::2], gaps, gaps[1:], strict=False)
    ]
    return runs, gaps


def _stands_for_itself(run: _Run, prose: str) -> bool:
    """Whether the model will copy a run, and nothing else in its translation will look like it."""
    text = str(run.marked)
    return (
        all(span.kind is Kind.LITERAL and span.text for span in run.marked.spans)
        and bool(_COPYABLE.fullmatch(text))
        and text == text.strip()
        and text.lower() not in ONE_LETTER_WORDS
        and not _pattern_of([text]).search(prose)
    )


def _pattern_of(names: Sequence[str]) -> re.Pattern[str]:
    """The pattern of any of the names, where it is not a part of a longer word."""
    choices = "|".join(map(re.escape, sorted(set(names), key=len, reverse=True)))
    edge = "(?!(?<=[A-Za-z0-9])[A-Za-z0-9])"
    return re.compile(f"{edge}({choices}){edge}")


def _unused(pattern: str, first: int, sentence: str) -> Iterator[str]:
    taken = set(re.findall(r"X?\d+", sentence))
    return (name for name in map(pattern.format, count(first)) if name not in taken)


def _joined(gaps: list[str], runs: Sequence[_Run]) -> Marked:
    """The runs between the gaps, each with the spaces around it that it needs."""
    for place, run in enumerate(runs):
        gaps[place] = _spaced_before(run, gaps[place])
        gaps[place + 1] = _spaced_after(run, gaps[place + 1])
    parts: list[str | Marked] = [gaps[0]]
    for run, following in zip(runs, gaps[1:], strict=True):
        parts += [run.marked, following]
    return Marked.of(*parts)


def _spaced_before(run: _Run, text: str) -> str:
    bare = text.rstrip(" ")
    if run.marked.spans[0].kind is Kind.CLOSING and run.before != "-":
        bare = re.sub(r"(?<=\w)-\Z", "", bare)  # a model takes a tag for a word: Handbuch-X2
    if run.clings_left or _meet_unspaced(bare[-1:], str(run.marked)[:1]):
        return bare
    stood_apart = run.before.isspace() or not run.before.isascii()
    if is_wordlike(text[-1:]) or (stood_apart and _CLAUSE_END.search(text)):
        return f"{text} "
    return text


def _spaced_after(run: _Run, text: str) -> str:
    is_compound = run.after != "-" and re.match(r"-[^\W\d]", text)
    if is_compound and (run.is_open_ended or run.marked.spans[-1].kind is Kind.OPENING):
        text = f" {text[1:]}"
    bare = text.lstrip(" ")
    if run.clings_right or _LOOSE_MARK.match(text):
        return bare
    if _meet_unspaced(str(run.marked)[-1:], bare[:1]):
        return bare
    would_lengthen = run.is_open_ended and text[:1].isalnum() and not run.after.isalnum()
    return f" {text}" if is_wordlike(text[:1]) or would_lengthen else text


def _meet_unspaced(last: str, first: str) -> bool:
    return bool(HAN_OR_KANA.match(last) and HAN_OR_KANA.match(first))
