"""A model's languages, and the choice of one by the user's code or its name."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import langcodes
from msgspec import Struct

from sampan.infer.errors import Message, SampanError

ANY = "mul"  # a side whose languages the model neither lists nor needs to be told
ENGLISH = "en"

_UNSPACED_SCRIPTS = ("Hans", "Hant", "Hani", "Jpan", "Hira", "Kana")
_RIGHT_TO_LEFT_SCRIPTS = ("Adlm", "Arab", "Aran", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa")
# The standard tags for codes that OPUS-MT, M2M100 and mBART spell in a way of their own.
_STANDARD_TAGS = {"jap": "ja", "pob": "pt-BR", "ns": "nso", "ar_AR": "ar"}
_WITH_TWO_STANDARDS = ("pt", "zh")  # neither of which goes without saying
_SCRIPT_SETS: dict[str | None, str] = {"Hang": "Kore"}  # Korean's usual is Hangul with Han
_MOST_CODES_SHOWN = 8
_CLOSE_DISTANCE = 10  # langcodes' bound for varieties that are understood alike
_CODE = re.compile(r"[A-Za-z]{0,3}([-_].*)?")  # anything else may be a name


class Language(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One language of a model, with the tokens that select it."""

    code: str  # the model's own
    source_ids: tuple[int, ...] = ()  # go before the source text
    closing_ids: tuple[int, ...] = ()  # go after the source's end token
    forced_ids: tuple[int, ...] = ()  # begin the translation
    only_from: str | None = None  # the one source language that this target entry serves


class Directions(NamedTuple):
    """The languages that a model reads, and those that it writes."""

    sources: Sequence[Language]
    targets: Sequence[Language]

    def find(self, source: str, target: str) -> tuple[Language, Language] | None:
        """The direction that two codes mean, if the model has it."""
        read = _find(self.sources, source, "source")
        written = read and _find(self.targets_of([read]), target, "target")
        return (read, written) if read and written else None

    def reached_from(self, source: str) -> list[Language]:
        """The targets of the source that a code means. There are none if the model lacks it."""
        read = _find(self.sources, source, "source")
        return self.targets_of([read]) if read else []

    def targets_of(self, sources: Sequence[Language]) -> list[Language]:
        """The targets that any of these sources has."""
        codes = {None, *(language.code for language in sources)}
        return [language for language in self.targets if language.only_from in codes]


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


def language_error(
    codes: Sequence[str], code: str | None, side: str, of_several: bool = False
) -> SampanError:
    """The error for a code that is missing, or is none of these of one model or of several."""
    subject, verb = (
        ("These models have", "They take") if of_several else ("This model has", "It takes")
    )
    if len(codes) <= _MOST_CODES_SHOWN:
        hint = f"{verb} {', '.join(codes)}."
    else:
        hint = Message("{list_of_languages} lists all {}.", len(codes))
        if code is not None and (nearest := _nearest(code, codes)):
            hint = Message("The nearest: {}. {}", ", ".join(nearest[:_MOST_CODES_SHOWN]), hint)
    if code is None:
        setting = Message("{source}") if side == "source" else Message("{target}")
        return SampanError.format(
            "{} several {} languages: give {}. {}", subject, side, setting, hint
        )
    return SampanError.format("{} no {} language {}. {}", subject, side, code, hint)


def merged_codes(models: Iterable[Iterable[Language]]) -> list[str]:
    """The codes of several models' languages, each as the first model that has it spells it."""
    codes: dict[str, object] = {}
    for languages in models:
        known = set(codes.values())
        for language in languages:
            meaning = _meaning(language.code)
            identity = meaning._replace(states_script=False) if meaning.language else language.code
            if identity not in known:
                codes[language.code] = identity
    return list(codes)


def language_code(given: str) -> str:
    """The code of a language's English name, such as zh-Hant for "Chinese (Traditional)".

    Anything else comes back as it is.
    """
    return given if _CODE.fullmatch(given) else _codes_by_name().get(_words(given), given)


def language_name(code: str) -> str:
    """The language's name in English, or else its code."""
    names = _names()
    return names.get(language_tag(code).replace("-", "_")) or names.get(
        _meaning(code).language, code
    )


def plain_code(code: str) -> str:
    """The shortest code of the language alone, such as zh for cmn_Hant."""
    return _meaning(code).language or ANY


