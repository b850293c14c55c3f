"""Drafts: the translations of the parts of a line."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sampan.infer.results import Candidate, Flag


class Draft(NamedTuple):
    """The translation of a part of a line."""

    candidates: list[Candidate]  # best first
    flags: set[Flag]

    @property
    def text(self) -> str:
        """The text of the best candidate."""
        return self.candidates[0].text

    def revised(self, revise: Callable[[str], str | None]) -> "Draft | None":
        """The draft with each text revised, or dropped for None. None if the best is dropped."""
        revised = [Candidate(revise(text) or "", score) for text, score in self.candidates]
        return Draft([one for one in revised if one.text], self.flags) if revised[0].text else None


def combine(drafts: Sequence[Draft], join: Callable[[list[str]], str]) -> Draft:
    """The draft of a whole. Its k-th candidate joins the k-th of each part, or the part's last."""
    candidates: dict[str, Candidate] = {}
    for rank in range(max((len(draft.candidates) for draft in drafts), default=1)):
        parts = [own[min(rank, len(own) - 1)] for own, _ in drafts]
        text = join([part.text for part in parts])
        score = sum(part.score for part in parts) / len(parts) if parts else 0.0
        candidates.setdefault(text, Candidate(text, score))
    return Draft(list(candidates.values()), {flag for draft in drafts for flag in draft.flags})
