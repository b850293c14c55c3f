"""Two ways to translate a sentence that holds protected text: with placeholders, or in phrases."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from sampan.infer.text import icu
from sampan.infer.text.protected import Marked, around, extends_span, ordered_spans
from sampan.infer.text.recognisers import Role
from sampan.infer.writing.punctuation import to_ascii
from sampan.infer.writing.scripts import HAN_OR_KANA
from sampan.infer.writing.sentences import has_words

_LETTER = re.compile(r"[^\W\d_]")
NUMERIC = re.compile(r"%.{0,60}[difu]|\W{1,3}(n|count|num|number|total|many)\W+")
_LEADING_MARKS = re.compile(r"[\s,.;:!?，、。；：！？]*")
_LINE_BREAKS = (r"\n", r"\N", r"\r")
_LOOSE_MARK = re.compile(r" [,.](?!\S)")
_CLAUSE_END = re.compile(r"[,.;:!?]\Z")


class _Run(NamedTuple):
    """Spans with no word between them. A model keeps one placeholder more surely than three."""

    text: str
    closes: bool  # it begins with a closing tag or a line break, so no space goes before it
    opens: bool  # it ends with an opening tag or a line break
    is_ordered: bool


class Placeholders:
    """A sentence with short placeholders, which models tend to copy, in place of its spans."""

    def __init__(self, sentence: Marked) -> None:
        runs, gaps = _runs(sentence)
        self._runs: dict[str, _Run] = {}
        self._glue: dict[str, tuple[bool, bool]] = {}  # whether no space goes before, and after
        names, numbers = _unused("X{}", 1, sentence.text), _unused("{}0", 5, sentence.text)
        parts = [gaps[0]]
        for run, before, after in zip(runs, gaps, gaps[1:], strict=False):
            name = next(numbers if NUMERIC.fullmatch(run.text) else names)
            if run.text == icu.ONE and "1" not in self._runs:  # the singular, for its grammar
                name = "1"
            left, right = _is_wordlike(before[-1:]), _is_wordlike(after[:1])
            parts += [" " * left, name, " " * right, after]
            # A tag hugs the text that it styles.
            left |= run.closes and not before[-1:].isspace()
            right |= run.opens and not after[:1].isspace()
            self._runs[name], self._glue[name] = run, (left, right)
        self.text = "".join(parts)

    def __len__(self) -> int:
        return len(self._runs)

    def restore(self, translation: str) -> str | None:
        """The translation with its spans, or None if a placeholder is lost, doubled or moved."""
        names = "|".join(self._runs)
        for name, run in self._runs.items():  # a model takes a tag for a word: X1-Handbuch
            if run.opens and f"{name}-" not in self.text:
                translation = re.sub(rf"\b{name}-(?=[^\W\d])", f"{name} ", translation)
            if run.closes and f"-{name}" not in self.text:
                translation = re.sub(rf"(?<=\w)-{name}\b", f" {name}", translation)
        parts = re.split(rf"(?<![A-Za-z0-9])({names})(?![A-Za-z0-9])", translation)
        found, ordered = parts[1::2], [name for name, run in self._runs.items() if run.is_ordered]
        if (
            sorted(found) != sorted(self._runs)
            or [name for name in found if name in ordered] != ordered
        ):
            return None
        for place in range(1, len(parts), 2):
            left, right = self._glue[name := parts[place]]
            right |= bool(_LOOSE_MARK.match(parts[place + 1]))
            parts[place - 1] = parts[place - 1].rstrip() if left else parts[place - 1]
            parts[place + 1] = parts[place + 1].lstrip() if right else parts[place + 1]
            parts[place] = self._runs[name].text
            if extends_span(parts[place], parts[place + 1]):
                parts[place] += " "
        return _joined(parts)


class Phrases:
    """The phrases around a sentence's spans. The spans never reach the model, so none is lost."""

    def __init__(self, sentence: Marked, language: str, add_spaces: bool) -> None:
        self._add_spaces = add_spaces
        self._runs, gaps = _runs(sentence)
        self._gaps: list[tuple[str, str, str]] = []  # marks before, a phrase or "", spaces after
        for gap in gaps:
            phrase = _LEADING_MARKS.sub("", gap, count=1).rstrip()
            self._gaps.append(gap.partition(phrase) if has_words(gap, language) else (gap, "", ""))
        self.texts = [phrase for _, phrase, _ in self._gaps if phrase]

    def join(self, translations: list[str]) -> str:
        """The sentence, from the translations of its phrases."""
        written, texts = iter(translations), []
        for index, (marks, phrase, spaces) in enumerate(self._gaps):
            text = next(written) if phrase else ""
            if index < len(self._runs) and phrase[-1:].isalnum():
                text = text.rstrip(".。") or text  # models end even half a sentence
            marks = _CLAUSE_END.sub(r"\g<0> ", to_ascii(marks)) if self._add_spaces else marks
            texts.append(marks + text + spaces)

        parts = [texts[0]]
        for run, before, after in zip(self._runs, texts, texts[1:], strict=False):
            left = not run.closes and (
                _is_wordlike(before[-1:]) or bool(_CLAUSE_END.search(before))
            )
            right = not run.opens and _is_wordlike(after[:1])
            left, right = left and self._add_spaces, right and self._add_spaces
            parts += [" " * left, run.text, " " * (right or extends_span(run.text, after)), after]
        return _joined(parts).strip()


def _runs(sentence: Marked) -> tuple[list[_Run], list[str]]:
    """A sentence's runs of spans, and the text before, between and after them."""
    text, spans = sentence
    groups = [[spans[0]]]
    for last, span in pairwise(spans):
        if _LETTER.search(text, last.end, span.start):
            groups.append([])
        groups[-1].append(span)
    merged = [own[0]._replace(end=own[-1].end) for own in groups]
    runs = [
        _Run(
            whole.of(text),
            closes=own[0].role is Role.CLOSING or own[0].of(text) in _LINE_BREAKS,
            opens=own[-1].role is Role.OPENING or own[-1].of(text) in _LINE_BREAKS,
            is_ordered=bool(ordered_spans(text, own)),
        )
        for whole, own in zip(merged, groups, strict=True)
    ]
    return runs, around(text, merged)


def _joined(parts: Sequence[str]) -> str:
    """The parts as one, with no space between two that meet in Chinese or Japanese."""
    parts = list(filter(None, parts))
    for place, (before, after) in enumerate(pairwise(parts.copy())):
        if all(map(HAN_OR_KANA.match, (before.rstrip(" ")[-1:], after.lstrip(" ")[:1]))):
            parts[place], parts[place + 1] = parts[place].rstrip(" "), after.lstrip(" ")
    return "".join(parts)


def _is_wordlike(character: str) -> bool:
    """Whether it is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and not HAN_OR_KANA.match(character)


def _unused(pattern: str, first: int, sentence: str) -> Iterator[str]:
    taken = set(re.findall(r"X?\d+", sentence))
    return (name for name in map(pattern.format, count(first)) if name not in taken)
