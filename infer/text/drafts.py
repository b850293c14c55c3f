"""Drafts: the translations of the parts of a text, as plain or as marked text."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from sampan.infer.results import Flag

T = TypeVar("T")
U = TypeVar("U")


class Draft(NamedTuple, Generic[T]):
    """The translation of a part of a text."""

    candidates: list[tuple[T, float | None]]  # best first, with their scores; a copy has none
    flags: set[Flag]

    @property
    def best(self) -> T:
        """The best candidate."""
        return self.candidates[0][0]

    def mapped(self, change: Callable[[T], U]) -> "Draft[U]":
        """The draft with each candidate changed."""
        return Draft([(change(text), score) for text, score in self.candidates], self.flags)

    def revised(self, revise: Callable[[T], U | None]) -> "Draft[U] | None":
        """The draft with each candidate revised, or dropped for None. None if the best is."""
        kept = []
        for candidate, score in self.candidates:
            if (text := revise(candidate)) is not None:
                kept.append((text, score))
            elif not kept:
                return None
        return Draft(kept, self.flags)

    def flagged(self, flag: Flag) -> "Draft[T]":
        """The draft with one more flag."""
        return Draft(self.candidates, self.flags | {flag})


def combine(drafts: Sequence[Draft[T]], join: Callable[[list[T]], U]) -> Draft[U]:
    """The draft of a whole. Its k-th candidate joins the k-th of each part, or the part's last."""
    if len(drafts) == 1 and len(drafts[0].candidates) == 1:  # as most are
        (((text, score),), flags) = drafts[0]
        return Draft([(join([text]), score)], set(flags))
    scores: dict[U, float | None] = {}
    for rank in range(max((len(draft.candidates) for draft in drafts), default=1)):
        parts = [candidates[min(rank, len(candidates) - 1)] for candidates, _ in drafts]
        mean = mean_score([score for _, score in parts])
        scores.setdefault(join([text for text, _ in parts]), mean)
    return Draft(list(scores.items()), {flag for draft in drafts for flag in draft.flags})


def mean_score(scores: Sequence[float | None]) -> float | None:
    """The score of a whole, from those of its parts that the model wrote."""
    known = [score for score in scores if score is not None]
    return sum(known) / len(known) if known else None
