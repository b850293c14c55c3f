"""The language check: a text that is clearly not in the source language is copied, and flagged.

Nearly every text passes at a glance, by its script or its first words. Only the others are read
whole, without their code and links.
"""

import re
from collections.abc import Sequence

import regex

from sampan.infer.glossary import Glossary
from sampan.infer.options import SearchOptions
from sampan.infer.results import Candidate, Detection, Flag, Pair, Translation
from sampan.infer.text import identifier
from sampan.infer.text.detection import (
    is_japanese,
    likeliest,
    may_be_japanese,
    opening_prose,
    prose_of,
    sample_of,
    some_of,
    with_script,
)
from sampan.infer.text.marked import Marked, Text
from sampan.infer.text.pipeline import Pipeline
from sampan.infer.text.rounds import Rounds
from sampan.infer.text.tokens.codec import Codec
from sampan.infer.writing.languages import ENGLISH, plain_code
from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import (
    HAN_OR_KANA,
    LATIN,
    has_letters,
    letters,
    letters_of,
    letters_outside,
    scripts_of,
)

# These were tuned on NTREX, Tatoeba, subtitles, and programs' messages in 49 languages.
_GLANCE = 40  # characters, by which 97% of news lines are seen to be in their language
_RULED_OUT = 0.01  # the source's probability, for a foreign text
_DOUBTED = 0.05  # the same, for the texts of a foreign file
_PRESENT = 0.3  # the same, for a part of a text that is mixed
_CLEAR = 0.5  # the probability of the other language
_FEWEST_WORDS = 3  # in a text that is told from one in the same script
_OTHER_LETTERS = 3  # of other scripts, for each in the source's words
_LONGEST_NAME = 15  # letters of another script, or five Chinese characters
_FEWEST_TEXTS, _FEWEST_LETTERS = 20, 1000  # a file with less of both is too small to judge
_MOSTLY = 0.8  # of a file's texts, for it to be foreign though some are in the source

# A word that is no name. Names and codes are much the same in any language.
_WORD = regex.compile(r"(?<![\p{L}\p{M}'’])[\p{Ll}\p{Lo}][\p{L}\p{M}'’]*+")
_ENGLISH_WORD = re.compile(  # that other languages lack
    r" (?:the|and|that|this|with|you|your|it|not|she|they|what|from|his|were|been) "
)
_SENTENCE_END = re.compile(rf"(?<=[.!?])\s|(?<=[{WIDE_SENTENCE_ENDS}\t\n])")
_QUOTATION = re.compile(r'["“„«「『《(（][^"“”„«»「」『』《》()（）]*+["”“»」』》)）]')


