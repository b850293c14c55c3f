"""Whether a source's numbers are in its translation, in figures or in words."""

import re
import unicodedata
from collections.abc import Container
from contextlib import suppress
from functools import cache, lru_cache, partial

from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from sampan.infer.text.languages import is_unspaced

_NUMBER = re.compile(r"(\d+(?:[.,:]\d+|[ \u00a0\u202f]\d{3}(?!\d))*)(\s?月)?")
_DIGITS = re.compile(r"\d+")
_MYRIADS = re.compile("[万萬亿億千]")  # 300万 is 3 million
_AFTERNOON = re.compile(r"(?i)\d ?p\.?m\b")
_NOT_LETTERS = re.compile(r"[\W_]+|\band\b")
_LONGEST_SPELT = 9  # digits
_MOST_WORDS = 8  # of a spelling
_rules = cache(RbnfEngine.for_language)


def lost_a_number(source: str, translation: str, language: str) -> bool:
    """Whether a number of the source is missing from the translation."""
    if not _DIGITS.search(source):
        return False
    source, translation = (unicodedata.normalize("NFKC", text) for text in (source, translation))
    rescaled = bool(_MYRIADS.search(source + translation))
    written = {_figures(part, rescaled) for part in _DIGITS.findall(translation)}
    written |= {_figures(number, rescaled) for number, _ in _NUMBER.findall(translation)}
    if _AFTERNOON.search(source):  # 3 p.m. may become 15:00
        written |= {str(hour) for hour in range(1, 12) if str(hour + 12) in written}
    words = cache(partial(_searchable, translation, language))

    def is_kept(number: str) -> bool:
        digits = "".join(_DIGITS.findall(number))
        if _figures(digits, rescaled) in written:
            return True
        spelt = _spellings(int(digits), language) if len(digits) <= _LONGEST_SPELT else ()
        return any(spelling in words() for spelling in spelt)

    for number, month in set(_NUMBER.findall(source)):
        parts = [part for part in _DIGITS.findall(number) if part.strip("0")]  # 9:00 may be 9
        if not (month or is_kept(number) or all(map(is_kept, parts))):
            return True
    return False


def _searchable(translation: str, language: str) -> Container[str]:
    """Where to look for a spelling: in whole words only, or "ten" would be found in "often"."""
    words = [word for word in _NOT_LETTERS.split(translation.casefold()) if word]
    if is_unspaced(language):
        return "".join(words)
    sizes = range(1, _MOST_WORDS + 1)
    return {"".join(words[at : at + size]) for at in range(len(words)) for size in sizes}


def _figures(number: str, rescaled: bool) -> str:
    digits = "".join(str(unicodedata.digit(c)) for c in number if c.isdecimal()).lstrip("0")
    return digits.rstrip("0") if rescaled else digits


@lru_cache(maxsize=4096)
def _spellings(number: int, language: str) -> frozenset[str]:
    """Cardinals, ordinals and years, as letters alone."""
    forms: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
        with suppress(ValueError, RbnfError):  # the language has no such rules
            spelt = _rules(language).format_number(number, purpose)
            forms.update(spelt.text_by_ruleset.values())
    # "A hundred" and "one hundred" are both right.
    return frozenset(_NOT_LETTERS.sub("", form.casefold().removeprefix("one ")) for form in forms)
