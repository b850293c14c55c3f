"""Detection: the language that a sample of texts is in."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sampan.infer.text.marked import SLOT, Marked, Text
from sampan.infer.text.spans.finder import Findings
from sampan.infer.writing.languages import ANY
from sampan.infer.writing.punctuation import WIDE_SENTENCE_ENDS
from sampan.infer.writing.scripts import HAN_OR_KANA, KANA, letters

WORD = re.compile(r"[^\W\d_]+")
SAMPLE_SIZE = 100  # texts

_SURE = 0.8  # the probability of a language. Under 3% of single sentences fall short
_MOSTLY = 0.8  # of the letters, for a sample that has several languages
_LEAST_KANA = 0.2  # of the characters of Japanese; Chinese may quote a few
_LONGEST_TEXT = 1000  # characters that are read of each
_SENTENCE_END = re.compile(f"[{WIDE_SENTENCE_ENDS}]$", re.MULTILINE)
_NO_LANGUAGE = "zxx"
# The identifier spreads the probability of a standard language over these varieties of it.
_STANDARD_LANGUAGES = {"yue": "zh", "wuu": "zh", "ary": "ar", "arz": "ar", "pcm": "en"}


def sample_of(texts: Sequence[Text]) -> list[str]:
    """Some of the texts, always the same, without their spans. Each has a word."""
    # At random, since a stride could meet only one side of a bilingual file.
    sample = random.Random(0).sample(texts, min(len(texts), SAMPLE_SIZE))
    found = (Findings(Marked.of(text), ANY).marked for text in sample)
    return [marked.text.replace(SLOT, " ") for marked in found if WORD.search(marked.text)]


def detect(sample: Sequence[str]) -> str | None:
    """The code of a sample's language. None if it is too short to tell, or is in several."""
    if not (texts := [text[:_LONGEST_TEXT] for text in sample]):
        return None
    words, language = "".join(WORD.findall("\n".join(texts))), None
    if letters("".join(HAN_OR_KANA.findall(words))) > _MOSTLY * letters(words):
        language = _agreed_language(texts, _chinese_or_japanese)  # with no identifier to load
    language = language or _agreed_language(texts, _identified_language)
    return "zh-Hant" if language == "zh" and _is_traditional(words) else language


def may_be_japanese(text: str) -> bool:
    """Whether a text in Chinese characters has kana, or could be a Japanese name or heading."""
    has_sentence = _SENTENCE_END.search(text)  # which in Japanese would have kana
    return bool(KANA.search(text)) or not (has_sentence or _lacking(text, "cp932"))


@cache
def identifier() -> Any:
    """py3langid's language identifier. It takes half a second and 100 MB to load."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _agreed_language(texts: Sequence[str], language_of: Callable[[str], str | None]) -> str | None:
    """The language of the texts together, unless too many of them are surely in others."""
    languages = list(map(language_of, texts))
    votes: Counter[str] = Counter()
    for text, language in zip(texts, languages, strict=True):
        if language:
            votes[language] += letters(text)
    # Short texts say little alone, and much together.
    likeliest = max(votes, key=votes.__getitem__, default=None)
    agreeing = (
        text for text, sure in zip(texts, languages, strict=True) if sure in (None, likeliest)
    )
    language = language_of("\n".join(agreeing))
    return language if language and votes[language] >= _MOSTLY * votes.total() else None


def _chinese_or_japanese(text: str) -> str | None:
    characters = len(HAN_OR_KANA.findall(text))
    if len(KANA.findall(text)) > _LEAST_KANA * characters:
        return "ja"
    return "zh" if characters and not may_be_japanese(text) else None


def _identified_language(text: str) -> str | None:
    probabilities: Counter[str] = Counter()
    for label, probability in identifier().rank(text):
        probabilities[_STANDARD_LANGUAGES.get(label, label)] += probability
    ((language, probability),) = probabilities.most_common(1)
    if probability < _SURE or language == _NO_LANGUAGE:
        return None
    is_ambiguous = language == "zh" and not KANA.search(text) and may_be_japanese(text)
    return None if is_ambiguous else language


def _is_traditional(chinese: str) -> bool:
    """Whether most characters that only one script has are traditional. A mixture is plain zh."""
    traditional, simplified = _lacking(chinese, "gb2312"), _lacking(chinese, "big5")
    return traditional > _MOSTLY * (traditional + simplified)


def _lacking(text: str, encoding: str) -> int:
    """How many of the text's Chinese characters a national encoding does not have."""
    return "".join(HAN_OR_KANA.findall(text)).encode(encoding, "replace").count(b"?")
