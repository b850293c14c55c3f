"""Take a line apart into sentences, and put their translations in their places."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from sampan.infer.text.flags import Flag
from sampan.infer.text.protected import Span, find_spans, has_block_tag, mask, may_hold_prose
from sampan.infer.text.results import Draft, Translation, combine
from sampan.infer.text.sentences import sentence_spans


class Sentence(NamedTuple):
    text: str
    protected: tuple[Span, ...] = ()


class Layout(NamedTuple):
    sentences: list[Sentence]
    gaps: list[str]  # before, between and after them; these are copied
    flags: tuple[Flag, ...] = ()


def take_apart(line: str, language: str) -> Layout:
    spans = find_spans(line)
    sentences, gaps, position = [], [], 0
    for start, end in sentence_spans(mask(line, spans) if spans else line, language):
        inside = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
        own = tuple(Span(span.start - start, span.end - start, span.markup) for span in inside)
        gaps.append(line[position:start])
        sentences.append(Sentence(line[start:end], own))
        position = end
    doubtful = any(may_hold_prose(line[start:end]) for start, end, _ in spans)
    return Layout(sentences, [*gaps, line[position:]], (Flag.LINK,) if doubtful else ())


def keep_whole(line: str) -> Layout:
    if not (text := line.strip()):
        return Layout([], [line])
    before, _, after = line.partition(text)
    return Layout([Sentence(text)], [before, after])


def put_together(
    layout: Layout, drafts: Sequence[Draft], joiner: str, add_spaces: bool, n_best: bool
) -> Translation:
    """`joiner` goes between sentences. `add_spaces` is for a source language that has none."""
    first, *rest = layout.gaps
    if drafts:
        first += " " * (add_spaces and first[-1:].isalnum())
        rest[:-1] = [_between(gap, joiner, add_spaces) for gap in rest[:-1]]
        rest[-1] = " " * (add_spaces and rest[-1][:1].isalnum()) + rest[-1]
    candidates, flags = combine(
        drafts, lambda texts: first + "".join(map(str.__add__, texts, rest))
    )
    flags.update(layout.flags)
    return Translation(*candidates[0], tuple(sorted(flags)), tuple(candidates) if n_best else ())


def _between(gap: str, joiner: str, add_spaces: bool) -> str:
    if gap in ("", " "):
        return joiner
    if has_block_tag(gap):
        return gap
    left = add_spaces and not gap[0].isspace()
    right = add_spaces and not gap[-1].isspace() and gap[-1] != ">"
    return " " * left + gap + " " * right
