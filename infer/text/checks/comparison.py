"""The comparison of a sentence with its translation, which raises most flags."""

import re
from functools import cache
from itertools import pairwise, starmap
from operator import eq

from sampan.infer.results import Flag
from sampan.infer.text.checks.numbers import numbers_differ
from sampan.infer.writing.languages import is_unspaced, plain_code
from sampan.infer.writing.scripts import HAN_OR_KANA, letters, scripts_of

_LATIN_WORD = re.compile(r"[A-Za-z]{2,}")
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_FOUR_WORDS = re.compile(r"\b(?=([^\W\d_]++(?: [^\W\d_]++){3}))")
_QUOTATION = re.compile('["“„«][^"“„«”»]*+["”“»]')
_SHORTEST_SHARE = 0.3  # of the source's letters. At most 0.2% of human translations have less
_FEWEST_LETTERS = 24  # a shorter source may rightly become one word
_LONGEST_SHARED = 4  # characters of a word that Chinese and Japanese may write alike
_LONGEST_NAME = 3  # words
_FEWEST_LOWER_CASE = 3  # of four copied words; a title has more capitals
_START = 8  # characters, which tell most texts apart
_is_unspaced = cache(is_unspaced)


def check(source: str, translation: str, source_code: str, target_code: str) -> set[Flag]:
    """The flags that a comparison of a sentence with its translation raises."""
    flags = set()
    if numbers_differ(source, translation, source_code, target_code):
        flags.add(Flag.NUMBER)
    if _is_unspaced(source_code) and (names := _LATIN_WORD.findall(source)):
        written = " ".join(_LATIN_WORD.findall(translation.replace(".", ""))).lower()
        if any(name.lower() not in written for name in set(names[:100])):
            flags.add(Flag.NAME)
    size = letters(source)
    if size >= _FEWEST_LETTERS and letters(translation) < size * _SHORTEST_SHARE:
        flags.add(Flag.SHORT)
    if _same_letters(source, translation) and _needs_translating(source, source_code, target_code):
        flags.add(Flag.UNCHANGED)
    if _share_no_phrases(source_code, target_code) and _copies_phrase(source, translation):
        flags.add(Flag.UNCHANGED)
    return flags


def _same_letters(source: str, translation: str) -> bool:
    """Whether they differ only in case, spaces, digits and marks. Their starts are tried first."""
    starts = zip(_bare(source[:_START]), _bare(translation[:_START]), strict=False)
    return all(starmap(eq, starts)) and _bare(source) == _bare(translation)


def _bare(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()


@cache
def _share_no_phrases(source_code: str, target_code: str) -> bool:
    """Whether a direction is from or to English, with a spaced source. Close pairs share many."""
    languages = {plain_code(source_code), plain_code(target_code)}
    return "en" in languages and len(languages) == 2 and not is_unspaced(source_code)


def _copies_phrase(source: str, translation: str) -> bool:
    """Whether both have four words in a row that are no name, title or quotation."""
    shared_pairs = set(pairwise(source.split())).intersection(pairwise(translation.split()))
    if not any(first.islower() or second.islower() for first, second in shared_pairs):
        return False  # most sentences, at a fraction of the cost
    first, second = (
        set(_FOUR_WORDS.findall(_QUOTATION.sub(".", text))) for text in (source, translation)
    )
    return any(sum(map(str.islower, run.split())) >= _FEWEST_LOWER_CASE for run in first & second)


def _needs_translating(text: str, source_code: str, target_code: str) -> bool:
    """Whether a text is more than a name or a word that the two languages may share."""
    if plain_code(source_code) == plain_code(target_code):
        return False
    if characters := HAN_OR_KANA.findall(text):
        return len(characters) > _LONGEST_SHARED or not _is_unspaced(target_code)
    words = [word for word in _NOT_LETTERS.split(text) if len(word) > 1]
    source, target = scripts_of(source_code), scripts_of(target_code)
    if source and target and source.isdisjoint(target):
        return len(words) > 1 or any(word[1:].islower() for word in words)  # not "OK" or "PDF"
    is_name = len(words) <= _LONGEST_NAME and all(map(str.istitle, words))
    return len(words) > 1 and not is_name
