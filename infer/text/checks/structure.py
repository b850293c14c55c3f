"""The check that a sentence's translation has its spans, each within the same pair."""

from collections import Counter
from collections.abc import Sequence

from sampan.infer.text.marked import Kind, Marked, Span
from sampan.infer.writing.punctuation import BRACKETS


def pairs_in(spans: Sequence[Span]) -> list[tuple[int, int]]:
    """The places, among some spans, of the two ends of each pair that is whole and well nested."""
    pairs, unclosed = [], list[int]()
    for place, span in enumerate(spans):
        if span.kind is Kind.OPENING:
            unclosed.append(place)
        elif span.kind is Kind.CLOSING and unclosed and spans[unclosed[-1]].number == span.number:
            pairs.append((unclosed.pop(), place))
        elif span.kind is Kind.CLOSING:
            unclosed.clear()  # those before it cross its pair
    return sorted(pairs)


def keeps_structure(source: Marked, translation: Marked) -> bool:
    """Whether spans have only moved within their pairs, and no bracket has crossed a pair's end."""
    return (
        Counter(source.spans) == Counter(translation.spans)
        and _outline(source.spans) == _outline(translation.spans)
        and _unbalanced_pairs(translation) <= _unbalanced_pairs(source)
    )


def _outline(spans: Sequence[Span]) -> tuple[dict[Span, Span], list[Span]]:
    """The pair that each span is in, and the spans that must keep their order."""
    parents, paired = dict[Span, Span](), set[int]()
    for opening, closing in pairs_in(spans):  # an inner pair comes later, and so counts
        parents |= dict.fromkeys(spans[opening + 1 : closing], spans[opening])
        paired |= {opening, closing}
    ordered = [
        span
        for place, span in enumerate(spans)
        if span.is_ordered or (span.kind in (Kind.OPENING, Kind.CLOSING) and place not in paired)
    ]
    return parents, ordered


def _unbalanced_pairs(marked: Marked) -> set[Span]:
    """The pairs that enclose a bracket without its partner."""
    gaps, unbalanced = marked.gaps, set()
    for opening, closing in pairs_in(marked.spans):
        inside = "".join(gaps[opening + 1 : closing + 1])
        if any(inside.count(opener) != inside.count(closer) for opener, closer in BRACKETS):
            unbalanced.add(marked.spans[opening])
    return unbalanced
