"""Writing systems: those of a language, and their letters."""

import re
from functools import cache

import langcodes
import regex
from langcodes.data_dicts import LIKELY_SUBTAGS

from sampan.infer.writing.languages import ANY, is_unspaced, plain_code

LATIN = "Latn"
# Chinese characters and kana, for a character class.
UNSPACED_LETTERS = (
    "\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
HAN_OR_KANA = re.compile(f"[{UNSPACED_LETTERS}]")
_RUN = re.compile(f"[{UNSPACED_LETTERS}][{UNSPACED_LETTERS}]*")  # re skips faster than with +
KANA = re.compile("[\u3041-\u30fa]")
# With Thai, Lao, Tibetan, Burmese and Khmer: no space parts their words.
UNPARTED_LETTERS = f"{UNSPACED_LETTERS}\u0e00-\u109f\u1780-\u17ff"
# With Hangul too: no space parts these from a foreign word.
LETTERS_WITHOUT_SPACES = f"{UNPARTED_LETTERS}\uac00-\ud7a3"

_PARTS = {  # ISO 15924 codes that are not scripts of Unicode
    "Hans": ("Hani", "Bopo"),
    "Hant": ("Hani", "Bopo"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hani", "Hang"),
}


@cache
def scripts_of(code: str) -> frozenset[str]:
    """The scripts that a language is written in. A group of languages, such as sla, has none."""
    language = plain_code(code)
    if language == ANY or language not in LIKELY_SUBTAGS:
        return frozenset()
    from babel.localedata import locale_identifiers

    tags = [langcodes.Language.get(language).maximize()]
    if not is_unspaced(code):  # Serbian has two scripts, and a model's code may state a third
        variants = (name for name in locale_identifiers() if name.startswith(f"{language}_"))
        tags += map(langcodes.Language.get, (*variants, code))
    names = {tag.script for tag in tags if tag.script}
    return frozenset(part for name in names for part in _PARTS.get(name, [name]))


@cache
def letters_of(scripts: frozenset[str]) -> regex.Pattern[str]:
    """The pattern of a letter of these scripts."""
    return regex.compile(rf"(?V1)[\p{{L}}&&[{_properties(scripts)}]]")


@cache
def letters_outside(scripts: frozenset[str]) -> regex.Pattern[str]:
    """The pattern of a letter that belongs to another script than these."""
    return regex.compile(rf"[^\P{{L}}\p{{sc=Common}}{_properties(scripts)}]")


def has_letters(text: str) -> bool:
    """Whether the text holds a letter of any script."""
    return any(map(str.isalpha, text))


def has_chinese_or_japanese(text: str) -> bool:
    """Whether the text has a Chinese character or kana."""
    return bool(HAN_OR_KANA.search(text))


def is_wordlike(character: str) -> bool:
    """Whether it is a letter or a digit of a script that puts spaces between words."""
    return character.isalnum() and not HAN_OR_KANA.match(character)


def letters(text: str) -> int:
    """A length that compares across scripts: a Chinese character says about as much as three."""
    return len(text) if text.isascii() else len(text) + 2 * len("".join(_RUN.findall(text)))


def _properties(scripts: frozenset[str]) -> str:
    return "".join(rf"\p{{sc={script}}}" for script in sorted(scripts))
