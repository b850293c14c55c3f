"""Writing systems: those of a language, and sentences that are in none of a direction's."""

import re
from functools import cache

import langcodes
import regex
from langcodes.data_dicts import LIKELY_SUBTAGS

from sampan.infer.text.languages import ANY, is_unspaced, plain_code
from sampan.infer.text.protected import find_spans, mask

LATIN = "Latn"

_PARTS = {  # ISO 15924 codes that are not scripts of Unicode
    "Hans": ("Hani", "Bopo"),
    "Hant": ("Hani", "Bopo"),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hani", "Hang"),
}
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？…\t\r\n]")
_LATIN_PHRASE = re.compile(r"[a-z],? [a-z]++,? [A-Za-z]")


@cache
def scripts_of(code: str) -> frozenset[str]:
    """The scripts that a language is written in. A group of languages, such as sla, has none."""
    language = plain_code(code)
    if language == ANY or language not in LIKELY_SUBTAGS:
        return frozenset()
    from babel.localedata import locale_identifiers

    tags = [langcodes.Language.get(language).maximize()]
    if not is_unspaced(code):  # Serbian has two scripts, and a model's code may state a third
        own = (name for name in locale_identifiers() if name.startswith(f"{language}_"))
        tags += map(langcodes.Language.get, (*own, code))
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


def has_third_script(line: str, source_code: str, target_code: str) -> bool:
    """Whether a line has a sentence in the script of neither language, outside protected text."""
    source, target = scripts_of(source_code), scripts_of(target_code)
    if not source or (line.isascii() and LATIN in source):
        return False
    if not letters_outside(known := source | (target or {LATIN})).search(line):
        return False
    for sentence in _SENTENCE_END.split(mask(line, find_spans(line))):
        own = len(letters_of(source).findall(sentence))
        # Half, since Japanese in a Chinese file is half Chinese characters.
        if len(letters_outside(known | {LATIN}).findall(sentence)) > max(own / 2, 1):
            return True
        # Names and codes are in Latin letters in any language, so only a phrase counts.
        if LATIN not in known and not own and _LATIN_PHRASE.search(sentence):
            return True
    return False


def _properties(scripts: frozenset[str]) -> str:
    return "".join(rf"\p{{sc={script}}}" for script in sorted(scripts))
