"""The number check: whether a translation has its source's numbers, by value, and no others."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from math import isclose
from typing import TYPE_CHECKING

from sampan.infer.text.checks.numerals import Certainty, Number, implied_values, reader

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

_SEPARATORS = re.compile(r"[\s\-,.;:!?()]+")
_LARGEST_SPELT = 10**9
_MOST_CONVERTED = 50  # numbers of a sentence, as each is compared with each
_TOLERANCE = 0.02  # of a converted unit, beyond its rounding
_OFTEN_SPELT = frozenset(range(13))
_SMALL = frozenset(range(3))  # translators add these freely: "the couple" becomes 2人


def numbers_differ(source: str, translation: str, source_code: str, target_code: str) -> bool:
    """Whether the translation lost, changed or invented a number."""
    source_reader, target_reader = reader(source_code), reader(target_code)
    given, written = source_reader.read(source), target_reader.read(translation)
    if not (given or written):
        return False
    lost, added = _unmatched(given, written, translation), _unmatched(written, given, source)

    if target_reader.reads_words:
        needed = [number for number in lost if number.certainty >= Certainty.SPELT]
    else:
        lost = _not_spelt(lost, translation, target_reader.language)
        needed = [number for number in lost if _is_traceable(number, target_reader.language)]
    if needed:
        return True
    # An added number counts if it stands in for a doubtful one, or is sure and not small.
    if not source_reader.reads_words:
        added = _not_spelt(added, source, source_reader.language) if lost else []
    return any(
        lost or (number.certainty >= Certainty.SPELT and number.values.isdisjoint(_SMALL))
        for number in added
    )


def _unmatched(numbers: Sequence[Number], others: Sequence[Number], text: str) -> list[Number]:
    """The numbers that are not among the others, nor implied by the text that those are from."""
    values = {value for other in others for value in other.values}
    left = [number for number in numbers if number.certainty and values.isdisjoint(number.values)]
    if not left:
        return left
    implied = implied_values(text)
    left = [number for number in left if implied.isdisjoint(number.values)]
    if _is_imperial(numbers) == _is_imperial(others):
        return left
    others = others[:_MOST_CONVERTED]
    return [
        number
        for number in left
        if not any(_converts(number, other) or _converts(other, number) for other in others)
    ]


def _is_imperial(numbers: Sequence[Number]) -> bool:
    return any(number.metric for number in numbers)


def _converts(imperial: Number, metric: Number) -> bool:
    """Whether one number is the other in metric units, rounded to its last digit that is not 0."""
    values = [amount.normalize() for amount in metric.amounts]
    return any(
        isclose(exact, value, rel_tol=_TOLERANCE, abs_tol=0.6 * 10.0 ** int(value.as_tuple()[2]))
        for exact in imperial.metric
        for value in values
    )


def _is_traceable(number: Number, language: str) -> bool:
    """Whether we would find the number, in a language whose words we cannot parse."""
    stays_in_figures = number.values.isdisjoint(_OFTEN_SPELT)
    return number.certainty == Certainty.FIGURES and (
        stays_in_figures or bool(_spellings(number, language))
    )


def _not_spelt(numbers: Sequence[Number], text: str, language: str) -> list[Number]:
    """The numbers that the text does not spell out, in a language whose words we cannot parse."""
    letters = _SEPARATORS.sub("", text.casefold())
    return [
        number
        for number in numbers
        if not any(spelling in letters for spelling in _spellings(number, language))
    ]


@lru_cache(maxsize=4096)
def _spellings(number: Number, language: str) -> frozenset[str]:
    """The stems of a number's cardinals, ordinals and years, without spaces."""
    from unicode_rbnf import FormatPurpose
    from unicode_rbnf.engine import RbnfError

    forms: set[str] = set()
    if 0 <= (value := min(number.amounts, default=-1)) < _LARGEST_SPELT and value == int(value):
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
            with suppress(ValueError, RbnfError):  # the language has no such rules
                spelt = _rules(language).format_number(int(value), purpose)
                forms.update(spelt.text_by_ruleset.values())
    words = (_SEPARATORS.sub("", form.casefold()) for form in forms)
    return frozenset(word[:-1] if len(word) > 3 else word for word in words if word)


@cache
def _rules(language: str) -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine

    return RbnfEngine.for_language(language)
