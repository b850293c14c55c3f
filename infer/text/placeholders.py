"""Two ways to translate a sentence that holds protected text: with placeholders, or in phrases."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from sampan.infer.text.languages import HAN_OR_KANA
from sampan.infer.text.protected import Span, around, runs_on
from sampan.infer.text.punctuation import to_ascii
from sampan.infer.text.recognisers import Role
from sampan.infer.text.sentences import has_words

_POSITIONAL = re.compile(r"<|\{[}:]|%(?![\d]+\$|[({])")  # what has its meaning from its order
_NUMERIC = re.compile(r"%.*[difu]|\W+(n|count|num|number|total)\W+")
_LEADING_MARKS = re.compile(r"[\s,.;:!?，、。；：！？]*")
_CLAUSE_END = re.compile(r"[,.;:!?]\Z")


class Placeholders:
    """A sentence with short placeholders, which models tend to copy, in place of its spans."""

    def __init__(self, sentence: str, spans: Sequence[Span]) -> None:
        self._originals: dict[str, str] = {}
        self._glue: dict[str, tuple[bool, bool]] = {}  # whether no space goes before, and after
        self._ordered: list[str] = []
        names, numbers = _unused("X{}", 1, sentence), _unused("{}0", 5, sentence)
        self.text, *rest = gaps = around(sentence, spans)
        for span, before, after in zip(spans, gaps, rest, strict=False):
            original = sentence[span.start : span.end]
            name = next(numbers if _NUMERIC.fullmatch(original) else names)
            left, right = _is_wordlike(before[-1:]), _is_wordlike(after[:1])
            self.text += f"{' ' * left}{name}{' ' * right}{after}"
            self._originals[name] = original
            if span.role in (Role.OPENING, Role.CLOSING):  # a tag hugs the text that it styles
                closing = span.role is Role.CLOSING
                left |= closing and not before[-1:].isspace()
                right |= not (after[:1].isspace() or (closing and after[:1].isalnum()))
            self._glue[name] = left, right
            if _POSITIONAL.search(original):
                self._ordered.append(name)

    def restore(self, translation: str) -> str | None:
        """The translation with its spans, or None if a placeholder is lost, doubled or moved."""
        names = "|".join(self._originals)
        parts = re.split(rf"(?<![A-Za-z0-9])({names})(?![A-Za-z0-9])", translation)
        found = parts[1::2]
        in_order = [name for name in found if name in self._ordered] == self._ordered
        if not in_order or sorted(found) != sorted(self._originals):
            return None
        for place in range(1, len(parts), 2):
            left, right = self._glue[name := parts[place]]
            parts[place - 1] = parts[place - 1].rstrip() if left else parts[place - 1]
            parts[place + 1] = parts[place + 1].lstrip() if right else parts[place + 1]
            parts[place] = self._originals[name]
            if runs_on(parts[place], parts[place + 1]):
                parts[place] += " "
        return "".join(parts)


class Phrases:
    """The phrases around a sentence's spans. The spans never reach the model, so none is lost."""

    def __init__(
        self, sentence: str, spans: Sequence[Span], language: str, add_spaces: bool
    ) -> None:
        self._add_spaces = add_spaces
        self._originals = [sentence[span.start : span.end] for span in spans]
        self._gaps: list[tuple[str, str, str]] = []  # marks before, a phrase or "", spaces after
        for gap in around(sentence, spans):
            phrase = _LEADING_MARKS.sub("", gap, count=1).rstrip()
            self._gaps.append(gap.partition(phrase) if has_words(gap, language) else (gap, "", ""))
        self.texts = [phrase for _, phrase, _ in self._gaps if phrase]

    def join(self, translations: list[str]) -> str:
        """The sentence, from the translations of its phrases."""
        written, texts = iter(translations), []
        for index, (marks, phrase, spaces) in enumerate(self._gaps):
            text = next(written) if phrase else ""
            if index < len(self._originals) and phrase[-1:].isalnum():
                text = text.rstrip(".。") or text  # models end even half a sentence
            marks = _CLAUSE_END.sub(r"\g<0> ", to_ascii(marks)) if self._add_spaces else marks
            texts.append(marks + text + spaces)

        parts = [texts[0]]
        for original, before, after in zip(self._originals, texts, texts[1:], strict=False):
            closing = original.startswith("</")
            opening = original.startswith("<") and "</" not in original
            left = not closing and (_is_wordlike(before[-1:]) or bool(_CLAUSE_END.search(before)))
            right = not opening and _is_wordlike(after[:1])
            left, right = left and self._add_spaces, right and self._add_spaces
            parts += [" " * left, original, " " * (right or runs_on(original, after)), after]
        return "".join(parts).strip()


def _is_wordlike(character: str) -> bool:
    """Whether it is a letter or digit of a script that puts spaces between words."""
    return character.isalnum() and not HAN_OR_KANA.match(character)


def _unused(pattern: str, first: int, sentence: str) -> Iterator[str]:
    return (name for name in map(pattern.format, count(first)) if name not in sentence)
