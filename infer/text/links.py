"""Links: the alignments of a text's sentences, as ranges of the characters that a user sees."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from sampan.infer.results import Link
from sampan.infer.text.alignment import Alignment
from sampan.infer.text.drafts import Draft
from sampan.infer.text.marked import SLOT, Marked
from sampan.infer.text.sentences import SplitText


def links_of(
    source: Marked,
    split: SplitText,
    drafts: Sequence[Draft[Marked]],
    unfolded: Callable[[Marked], Marked],
) -> Iterator[Link]:
    """The links of a text, given the draft of each sentence, and what their spans stand for."""
    in_source = _places(source, unfolded)
    in_target = _places(split.join([draft.best for draft in drafts]), unfolded)
    sentences = source.cut(place for bounds in split.bounds for place in bounds)[1::2]
    target_start = 0
    for sentence, (source_start, _), gap, draft in zip(
        sentences, split.bounds, split.gaps, drafts, strict=False
    ):
        translation, traces = draft.best, draft.candidates[0].traces
        target_start += len(gap)
        alignment = Alignment.by_attention(sentence, translation, traces)
        for (start, end), (first, last) in alignment.links() if alignment else ():
            yield Link(
                (in_source[source_start + start], in_source[source_start + end]),
                (in_target[target_start + first], in_target[target_start + last]),
            )
        target_start += len(translation)


def _places(marked: Marked, unfolded: Callable[[Marked], Marked]) -> list[int]:
    """Where each place of a marked text is, once its spans are written out."""
    spans = (len(str(unfolded(Marked.of(span)))) for span in marked.spans)
    sizes = (next(spans) if character == SLOT else 1 for character in marked.text)
    return list(accumulate(sizes, initial=0))
