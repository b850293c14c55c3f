"""Measure the number check on human translations.

A flag on a reference is counted as a false alarm. Then each number in figures of each unflagged
reference is changed in turn, by a digit, a sign and a power of ten, and the check should notice.
"""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sampan.infer.text.checks.numbers import numbers_differ

_FIGURES = re.compile(r"(?<![0-9A-Za-z])[0-9]+(?:[.,][0-9]+)*")


class Rates(NamedTuple):
    """The number check's results on a parallel corpus."""

    false_alarms: float  # a share of all lines
    caught: float  # a share of the changes
    changes: int


def measure(sources: Sequence[str], references: Sequence[str], source: str, target: str) -> Rates:
    """Check each reference against its source, as it is and with one number changed."""
    chance, alarms, caught = random.Random(0), 0, []
    for line, reference in zip(sources, references, strict=True):
        if numbers_differ(line, reference, source, target):
            alarms += 1
        else:
            changed = _changes(reference, chance)
            caught += [numbers_differ(line, text, source, target) for text in changed]
    return Rates(alarms / len(sources), sum(caught) / len(caught), len(caught))


def _changes(text: str, chance: random.Random) -> Iterator[str]:
    for match in _FIGURES.finditer(text):
        figures, before, after = match[0], text[: match.start()], text[match.end() :]
        place = chance.choice([at for at, digit in enumerate(figures) if digit.isdecimal()])
        digit = chance.choice("123456789".replace(figures[place], ""))
        yield before + figures[:place] + digit + figures[place + 1 :] + after
        if not figures.strip("0.,"):  # zero has no sign and no scale
            continue
        if not before.endswith(("-", "–", ":", "/")):  # nor has the end of a score or a time a sign
            yield f"{before}-{figures}{after}"
        # Ten times as much: the point moves, or the number gains a zero.
        decimal = re.fullmatch(r"(\d+)([.,])(\d)(\d?)", figures)
        tenfold = decimal.expand(r"\1\3\2\4").rstrip(".,") if decimal else None
        yield before + (tenfold or re.sub("[.,]", "", figures) + "0") + after
