"""Blocks of an output that hold both languages, as a heading or a label does."""

import re
from collections.abc import Container

from sampan.infer.jobs.journal import Traces
from sampan.infer.jobs.updates.blocks import Block, Hasher
from sampan.infer.text.marked import SLOT, Kind, Marked

_SEPARATOR = re.compile(rf"\s/\s+|{SLOT}\s*")
_WRAPPER = re.compile(r"""class=["']?translation\b""")


def traces_of_both(block: Block, sources: Container[str], hasher: Hasher) -> Traces:
    """A trace for each language of a block, as if they were two."""
    if not (halves := _halves(block, sources, hasher)):
        return (hasher.trace(block),)
    return tuple(hasher.trace(block._replace(texts=[half, *block.texts[1:]])) for half in halves)


def second_language(both: Block, source: Block, hasher: Hasher) -> list[Block]:
    """The translation that follows this source within a block, as a block; or else nothing."""
    if not (halves := _halves(both, [hasher.letters(text) for text in source.texts[:1]], hasher)):
        return []
    first, second = halves
    # A link may enclose both languages, and an element of its own the second.
    spans = list(zip((*first.spans, *second.spans), both.markup, strict=False))
    outer = {span.number for span in first.spans}
    outer |= {span.number for span, meaning in spans if _WRAPPER.search(meaning)}
    markup = [meaning for span, meaning in spans if span.number not in outer]
    text = second.replaced(lambda span: "" if span.number in outer else span)
    attributes = both.texts[1:][len(both.texts) - len(source.texts) :]  # the source's come first
    return [both._replace(texts=[text, *attributes], markup=markup)]


def _halves(block: Block, sources: Container[str], hasher: Hasher) -> tuple[Marked, Marked] | None:
    """The longest source that a slash or a line break follows, with that break, and the rest.

    `sources` are the hashes of the letters of those that it may begin with.
    """
    if not block.texts or hasher.letters(text := Marked.of(block.texts[0])) in sources:
        return None
    for separator in reversed([*_SEPARATOR.finditer(text.text)]):
        spans = text[separator.start() : separator.end()].spans
        if all(span.kind is Kind.BREAK for span in spans):
            first = Marked.of(text[: separator.start()], *spans)
            if hasher.letters(first) in sources:
                return first, text[separator.end() :]
    return None
