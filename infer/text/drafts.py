"""Drafts: the translations of the parts of a text, as plain or as marked text."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from sampan.infer.results import Flag
from sampan.infer.text.traces import Traces

T = TypeVar("T")
U = TypeVar("U")


class Wording(Struct, Generic[T], frozen=True, gc=False):
    """One of a draft's candidates."""

    text: T
    score: float | None = None  # a copy has none
    traces: Traces = ()


class Draft(Struct, Generic[T], frozen=True, gc=False):
    """The translation of a part of a text."""

    candidates: list[Wording[T]]  # best first
    flags: set[Flag]

    @property
    def best(self) -> T:
        """The best candidate's text."""
        return self.candidates[0].text

    def mapped(self, change: Callable[[T], U]) -> "Draft[U]":
        """The draft with each candidate changed."""
        changed = [Wording(change(one.text), one.score, one.traces) for one in self.candidates]
        return Draft(changed, self.flags)

    def revised(self, revise: Callable[[T, Traces], U | None]) -> "Draft[U] | None":
        """The draft with each candidate revised, or dropped for None. None if the best is."""
        kept = []
        for candidate in self.candidates:
            if (text := revise(candidate.text, candidate.traces)) is not None:
                kept.append(Wording(text, candidate.score, candidate.traces))
            elif not kept:
                return None
        return Draft(kept, self.flags)

    def flagged(self, flag: Flag) -> "Draft[T]":
        """The draft with one more flag."""
        return Draft(self.candidates, self.flags | {flag})


def combine(drafts: Sequence[Draft[T]], join: Callable[[list[T]], U]) -> Draft[U]:
    """The draft of a whole. Its k-th candidate joins the k-th of each part, or the part's last."""
    if len(drafts) == 1 and len(drafts[0].candidates) == 1:  # as most are
        (only,) = drafts[0].candidates
        return Draft([Wording(join([only.text]), only.score, only.traces)], set(drafts[0].flags))
    wholes: dict[U, Wording[U]] = {}
    for rank in range(max((len(draft.candidates) for draft in drafts), default=1)):
        parts = [draft.candidates[min(rank, len(draft.candidates) - 1)] for draft in drafts]
        whole = join([part.text for part in parts])
        traces = tuple(trace for part in parts for trace in part.traces)
        wholes.setdefault(whole, Wording(whole, mean_score([part.score for part in parts]), traces))
    return Draft(list(wholes.values()), {flag for draft in drafts for flag in draft.flags})


def mean_score(scores: Sequence[float | None]) -> float | None:
    """The score of a whole, from those of its parts that the model wrote."""
    known = [score for score in scores if score is not None]
    return sum(known) / len(known) if known else None
