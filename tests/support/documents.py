"""Reading and writing a file's records in memory, with no model."""

import io
import itertools
import re

from sampan.infer import Translation
from sampan.infer.formats import read_records
from sampan.infer.formats.record import FormatOptions
from sampan.infer.text.alignment import Alignment
from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.text.projection import Projection


def _spellings(marked, as_text=False):
    """A tag such as <1>, </1>, <2/> or a break's <3|> for each span. None is in the text."""
    taken = set(re.findall(r"\d+(?=/?>)", marked.text))
    free = (number for number in map(str, itertools.count(1)) if number not in taken)
    numbers, forms = {}, {Kind.OPENING: "<{}>", Kind.CLOSING: "</{}>", Kind.BREAK: "<{}|>"}
    for span in marked.spans:
        numbers.setdefault(span.number, None if span.number in numbers else next(free))
    return {
        span: span.text if as_text else forms.get(span.kind, "<{}/>").format(numbers[span.number])
        for span in marked.spans
        if span.number
    }


def spelt(text, as_text=False):
    """A text with its spans as numbered tags, or as their own text."""
    if isinstance(text, str):
        return text
    text = _without_cuts(text).sentence
    return str(text.replaced(_spellings(text, as_text).get))


def _without_cuts(marked):
    return Projection(marked, lambda span: span.kind is Kind.CUT)


def translation(text, translate, as_text=False):
    """The result of a translator that is a function of the spelt text."""
    written = translate(spelt(text, as_text))
    if isinstance(text, str):
        return Translation(written)
    projection = _without_cuts(text)
    left, parts = _spellings(projection.sentence, as_text), []
    tags = "|".join(map(re.escape, sorted(left.values(), key=len, reverse=True)))
    for part in re.split(f"({tags})", written):
        span = next((span for span, tag in left.items() if tag == part), None)
        left.pop(span, None)
        parts.append(span or part)
    marked = Marked.of(*parts)
    bare = projection.sentence
    if bare != text and (guess := Alignment.by_position(bare, marked)):
        marked = projection.restore(marked, guess).marked
    return Translation(str(marked), marked=marked)


def shuffled(text, chance):
    """The result of a translator that puts the words and the pairs of a text in any order."""
    source = Marked.of(text)
    if any(span.kind is Kind.BREAK for span in source.spans):
        return Translation(str(source), marked=source)
    closed = {span.number for span in source.spans if span.kind is Kind.CLOSING}
    levels = [[]]
    for part in source.parts():
        if not isinstance(part, Span):
            levels[-1] += re.findall(r"\s*\S+\s*|\s+", part.upper())
        elif part.kind is Kind.OPENING and part.number in closed:
            levels.append([part])
        elif len(levels) > 1 and part.number == levels[-1][0].number:
            opening, *inner = levels.pop()
            levels[-1].append(Marked.of(opening, *chance.sample(inner, len(inner)), part))
        else:
            levels[-1].append(part)
    marked = Marked.of(*chance.sample(levels[0], len(levels[0])))
    return Translation(str(marked), marked=marked)


def records(content, format_name, **options):
    file = io.BufferedReader(io.BytesIO(content.encode(errors="surrogateescape")))
    return list(read_records(file, FormatOptions("a", format_name, **options)))


def texts(content, format_name, **options):
    """The texts that would be translated, apart from blank lines."""
    found = records(content, format_name, **options)
    return [spelt(text) for record in found for text in record.texts if text]


def written(content, format_name, translate=str, **options):
    """The output, if `translate` were the whole translator."""
    found = records(content, format_name, **options)
    assert "".join(record.raw for record in found) == content.removeprefix("\ufeff")
    parts = (
        own.written([translation(text, translate) for text in own.texts]).data for own in found
    )
    return b"".join(parts).decode(errors="surrogateescape")
