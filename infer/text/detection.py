"""Detection: the language of a text, or of a sample of texts."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import islice

from sampan.infer.glossary import Glossary
from sampan.infer.results import Detection
from sampan.infer.text import identifier
from sampan.infer.text.marked import SLOT, Marked, Text
from sampan.infer.text.spans.finder import Findings
from sampan.infer.writing.languages import ANY
from sampan.infer.writing.scripts import HAN_OR_KANA, KANA, has_letters, letters

SAMPLE_SIZE = 100  # texts

_SURE = 0.8  # the probability of a language. Under 3% of single sentences fall short
_MOSTLY = 0.8  # of the letters, for a sample that has several languages
_MOST_READ = 10_000  # characters, in which a long text's prose is sought
_LEAST_CONFIDENCE, _MOST_CANDIDATES = 0.01, 5
_LEAST_KANA = 0.2  # of the characters of Japanese; Chinese may quote a few
_LONGEST_KANJI_SENTENCE = 7  # characters. 了解。 is Japanese, but a longer one would have kana
_NEWER_KANJI = "剝塡頰𠮟鷗"  # standard forms that cp932 lacks
_SENTENCE_END = re.compile("[。？]$", re.MULTILINE)  # a slogan in kanji may end in ！


def detect(text: Text) -> list[Detection]:
    """A text's likeliest languages, the best first. It has none if its prose has no letters."""
    prose = opening_prose(text)
    if not has_letters(prose):
        return []
    best, *others = islice(identifier.probabilities(prose).items(), _MOST_CANDIDATES)
    likely = [best, *(other for other in others if other[1] >= _LEAST_CONFIDENCE)]
    return [Detection(with_script(code, prose), confidence) for code, confidence in likely]


def likeliest(prose: str) -> Detection:
    """The likeliest language of some prose, without its script."""
    return Detection(*next(iter(identifier.probabilities(prose).items())))


def prose_of(
    text: Text, protect: Sequence[re.Pattern[str]] = (), glossary: Glossary | None = None
) -> str:
    """A text without its code, links, terms and other spans."""
    return Findings(Marked.of(text), ANY, protect, glossary).marked.text.replace(SLOT, " ")


def opening_prose(text: Text) -> str:
    """Enough of a text's prose to tell its language by."""
    return prose_of(text[:_MOST_READ])


def some_of(texts: Sequence[Text]) -> list[Text]:
    """A sample, always the same. It is random, as a stride could meet one side of two languages."""
    return random.Random(0).sample(texts, min(len(texts), SAMPLE_SIZE))


def sample_of(texts: Sequence[Text]) -> list[str]:
    """The prose of those texts of a sample that have any."""
    return list(filter(has_letters, map(opening_prose, some_of(texts))))


def common_language(sample: Sequence[str]) -> str | None:
    """The code of a sample's language. None if it is too short to tell, or is in several."""
    languages = list(map(_sure_language, sample))
    votes: Counter[str] = Counter()
    for text, language in zip(sample, languages, strict=True):
        if language:
            votes[language] += letters(text)
    # Short texts say little alone, and much together.
    commonest = max(votes, key=votes.__getitem__, default=None)
    agreeing = "\n".join(
        text for text, sure in zip(sample, languages, strict=True) if sure in (None, commonest)
    )
    language = _sure_language(agreeing)
    if not language or votes[language] < _MOSTLY * votes.total():
        return None
    return with_script(language, agreeing)


def language_shares(sample: Sequence[str]) -> dict[str, float]:
    """The languages that a sample's texts are surely in, the commonest first, with their shares."""
    counts = Counter(filter(None, map(_sure_language, sample)))
    if not counts and (language := _sure_language("\n".join(sample))):
        counts[language] = 1
    whole = "".join(sample)
    return {with_script(code, whole): n / counts.total() for code, n in counts.most_common()}


def with_script(code: str, text: str) -> str:
    """The code, or for Chinese that of the script that the text shows. A mixture is plain zh."""
    if code not in ("zh", "zh-Hant"):
        return code
    traditional, simplified = _lacking(text, "gb2312"), _lacking(text, "big5")
    if not (traditional or simplified):
        return code
    return "zh-Hant" if traditional > _MOSTLY * (traditional + simplified) else "zh"


def is_japanese(text: str) -> bool:
    """Whether a text has more kana than Chinese would, and no character that only Chinese has."""
    kana = len(KANA.findall(text))
    has_kana = kana > 1 and kana > _LEAST_KANA * len(HAN_OR_KANA.findall(text))
    return has_kana and "zh" not in _shown_by_characters(text)


def may_be_japanese(text: str) -> bool:
    """Whether a text in Chinese characters has kana, or could be a Japanese name or heading."""
    if KANA.search(text):
        return True
    if shown := _shown_by_characters(text):
        return "zh" not in shown
    is_long = len(HAN_OR_KANA.findall(text)) > _LONGEST_KANJI_SENTENCE
    return not (is_long and _SENTENCE_END.search(text))


def _shown_by_characters(text: str) -> set[str]:
    return set(filter(None, map(_only_language_with, HAN_OR_KANA.findall(text))))


@cache
def _only_language_with(character: str) -> str | None:
    """zh or ja, if only that language's national encodings have the character."""
    in_chinese = not (_lacking(character, "gb2312") and _lacking(character, "big5"))
    in_japanese = character in _NEWER_KANJI or not _lacking(character, "cp932")
    if in_chinese == in_japanese:
        return None
    return "zh" if in_chinese else "ja"


def _sure_language(text: str) -> str | None:
    """A text's language, if there is little doubt. Chinese and Japanese need no identifier."""
    characters = "".join(HAN_OR_KANA.findall(text))
    if letters(characters) > _MOSTLY * letters("".join(filter(str.isalpha, text))):
        if is_japanese(text):
            return "ja"
        if _shown_by_characters(text) == {"ja"} and not KANA.search(text):
            return "ja"
        if not KANA.search(text):
            return None if may_be_japanese(text) else "zh"
    language, probability = likeliest(text)
    is_ambiguous = language == "zh" and not KANA.search(text) and may_be_japanese(text)
    return None if probability < _SURE or is_ambiguous else language


def _lacking(text: str, encoding: str) -> int:
    """How many of the text's Chinese characters a national encoding does not have."""
    return "".join(HAN_OR_KANA.findall(text)).encode(encoding, "replace").count(b"?")
