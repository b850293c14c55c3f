"""The check for sentences that are in the script of neither language."""

import re

from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import LATIN, letters_of, letters_outside, scripts_of

_SENTENCE_END = re.compile(rf"[.!?]\s|[{WIDE_SENTENCE_ENDS}…\t\r\n]")
_LATIN_PHRASE = re.compile(r"[a-z],? [a-z]++,? [A-Za-z]")
_MOST_FOREIGN = 0.5  # letters for each of the source's: Japanese is half Chinese characters


def has_third_script(prose: str, source_code: str, target_code: str) -> bool:
    """Whether a text has a sentence in the script of neither language."""
    source, target = scripts_of(source_code), scripts_of(target_code)
    if not source or (prose.isascii() and LATIN in source):
        return False
    known = source | (target or {LATIN})
    if not letters_outside(known).search(prose):
        return False
    for sentence in _SENTENCE_END.split(prose):
        native = len(letters_of(source).findall(sentence))
        foreign = len(letters_outside(known | {LATIN}).findall(sentence))
        if foreign > 1 and foreign > _MOST_FOREIGN * native:
            return True
        # Names and codes are in Latin letters in any language, so only a phrase counts.
        if LATIN not in known and not native and _LATIN_PHRASE.search(sentence):
            return True
    return False
