"""Punctuation: the marks of each kind, and those of Chinese and Japanese beside ASCII's."""

import re

from sampan.infer.writing.scripts import HAN_OR_KANA, UNSPACED_LETTERS

# Each string of marks may stand in a character class as it is.
WIDE_SENTENCE_ENDS = "。！？"
SENTENCE_ENDS = f".!?…؟।{WIDE_SENTENCE_ENDS}"
WIDE_CLAUSE_ENDS = "，、；："
CLAUSE_ENDS = f",;:،؛{WIDE_CLAUSE_ENDS}"
STOPS = SENTENCE_ENDS + CLAUSE_ENDS
OPENERS, CLOSERS = "„‘(「『（《〈【", "”’)」』）》〉】"  # quotation marks and brackets
BRACKETS = [("(", ")"), ("[", "]"), ("（", "）")]
TWO_WAY_QUOTES = "\"'“«»"  # they open in one language or place, and close in another
WIDE_MARKS = "\u3000-\u303f\uff01-\uff65"  # all that are as wide as a Chinese character

_TO_ASCII = str.maketrans(
    {"。": ". ", "．": ". ", "…": "...", "—": "-", "【": "[", "】": "]"}
    | dict(zip("，、！？：；（）‘’", ",,!?:;()''", strict=True))
    | dict.fromkeys("“”「」『』《》", '"')
)
_WIDE = f"{UNSPACED_LETTERS}{WIDE_SENTENCE_ENDS}{WIDE_CLAUSE_ENDS}（）“”「」『』《》"
_ASCII_MARK = re.compile(
    rf"(?<=[{_WIDE}]) ?([,?!:;]+|\.(?![.A-Za-z0-9])) ?|([,?!;]) ?(?=[{UNSPACED_LETTERS}])"
)
_FULL_STOP = re.compile(r"(?<!\.\w)[.。]+\Z")  # but not that of U.S.
_INNER_SPACE = re.compile(rf"(?<=[{_WIDE}]) +(?=[{_WIDE}])")


def to_ascii(text: str) -> str:
    """The text with ASCII marks in place of full-width ones."""
    return text.translate(_TO_ASCII)


def to_native(text: str, language: str, keep_spaces: bool) -> str:
    """The text with the punctuation and spacing of Chinese or Japanese.

    Models whose tokenizers fold full-width forms write ASCII marks, and spaces between words.
    """
    wide = str.maketrans(",.?!:;", "、。？！：；" if language == "ja" else "，。？！：；")
    text = _ASCII_MARK.sub(lambda match: (match[1] or match[2]).translate(wide), text)
    return text if keep_spaces else _INNER_SPACE.sub("", text)


def with_ending_of(phrase: str, translation: str) -> str:
    """The translation of a part of a sentence, ended as that is. Models end even half of one."""
    unended = _FULL_STOP.sub("", translation) or translation
    if phrase.endswith((":", "：")) and not translation.endswith((":", "：")):
        return unended + ("：" if HAN_OR_KANA.match(unended[-1:]) else ":")
    return translation if phrase[-1:] in STOPS + CLOSERS + TWO_WAY_QUOTES else unended
