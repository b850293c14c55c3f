"""Putting the words of an earlier translation into the markup that its source has now."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum

from sampan.infer.text.marked import Kind, Marked, Span, Text

# What a lone span stands for, or both ends of a pair. Its kind may depend on the words around it.
_Identity = tuple[str, ...]


class Fit(IntEnum):
    """How well the spans of a translation fit those of a source."""

    PARTLY = 0  # one of them has spans that the other lacks
    BY_ORDER = 1  # some stand for other things, and were paired by their order
    EXACTLY = 2


def joined(texts: Sequence[Text]) -> Marked:
    """Some texts as one, in which no two spans have a number by chance."""
    parts: list[Marked | str] = []
    offset = 0
    for text in map(Marked.of, texts):
        spans = [span._replace(number=span.number and span.number + offset) for span in text.spans]
        parts += [" ", Marked(text.text, tuple(spans))]
        offset = max([offset, *(span.number for span in spans)])
    return Marked.of(*parts[1:])


def with_spans_of(
    source: Marked,
    source_hashes: Sequence[Sequence[str]],
    translation: Marked,
    hashes: Sequence[str],
) -> tuple[Marked, Fit]:
    """The translation with each span of the source once, and how well they fitted.

    A hash says what a span stands for. The source has a list of them for each of its versions.
    """
    unpaired = _identities(translation, hashes)
    numbers: dict[int, int] = {}  # the source's, by the translation's
    for version in source_hashes:
        _pair_off(unpaired, _identities(source, version), numbers)
    fit = Fit.BY_ORDER if unpaired else Fit.EXACTLY
    unpaired = {number: ("",) * len(identity) for number, identity in unpaired.items()}
    _pair_off(unpaired, _identities(source, [""] * len(source.spans)), numbers)

    unused = defaultdict[int, list[Span]](list)
    for span in source.spans:
        unused[span.number].append(span)

    def replace(span: Span) -> Span | str:
        if span.number in numbers:
            return unused[numbers[span.number]].pop(0)
        return "" if span.kind in (Kind.OPENING, Kind.CLOSING) else span.text

    fitted = translation.replaced(replace)
    missing = [span for number, spans in unused.items() if number for span in spans]
    return Marked.of(fitted, *missing), Fit.PARTLY if unpaired or missing else fit


def _pair_off(
    unpaired: dict[int, _Identity], wanted: dict[int, _Identity], numbers: dict[int, int]
) -> None:
    """Move each unpaired span to `numbers`, if a span of the source that is alike is still free."""
    taken, free = set(numbers.values()), defaultdict[_Identity, list[int]](list)
    for number, identity in reversed(wanted.items()):
        if number not in taken:
            free[identity].append(number)
    for number, identity in list(unpaired.items()):
        if free[identity]:
            numbers[number] = free[identity].pop()
            del unpaired[number]


def _identities(text: Marked, hashes: Sequence[str]) -> dict[int, _Identity]:
    identities = defaultdict[int, _Identity](tuple)
    for span, meaning in zip(text.spans, hashes, strict=False):
        if span.number:
            identities[span.number] += (meaning,)
    return dict(identities)