def language_tag(code: str) -> str:
    """The language's tag as documents declare it, without a script or country that is its usual.

    So de_DE is de and kor_Hang is ko, but de-CH, sr-Latn, zh-Hans and pt-BR stay as they are.
    """
    meaning = _meaning(code)
    if not meaning.language:
        return code
    script = meaning.script if meaning.script in re.split("[-_]", code) else None
    territory = meaning.territory
    if meaning.language not in _WITH_TWO_STANDARDS:
        usual = langcodes.Language.make(meaning.language).maximize()
        script = None if _SCRIPT_SETS.get(script, script) == usual.script else script
        territory = None if territory == usual.territory else territory
    return "-".join(filter(None, [meaning.language, script, territory]))


def is_unspaced(code: str) -> bool:
    """Whether the language puts no spaces between words or sentences."""
    return _meaning(code).script in _UNSPACED_SCRIPTS


def is_right_to_left(code: str) -> bool:
    """Whether the language is written from right to left."""
    return _meaning(code).script in _RIGHT_TO_LEFT_SCRIPTS


def _choose(languages: Sequence[Language], code: str | None, side: str) -> Language:
    if chosen := _find(languages, code, side):
        return chosen
    raise language_error(merged_codes([languages]), code, side)


def _find(languages: Sequence[Language], code: str | None, side: str) -> Language | None:
    by_code = {language.code: language for language in languages}
    codes = list(by_code)
    if codes == [ANY] or (code is None and len(codes) == 1):
        return languages[0]
    if code is None:
        return None
    if code in by_code:
        return by_code[code]
    chosen = _best_form(_forms(code, codes), _meaning(code), is_source=side == "source")
    return by_code[chosen] if chosen else None


def _forms(code: str, codes: Sequence[str]) -> dict[str, _Meaning]:
    """Those of a model's codes that are of this code's language, in any script or country."""
    language = _meaning(code).language
    meanings = {known: _meaning(known) for known in codes} if language else {}
    return {known: meaning for known, meaning in meanings.items() if meaning.language == language}


def _best_form(forms: dict[str, _Meaning], wanted: _Meaning, is_source: bool) -> str | None:
    """Choose among a model's codes for one language, never against a stated script."""
    if len(forms) == 1:
        ((known, form),) = forms.items()
        # A model of "zh" reads either script, but cannot promise to write a given one.
        reads_any = is_source and not form.states_script
        fits = form.script == wanted.script or reads_any or not wanted.states_script
        return known if fits else None
    precision = {
        known: (bool(form.territory), form.states_script)
        for known, form in forms.items()
        if form.script == wanted.script and form.territory in (wanted.territory, None)
    }
    return max(precision, key=precision.__getitem__, default=None)


@lru_cache(maxsize=1024)  # a call that names its direction asks for each of the model's codes
def _meaning(code: str) -> _Meaning:
    spelt = _STANDARD_TAGS.get(code) or language_code(code)
    spelt = spelt.removesuffix("_XX")  # mBART's mark for no one country
    try:
        tag = langcodes.Language.get(spelt).prefer_macrolanguage()
    except ValueError:
        return _Meaning(None, None, False, None)
    states_script = bool(tag.script or tag.territory)
    return _Meaning(tag.language, tag.maximize().script, states_script, tag.territory)


def _nearest(code: str, codes: Sequence[str]) -> list[str]:
    """Related languages first, such as nob_Latn for no, and then codes that are spelt alike."""
    if forms := _forms(code, codes):
        return list(forms)
    plain = {known: plain_code(known) for known in codes}
    distance = partial(langcodes.tag_distance, plain_code(code))
    related = [known for known in codes if distance(plain[known]) < _CLOSE_DISTANCE]
    begun = [known for known in codes if code and known.lower().startswith(code.lower())]
    spellings = {known.lower(): known for known in codes}
    spellings |= {plain[known]: known for known in reversed(codes)}
    alike = difflib.get_close_matches(code.lower(), spellings, _MOST_CODES_SHOWN, cutoff=0.4)
    return list(dict.fromkeys([*related, *begun, *(spellings[spelling] for spelling in alike)]))


@cache
def _names() -> dict[str | None, str]:
    from babel import Locale  # slow to import

    return dict(Locale("en").languages)


@cache
def _codes_by_name() -> dict[frozenset[str], str]:
    return {_words(name): str(code).replace("_", "-") for code, name in _names().items()}


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", name.casefold()))
