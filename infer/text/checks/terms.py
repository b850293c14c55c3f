"""The check that a translation has the glossary's terms."""

from collections import Counter
from collections.abc import Sequence

from sampan.infer.glossary import UNIT

_SHORTEST_STEM = 5  # letters: "Mexikos" has Mexiko, but "Haiti" has no Hai


def missing_terms(translation: str, terms: Sequence[str]) -> Counter[str]:
    """The terms that a translation lacks. A longer one may have an ending, or begin a compound."""
    missing = Counter(terms)
    longest_first = sorted(missing, key=len, reverse=True)
    units = [unit.span() for unit in UNIT.finditer(translation)]
    ends, taken = {end for _, end in units}, 0
    for start, _ in units:
        if start < taken:
            continue
        for term in longest_first:
            is_whole = start + len(term) in ends or len(term) >= _SHORTEST_STEM
            if missing[term] and is_whole and translation.startswith(term, start):
                missing[term] -= 1
                taken = start + len(term)
                break
    return +missing
