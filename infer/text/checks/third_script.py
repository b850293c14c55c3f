"""The check for sentences that are in the script of neither language."""

import re

from sampan.infer.text.protected import find_spans, mask
from sampan.infer.writing.scripts import LATIN, letters_of, letters_outside, scripts_of

_SENTENCE_END = re.compile(r"[.!?]\s|[。！？…\t\r\n]")
_LATIN_PHRASE = re.compile(r"[a-z],? [a-z]++,? [A-Za-z]")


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
