"""Finding the translation in a block that holds both languages, as a heading or a label does."""

import re

from sampan.infer.jobs.updates.blocks import Block
from sampan.infer.text.marked import SLOT, Kind, Marked

_FILLER = re.compile(rf"[\s{SLOT}]*")
_WRAPPER = re.compile(r"""class=["']?translation\b""")


def second_language(both: Block, source: Block) -> list[Block]:
    """What follows the source's words and a slash or a line break, as a block; or else nothing."""
    if not (both.texts and source.texts):
        return []
    text = Marked.of(both.texts[0])
    if (start := _start_of_translation(text, Marked.of(source.texts[0]))) is None:
        return []
    # A link may enclose both languages, and an element of its own the second.
    spans = list(zip(text.spans, both.markup, strict=False))
    outer = {span.number for span in text[:start].spans}
    outer |= {span.number for span, meaning in spans if _WRAPPER.search(meaning)}
    markup = [meaning for span, meaning in spans if span.number not in outer]
    text = text[start:].replaced(lambda span: "" if span.number in outer else span)
    attributes = both.texts[1:][len(both.texts) - len(source.texts) :]  # the source's come first
    return [both._replace(texts=[text, *attributes], markup=markup)]


def _start_of_translation(text: Marked, source: Marked) -> int | None:
    end = 0
    for character in _FILLER.sub("", source.text):
        end = _after_filler(text.text, end) + 1
        if text.text[end - 1 : end] != character:
            return None
    words = _after_filler(text.text, end)
    breaks = [
        place
        for place in range(end, words)
        if any(span.kind is Kind.BREAK for span in text[place : place + 1].spans)
    ]
    if not (breaks or text.text.startswith("/ ", words)):
        return None
    rest = text.text[(breaks[-1] if breaks else words) + 1 :]
    return len(text) - len(rest.lstrip())


def _after_filler(text: str, start: int) -> int:
    """The place of the next character that is no space and no span."""
    filler = _FILLER.match(text, start)
    return filler.end() if filler else start
