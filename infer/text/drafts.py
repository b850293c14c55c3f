"""Drafts: the translations of the parts of a text, as plain or as marked text."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from sampan.infer.results import Flag
from sampan.infer.text.traces import Traces

T = TypeVar("T")
U = TypeVar("U")


class Wording(NamedTuple, Generic[T]):
    """One of a draft's candidates."""

    text: T
    score: float | None = None  # a copy has none
    traces: Traces = ()


class Draft(NamedTuple, Generic[T]):
    """The translation of a part of a text."""

    candidates: list[Wording[T]]  # best first
    flags: set[Flag]

    @property
    def best(self) -> T:
        """The best candidate's text."""
        return self.candidates[0].text

    def mapped(self, change: Callable[[T], U]) -> "Draft[U]":
        """The draft with each candidate changed."""
        changed = [Wording(change(text), score, traces) for text, score, traces in self.candidates]
        return Draft(changed, self.flags)

    def revised(self, revise: Callable[[T, Traces], U | None]) -> "Draft[U] | None":
        """The draft with each candidate revised, or dropped for None. None if the best is."""
        kept = []
        for candidate, score, traces in self.candidates:
            if (text := revise(candidate, traces)) is not None:
                kept.append(Wording(text, score, traces))
            elif not kept:
                return None
        return Draft(kept, self.flags)

    def flagged(self, flag: Flag) -> "Draft[T]":
        """The draft with one more flag."""
        return Draft(self.candidates, self.flags | {flag})


def combine(drafts: Sequence[Draft[T]], join: Callable[[list[T]], U]) -> Draft[U]:
    """The draft of a whole. Its k-th candidate joins the k-th of each part, or the part's last."""
    if len(drafts) == 1 and len(drafts[0].candidates) == 1:  # as most are
        (((text, score, traces),), flags) = drafts[0]
        return Draft([Wording(join([text]), score, traces)], set(flags))
    wholes: dict[U, Wording[U]] = {}
    for rank in range(max((len(draft.candidates) for draft in drafts), default=1)):
        parts = [candidates[min(rank, len(candidates) - 1)] for candidates, _ in drafts]
        whole = join([part.text for part in parts])
        traces = tuple(trace for part in parts for trace in part.traces)
        wholes.setdefault(whole, Wording(whole, mean_score([part.score for part in parts]), traces))
    return Draft(list(wholes.values()), {flag for draft in drafts for flag in draft.flags})


def mean_score(scores: Sequence[float | None]) -> float | None:
    """The score of a whole, from those of its parts that the model wrote."""
    known = [score for score in scores if score is not None]
    return sum(known) / len(known) if known else None
