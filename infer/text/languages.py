"""A model's languages, and the choice of one by the user's code."""

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import langcodes
from msgspec import Struct

from sampan.infer.errors import MissingLanguageError, SampanError

ANY = "mul"  # a side whose languages the model neither lists nor needs to be told
UNSPACED_LETTERS = (
    "\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
HAN_OR_KANA = re.compile(f"[{UNSPACED_LETTERS}]")

_UNSPACED_SCRIPTS = ("Hans", "Hant", "Hani", "Jpan", "Hira", "Kana")
# The standard tags for codes that OPUS-MT, M2M100 and mBART spell in a way of their own.
_STANDARD_TAGS = {"jap": "ja", "pob": "pt-BR", "ns": "nso", "ar_AR": "ar"}
_MOST_CODES_SHOWN = 8


class Language(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One language of a model, with the tokens that select it."""

    code: str  # the model's own
    source_ids: tuple[int, ...] = ()  # go before the source text
    closing_ids: tuple[int, ...] = ()  # go after the source's end token
    forced_ids: tuple[int, ...] = ()  # begin the translation
    only_from: str | None = None  # the one source language that this target entry serves


class _Meaning(NamedTuple):
    language: str | None  # zh for zh, zho and cmn alike
    script: str | None  # the stated one, else the usual one
    states_script: bool
    territory: str | None


def choose_source(languages: Sequence[Language], code: str | None) -> Language:
    """The source language that a code means."""
    return _choose(languages, code, "source")


def choose_target(languages: Sequence[Language], code: str | None) -> Language:
    """The target language that a code means."""
    return _choose(languages, code, "target")


def plain_code(code: str) -> str:
    """The shortest code of the language alone, such as zh for cmn_Hant."""
    return _meaning(code).language or ANY


def language_tag(code: str) -> str:
    """The language's tag as documents declare it, such as de for deu_Latn, or zh-Hant."""
    meaning, parts = _meaning(code), re.split("[-_]", code)
    is_usual = meaning.script == _meaning(plain_code(code)).script and meaning.language != "zh"
    script = meaning.script if meaning.script in parts and not is_usual else None
    return "-".join(filter(None, [meaning.language or code, script, meaning.territory]))


def is_unspaced(code: str) -> bool:
    """Whether the language puts no spaces between words or sentences."""
    return _meaning(code).script in _UNSPACED_SCRIPTS


def has_chinese_or_japanese(text: str) -> bool:
    """Whether the text has a Chinese character or kana."""
    return bool(HAN_OR_KANA.search(text))


def _choose(languages: Sequence[Language], code: str | None, side: str) -> Language:
    by_code = {language.code: language for language in languages}
    codes = list(by_code)
    if codes == [ANY] or (code is None and len(codes) == 1):
        return languages[0]
    if code is None:
        raise MissingLanguageError(side, _hint(codes))
    if code in by_code:
        return by_code[code]

    wanted = _meaning(code)
    meanings = {own: _meaning(own) for own in codes if wanted.language}
    forms = {own: form for own, form in meanings.items() if form.language == wanted.language}
    if chosen := _best_form(forms, wanted, is_source=side == "source"):
        return by_code[chosen]
    nearest = list(forms) or _nearest(code, codes)
    raise SampanError(f"This model has no {side} language {code}. {_hint(codes, nearest)}")


def _best_form(forms: dict[str, _Meaning], wanted: _Meaning, is_source: bool) -> str | None:
    """Choose among a model's codes for one language, never against a stated script."""
    if len(forms) == 1:
        ((own, form),) = forms.items()
        # A model of "zh" reads either script, but cannot promise to write a given one.
        reads_any = is_source and not form.states_script
        fits = form.script == wanted.script or reads_any or not wanted.states_script
        return own if fits else None
    precision = {
        own: (bool(form.territory), form.states_script)
        for own, form in forms.items()
        if form.script == wanted.script and form.territory in (wanted.territory, None)
    }
    return max(precision, key=precision.__getitem__, default=None)


@lru_cache(maxsize=1024)  # a call that names its direction asks for each of the model's codes
def _meaning(code: str) -> _Meaning:
    spelt = _STANDARD_TAGS.get(code, code).removesuffix("_XX")  # mBART's mark for no one country
    try:
        tag = langcodes.Language.get(spelt).prefer_macrolanguage()
    except ValueError:
        return _Meaning(None, None, False, None)
    states_script = bool(tag.script or tag.territory)
    return _Meaning(tag.language, tag.maximize().script, states_script, tag.territory)


def _nearest(code: str, codes: Sequence[str]) -> list[str]:
    """Related languages first, such as nob_Latn for no, and then codes that are spelt alike."""
    plain = {own: plain_code(own) for own in codes}
    related = [own for own in codes if langcodes.tag_distance(plain_code(code), plain[own]) < 10]
    begun = [own for own in codes if code and own.lower().startswith(code.lower())]
    spellings = {own.lower(): own for own in codes} | {plain[own]: own for own in reversed(codes)}
    alike = difflib.get_close_matches(code.lower(), spellings, _MOST_CODES_SHOWN, cutoff=0.4)
    return list(dict.fromkeys([*related, *begun, *(spellings[spelling] for spelling in alike)]))


def _hint(codes: Sequence[str], nearest: Sequence[str] = ()) -> str:
    if len(codes) <= _MOST_CODES_SHOWN:
        return f"It takes {', '.join(codes)}."
    listing = f"sampan info MODEL lists all {len(codes)}."
    return (
        f"The nearest: {', '.join(nearest[:_MOST_CODES_SHOWN])}. {listing}" if nearest else listing
    )
