"""The target language as Office declares it, for spelling, fonts and the direction of text."""

from functools import cache
from typing import NamedTuple

import langcodes

from sampan.infer.writing.languages import ANY, is_right_to_left, language_tag, plain_code

_EAST_ASIAN = ("zh", "yue", "ja", "ko")
# With those that run from right to left, Office calls these complex, and gives them their own font.
_COMPLEX_SCRIPTS = "Beng Deva Gujr Guru Khmr Knda Laoo Mlym Mymr Orya Sinh Taml Telu Thai Tibt"
_WITH_TWO_SCRIPTS = ("az", "bs", "sr", "uz")


class Proofing(NamedTuple):
    """A language's tag, which is empty if it is not known, and its kind of script."""

    tag: str = ""
    is_east_asian: bool = False
    is_complex: bool = False
    is_right_to_left: bool = False


@cache
def proofing_of(code: str) -> Proofing:
    """Office's form of a language. Its tags name a country, as de-DE and zh-TW do."""
    if not code or (language := plain_code(code)) == ANY:
        return Proofing()
    likely = langcodes.Language.get(language_tag(code)).maximize()
    script = likely.script if language in _WITH_TWO_SCRIPTS else None
    return Proofing(
        tag="-".join(filter(None, [language, script, likely.territory])),
        is_east_asian=language in _EAST_ASIAN,
        is_complex=is_right_to_left(code) or likely.script in _COMPLEX_SCRIPTS.split(),
        is_right_to_left=is_right_to_left(code),
    )
