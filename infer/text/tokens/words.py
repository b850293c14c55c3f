"""A tokenizer that looks whole words up in a list."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Annotated, Literal

import regex
from msgspec import Meta, Struct

from sampan.infer.writing.punctuation import WIDE_MARKS
from sampan.infer.writing.scripts import UNSPACED_LETTERS

Splitting = Literal["words", "jieba", "characters", "spaces"]
Character = Annotated[str, Meta(min_length=1, max_length=1)]

# A word keeps the marks in "don't", "e-mail", "a.m", "-1,000" and "9:30".
WORD_OR_MARK = r"(?:(?<!\S)-(?=\d))?\w+(?:(?:['’./&@-]|(?<=\d)[,:](?=\d))\w+)*|\S"
_UNSPACED = re.compile(f"[{UNSPACED_LETTERS}{WIDE_MARKS}]")
_LONG_RUN = re.compile("[\u4e00-\u9fff]{1000}")  # jieba's time is quadratic in a run's length
_OPENING = re.compile(r"[(\[{“‘¿¡$£#/—]")
_CLOSING = re.compile(r"[.,!?;:%…)\]}”’/—।]+|n't|'(s|m|d|ll|re|ve)")


class WordList(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The stored form of a `WordTokenizer`."""

    splitting: Splitting
    words: list[str]  # by id
    unknown_id: int
    special_ids: list[int]  # never read from text, and never written
    replacements: dict[Character, str] = {}  # made before splitting


class WordTokenizer:
    """A tokenizer with an id for each word of a list."""

    def __init__(self, definition: WordList) -> None:
        self.pieces = definition.words
        self._split = splitter(definition.splitting, definition.replacements)
        self._join = "".join if definition.splitting == "characters" else join_words
        self._unknown = definition.unknown_id
        self.unknown_id: int | None = definition.unknown_id
        hidden = {definition.unknown_id, *definition.special_ids}
        self._words = {i: word for i, word in enumerate(definition.words) if i not in hidden}
        self._ids = {word: i for i, word in self._words.items()}

    def __len__(self) -> int:
        return len(self.pieces)

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(word, self._unknown) for word in self._split(text)]

    def decode(self, ids: Sequence[int]) -> str:
        return self._join([self._words[i] for i in ids if i in self._words])


def splitter(splitting: Splitting, replacements: dict[str, str]) -> Callable[[str], list[str]]:
    """A function that cuts a text into words."""
    table = str.maketrans(replacements)
    if splitting == "spaces":
        return lambda text: text.translate(table).split()
    if splitting == "characters":
        return lambda text: list(" ".join(text.translate(table).split()))
    if splitting == "jieba":
        cut = _jieba()
        return lambda text: [word for word in cut(text.translate(table)) if word.strip()]

    pattern = regex.compile(WORD_OR_MARK)  # unlike re, it keeps combining marks in their word
    return lambda text: pattern.findall(text.translate(table))


@cache
def _jieba() -> Callable[[str], Iterable[str]]:
    """jieba's default cut, apart from any words that the program has added to jieba's own."""
    with warnings.catch_warnings(action="ignore"):  # of its escapes, and of pkg_resources
        import jieba

    # Left to itself, it would log, and unmarshal a file that anyone can put in the temp folder.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return lambda text: tokenizer.cut(_LONG_RUN.sub(r"\g<0> ", text))


def join_words(words: Sequence[str]) -> str:
    """Put spaces between words, but not inside punctuation nor beside Chinese or Japanese."""
    text, glued = "", True
    open_quotes: set[str] = set()
    for word in filter(None, words):
        if word in ('"', "'"):
            is_possessive = word == "'" and word not in open_quotes and text.endswith("s")
            if not is_possessive:
                open_quotes ^= {word}
            opens = word in open_quotes
            closes = not opens
        else:
            opens, closes = bool(_OPENING.fullmatch(word)), bool(_CLOSING.fullmatch(word))
        text += word if glued or closes or _UNSPACED.match(word) else f" {word}"
        glued = opens or bool(_UNSPACED.match(word[-1]))
    return text
