"""A model's languages, and the choice of one by the user's code."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import langcodes
from msgspec import Struct

from sampan.infer.errors import SampanError

ANY = "mul"  # a side whose languages the model neither lists nor needs to be told

_UNSPACED_SCRIPTS = ("Hans", "Hant", "Hani", "Jpan", "Hira", "Kana")
_MISSPELT = {"jap": "ja", "ns": "nso"}  # by OPUS-MT and M2M100
_MOST_CODES_SHOWN = 8


class Language(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    code: str  # the model's own
    source_ids: tuple[int, ...] = ()  # go before the source text
    closing_ids: tuple[int, ...] = ()  # go after the source's end token
    forced_ids: tuple[int, ...] = ()  # begin the translation
    only_from: str | None = None  # the one source language that this target entry serves


class _Meaning(NamedTuple):
    language: str | None  # zh for zh, zho and cmn alike
    script: str | None  # the stated one, else the usual one
    states_script: bool


def choose_source(languages: Sequence[Language], code: str | None) -> Language:
    return _choose(languages, code, "--from")


def choose_target(languages: Sequence[Language], code: str | None) -> Language:
    return _choose(languages, code, "--to")


def plain_code(code: str) -> str:
    """The shortest code of the language alone, such as zh for cmn_Hant."""
    return _meaning(code).language or ANY


def is_unspaced(code: str) -> bool:
    """Whether the language puts no spaces between words or sentences."""
    return _meaning(code).script in _UNSPACED_SCRIPTS


def _choose(languages: Sequence[Language], code: str | None, option: str) -> Language:
    if len(languages) == 1 and languages[0].code == ANY:
        return languages[0]
    by_code = {language.code: language for language in languages}
    if code is None:
        if len(by_code) == 1:
            return languages[0]
        raise SampanError(
            f"This model has several languages: give {option}. {_hint(list(by_code))}"
        )
    if code in by_code:
        return by_code[code]

    wanted = _meaning(code)
    kin = {own: m for own in by_code if (m := _meaning(own)).language == wanted.language}
    matches = [own for own, meaning in kin.items() if meaning.script == wanted.script]
    if not matches and len(kin) == 1:
        # A model of "zh" reads either script, but cannot promise to write a given one.
        reads_any = option == "--from" and not next(iter(kin.values())).states_script
        matches = list(kin) if reads_any or not wanted.states_script else []
    if matches and wanted.language:
        return by_code[max(matches, key=lambda own: kin[own].states_script)]
    nearest = list(kin) or _spelt_alike(code, list(by_code))
    raise SampanError(f"This model has no {option} {code}. {_hint(list(by_code), nearest)}")


def _meaning(code: str) -> _Meaning:
    try:
        tag = langcodes.Language.get(_MISSPELT.get(code, code)).prefer_macrolanguage()
    except ValueError:
        return _Meaning(None, None, False)
    return _Meaning(tag.language, tag.maximize().script, bool(tag.script or tag.territory))


def _spelt_alike(code: str, codes: Sequence[str]) -> list[str]:
    spellings = {own.lower(): own for own in codes}
    spellings |= {_meaning(own).language or own: own for own in reversed(codes)}
    close = difflib.get_close_matches(code.lower(), spellings, _MOST_CODES_SHOWN, cutoff=0.4)
    return list(dict.fromkeys(spellings[spelling] for spelling in close))


def _hint(codes: Sequence[str], nearest: Sequence[str] = ()) -> str:
    if len(codes) <= _MOST_CODES_SHOWN:
        return f"It takes {', '.join(codes)}."
    listing = f"sampan info MODEL lists all {len(codes)}."
    return (
        f"The nearest: {', '.join(nearest[:_MOST_CODES_SHOWN])}. {listing}" if nearest else listing
    )
