"""Check a recipe's language codes against its corpus, before hours are spent on training.

An identifier takes a small language for its neighbour, so its word alone refuses nothing.
"""

import random
from collections.abc import Sequence

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS

from sampan.infer.errors import Message, SampanError
from sampan.infer.text.detection import common_language
from sampan.infer.text.identifier import known_code
from sampan.infer.text.language_check import LanguageCheck
from sampan.infer.writing.languages import ANY, ENGLISH, is_unspaced, plain_code
from sampan.infer.writing.scripts import LATIN, has_chinese_or_japanese, letters_outside, scripts_of
from sampan.train.corpus import Pair
from sampan.train.recipe import Recipe

_SAMPLE, _FEWEST = 200, 20  # sentences
_MOST = 0.6  # of the sample
_THIRD_SCRIPT = letters_outside(frozenset({LATIN, "Hani", "Hira", "Kana"}))


def check_languages(recipe: Recipe, pairs: Sequence[Pair], name: str) -> None:
    """Refuse pairs that are not in the recipe's languages, and name the code that they need."""
    sides = list(zip(*random.Random(0).sample(pairs, min(len(pairs), _SAMPLE)), strict=True))
    codes, found = [recipe.source.language, recipe.target.language], list(map(_identify, sides))
    swapped = found == list(map(plain_code, reversed(codes))) and found[0] != found[1]
    for role, code, sentences, language in zip(
        ("source", "target"), codes, sides, found, strict=True
    ):
        if not (swapped or _is_wrong(code, sentences, language)):
            continue
        swap = Message("the files, or give columns as in {columns:2,1}")
        problem = "are not"
        remedy = Message("Correct the code, swap {}", swap)
        if language not in (None, plain_code(code)):
            problem = f"seem to be in {language}"
            remedy = Message("Give {overrides:{}}", f"{role}.language={language}")
        if swapped:
            remedy = Message("Swap {}", swap)
        elif known_code(plain_code(code)):
            other_script = f"If they are {code} in another script, add that to the code"
            remedy = Message("{}. {}, as in kk-Latn", remedy, other_script)
        finding = f"The recipe's {role} is {code}, but most {name} {role}s {problem}"
        raise SampanError.format("{}, such as '{}'. {}.", finding, sentences[0][:40], remedy)


def _is_wrong(code: str, sentences: Sequence[str], language: str | None) -> bool:
    if code == ANY:
        return False
    # A model translates Chinese characters only if its code says so, and otherwise copies them.
    han = [text for text in sentences if has_chinese_or_japanese(text)]
    if is_unspaced(code):
        if len(han) < len(sentences) / 2:
            return True
    elif sum(not _THIRD_SCRIPT.search(text) for text in han) > _MOST * len(sentences):
        return True
    if language and _is_country_of(code, language):
        return True
    may_be_neighbour = language and scripts_of(language) == scripts_of(code)
    if may_be_neighbour and ENGLISH not in (language, plain_code(code)):
        return False
    # What `sampan translate` would refuse. A small language's script is less certain.
    return bool(known_code(plain_code(code)) and LanguageCheck(code).foreign_sample(sentences))


def _is_country_of(code: str, language: str) -> bool:
    """Whether the code is that of a country in place of its language's, as kr is for Korean."""
    spoken = language_of_country(code)
    return spoken is not None and _same(spoken, language) and not _same(code, language)


def language_of_country(code: str) -> str | None:
    """The main language of the country that has this code, if one has."""
    tag = LIKELY_SUBTAGS.get(f"und-{code.upper()}") if len(code) == 2 else None
    return plain_code(tag) if tag else None


def _same(code: str, language: str) -> bool:
    return langcodes.tag_distance(plain_code(code), language) <= 1  # 1 is no and nb


def _identify(sentences: Sequence[str]) -> str | None:
    """The language that most of the sentences seem to be in, if there is one."""
    language = common_language(sentences) if len(sentences) >= _FEWEST else None
    return language and plain_code(language)