class LanguageCheck:
    """Tells which texts are not in a language. A group of languages, such as sla, takes any."""

    def __init__(
        self, code: str, protect: Sequence[str] = (), glossary: Glossary | None = None
    ) -> None:
        self._language, self._scripts = plain_code(code), scripts_of(code)
        self._protect = [re.compile(pattern, re.MULTILINE) for pattern in protect]
        self._glossary = glossary

    def other_language(self, text: Text) -> Detection | None:
        """The language that a text is clearly in, if that is another."""
        if self.passes_at_a_glance(text):
            return None
        prose = prose_of(text, self._protect, self._glossary)
        if not (found := self._clear_language(prose)):
            return None
        # In a text that is mostly in another script, the source's own speaks for a part.
        least = _RULED_OUT if self._is_in_other_script(prose) else _PRESENT
        return None if any(self._probability(part) >= least for part in _parts(prose)) else found

    def foreign_sample(self, texts: Sequence[Text]) -> list[str]:
        """The prose of a sample's texts that seem to be in another language, if the whole is.

        Together they need less proof than one text does. Code counts for neither side.
        """
        sample = some_of(texts)
        if _is_too_small(sample):
            return []
        foreign: list[str] = []
        rest: list[Text] = []
        for text in sample:
            if self.passes_at_a_glance(text):
                rest.append(text)
            elif has_letters(prose := opening_prose(text)):
                can_tell = _words(prose) or self._is_in_other_script(prose)
                if can_tell and self._probability(prose) < _DOUBTED:
                    foreign.append(prose)
                else:
                    rest.append(text)
            if 2 * len(rest) >= len(sample):
                return []
        if _is_too_small(foreign) or len(foreign) <= len(rest):
            return []
        if not self._clear_language("\n".join(dict.fromkeys(foreign))):  # a word alone says little
            return []
        if len(foreign) > _MOSTLY * (len(foreign) + len(rest)):
            return foreign
        # The rest may be in the source, or else only too short to tell one by one.
        return foreign if self._probability("\n".join(sample_of(rest))) < _RULED_OUT else []

    def has_foreign_sentence(self, text: Text) -> bool:
        """Whether any one sentence of a text is clearly in another language."""
        return any(map(self.other_language, _SENTENCE_END.split(prose_of(text))))

    def passes_at_a_glance(self, text: Text) -> bool:
        """Whether its script or its first words give no reason to read it whole."""
        plain = text if isinstance(text, str) else text.text
        if not self._scripts:
            return True
        if self._is_in_other_script(plain):
            return False
        if self._is_told_by_script(plain) or " " not in plain:
            return True
        if self._language == ENGLISH and _ENGLISH_WORD.search(plain):
            return True
        code = identifier.known_code(self._language)
        return code is None or identifier.quick_guess(plain[:_GLANCE]) == code

    def _clear_language(self, prose: str) -> Detection | None:
        """The language that some prose as a whole is clearly in, if that is another."""
        by_script = self._is_in_other_script(prose)
        if not by_script and len(set(_words(self._without_terms(prose)))) < _FEWEST_WORDS:
            return None
        if self._probability(prose) >= _RULED_OUT:
            return None
        code, confidence = likeliest(prose)
        if code == identifier.known_code(self._language) or (confidence < _CLEAR and not by_script):
            return None
        return Detection(with_script(code, prose), confidence)

    def _probability(self, prose: str) -> float:
        """How likely some prose is to be in the source language."""
        if self._is_in_other_script(prose):
            return 0
        code = identifier.known_code(self._language)
        if code is None or self._is_told_by_script(prose):
            return 1
        return identifier.probabilities(self._without_terms(prose))[code]

    def _without_terms(self, prose: str) -> str:
        """Prose in the source's script without its terms in others, which would outweigh it."""
        has_own = letters_of(self._scripts).search(prose)
        return letters_outside(self._scripts).sub("", prose) if has_own else prose

    def _is_told_by_script(self, text: str) -> bool:
        """Whether it has Chinese characters, kana or Hangul, and these are the source's."""
        return "Hani" in self._scripts and bool(letters_of(self._scripts).search(text))

    def _is_in_other_script(self, text: str) -> bool:
        """Whether its letters rule the source out. Latin ones never do, as all use some."""
        if text.isascii():
            return False
        if self._language == "zh" and is_japanese(text):
            return True
        if self._language in ("ja", "ko") and self._is_chinese(text):
            return True
        others = "".join(letters_outside(self._scripts | {LATIN}).findall(text))
        if len(others) < 2:  # one is a symbol, such as π
            return False
        if not (own := self._own_letters(text)):
            return True
        in_words = self._own_letters(" ".join(_words(text)))
        return letters(others) > max(own, _LONGEST_NAME, _OTHER_LETTERS * in_words)

    def _is_chinese(self, text: str) -> bool:
        """Whether it is Chinese, and not Japanese or Korean in Chinese characters alone."""
        if letters_of(self._scripts - {"Hani"}).search(text):
            return False
        return len(HAN_OR_KANA.findall(text)) > _FEWEST_WORDS and not may_be_japanese(text)

    def _own_letters(self, text: str) -> int:
        return letters("".join(letters_of(self._scripts).findall(text)))


class CheckedPipeline(Pipeline):
    """A pipeline that keeps the texts in other languages from the model."""

    def __init__(self, codecs: Sequence[Codec], options: SearchOptions) -> None:
        super().__init__(codecs, options)
        glossary = Glossary.of(options.glossary)
        self._language_check = LanguageCheck(codecs[0].source.code, options.protect, glossary)
        self._options = options

    def run(self, window: Sequence[Text | Pair]) -> Rounds[list[Translation]]:
        held = {
            text: copy_of(text, self._options, detected, is_flagged=True)
            for text in dict.fromkeys(window)
            if not isinstance(text, Pair)
            if (detected := self._language_check.other_language(text))
        }
        if not held:
            return (yield from super().run(window))
        translations = iter((yield from super().run([text for text in window if text not in held])))
        return [held[text] if text in held else next(translations) for text in window]


def copy_of(
    text: Text, options: SearchOptions, detected: Detection | None, is_flagged: bool
) -> Translation:
    """The result for a text that is left in its language."""
    plain = str(text)
    return Translation(
        plain,
        flags=(Flag.LANGUAGE,) if is_flagged else (),
        candidates=(Candidate(plain, None),) if options.n_best else (),
        marked=text if isinstance(text, Marked) else None,
        copied=sum(map(has_letters, plain.split("\n"))),
        detected=detected,
    )


def _is_too_small(texts: Sequence[Text]) -> bool:
    return len(texts) < _FEWEST_TEXTS and letters("".join(map(str, texts))) < _FEWEST_LETTERS


def _parts(prose: str) -> set[str]:
    """What may be in a language of its own: each sentence, and all that is outside quotations."""
    parts = {_QUOTATION.sub(" ", prose), *_SENTENCE_END.split(prose)}
    return set(filter(has_letters, parts - {prose}))


def _words(prose: str) -> list[str]:
    return _WORD.findall(prose.lower() if prose.isupper() else prose)
