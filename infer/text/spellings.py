"""Ways to write text that a model cannot read: entities, soft hyphens, ruby and accelerators."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from sampan.infer.text.protected import Span, find_spans, inner_places, mask, substitute, within
from sampan.infer.text.recognisers import INVISIBLE, Role
from sampan.infer.writing.scripts import has_chinese_or_japanese

_ESCAPED_AGAIN = ("&", '"', "'")  # since the file may forbid them bare
_ACCELERATORS = ("&", "_")


class Spelling(NamedTuple):
    """What a translation must write as its source did."""

    escapes: tuple[tuple[str, str], ...] = ()  # a character, and how it was written
    accelerator: str = ""  # the mark and its letter, as in &O

    def apply(self, text: str) -> str:
        """The text in this spelling, outside its protected spans."""
        if escapes := dict(self.escapes):
            masked = mask(text, [span for span in find_spans(text) if span.of(text) != "&"])
            text = "".join(map(escapes.get, masked, text))
        return _with_accelerator(text, *self.accelerator) if self.accelerator else text


class PlainText:
    """A line as the model should read it, with its protected spans."""

    def __init__(self, line: str) -> None:
        self._line = self.text = line
        self.spans = _without_new_markup(line, find_spans(line))
        self._spelt = [span for span in self.spans if span.role is Role.TEXT]
        self._places: Sequence[int] = range(len(line) + 1)  # of each character, in the line
        if self._spelt:
            readings = {span: _reading(span.of(line)) for span in self._spelt}
            self.text, moved = substitute(line, self.spans, readings)
            self.spans = [span for span in moved if span.role is not Role.TEXT]
            unread = (range(span.start + len(text), span.end) for span, text in readings.items())
            self._places = sorted(set(self._places).difference(*unread))
            self._ends = {span.start: span.end for span in self._spelt}
            spelt = ((text, span.of(line)) for span, text in readings.items())
            self._escapes = tuple(
                {text: own for text, own in spelt if text in _ESCAPED_AGAIN}.items()
            )

    def written(self, start: int, end: int) -> str:
        """A part of the text as the line has it, without what the model does not read beside it."""
        if not self._spelt or start == end:
            return self.text[start:end]
        first, last = self._places[start] if start else 0, self._places[end - 1]
        return self._line[first : self._ends.get(last, last + 1) if end < len(self.text) else None]

    def spelling(self, start: int, end: int) -> Spelling:
        """How to write the translation of a part of the text."""
        if not self._spelt:
            return Spelling()
        spelt = within(self._spelt, self._places[start] - 1, self._places[end])
        marks = (span.start for span in spelt if span.of(self._line) in _ACCELERATORS)
        return Spelling(self._escapes, next((self._line[at : at + 2] for at in marks), ""))


def _without_new_markup(line: str, spans: list[Span]) -> list[Span]:
    """The spans, with any spelling protected that would be a part of markup once it was read."""
    readings = {span: _reading(span.of(line)) for span in spans if span.role is Role.TEXT}
    if not readings:
        return spans
    text, moved = substitute(line, spans, readings)
    markup = inner_places(find_spans(text))
    return [
        span._replace(role=Role.WORD) if span in readings and markup & {*read[:2]} else span
        for span, read in zip(spans, moved, strict=True)
    ]


def _reading(written: str) -> str:
    if written == r"\'":
        return "'"
    return html.unescape(written).strip(INVISIBLE) if written.endswith(";") else ""


def _with_accelerator(text: str, mark: str, letter: str) -> str:
    """Chinese and Japanese add the letter in brackets. Elsewhere it is the same, or the first."""
    masked = mask(text, find_spans(text))
    letters = [place for place, character in enumerate(masked) if character.isalpha()]
    if has_chinese_or_japanese(text) or not letters:
        end = len(text.rstrip(".…:："))
        return f"{text[:end]}({mark}{letter.upper()}){text[end:]}"
    place = next((at for at in letters if masked[at].lower() == letter.lower()), letters[0])
    return text[:place] + mark + text[place:]
