"""The language check: a file that is mostly not in the source language stops before any output.

Scripts tell most languages apart. Where they cannot, a count of English words raises the suspicion,
and only then is a language identifier loaded, since that takes most of a second and 100 MB.

With these thresholds, of 360 runs of 25 lines from NTREX and Tatoeba in five languages, none is
stopped as its own language. All 1,360 are stopped as another, but for German against French.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs.input import Chunk
from sampan.infer.routes import Route
from sampan.infer.text.detection import WORD, identifier, may_be_japanese, sample_of
from sampan.infer.writing.languages import language_name, plain_code
from sampan.infer.writing.scripts import LATIN, letters, letters_of, letters_outside, scripts_of

_MOSTLY = 0.8  # of the texts must be foreign, so that a file in two languages goes through
_OTHER_LETTERS = 1 / 3  # of other scripts, for each of its own: Japanese has more kana
_MOST_WORDS_IN_A_NAME = 3  # more capitalised words than this are a title in Latin letters
_FEWEST_SENTENCE_WORDS = 3  # fewer are a label, which tells the identifier little
_FEWEST_TEXTS, _FEWEST_LETTERS = 20, 1000  # a file with less of both is too small to judge
_MOST_HELD_CHARACTERS, _MOST_HELD_LINES = 4_000_000, 100_000  # which bound the memory
_SURE = 0.6  # the probability of an identified language

_ENGLISH = re.compile(  # words that other languages lack
    r"(?i)\b(?:the|and|of|that|this|with|you|your|it|are|have|not|she|they|what|from|his|were)\b"
)
_ENGLISH_SHARE = 0.06  # of the words; English prose has about three times this
_TAKEN_FOR_ENGLISH = ("pcm", "zxx", "la")  # Pidgin, no language, and lorem ipsum


def in_source_language(chunks: Iterator[Chunk | None], route: Route) -> Iterator[Chunk | None]:
    """A file's chunks, unless it is in another language.

    They are held back for as long as it seems so, since a mixed file may begin in the other one.
    A pause releases them: whoever writes to the pipe is waiting for an answer.
    """
    held: list[Chunk | None] = []
    texts: list[str] = []
    for chunk in chunks:
        held.append(chunk)
        if chunk is None:
            break
        texts += filter(WORD.search, map(str, chunk.texts))
        if not (foreign := foreign_texts(texts, route.source.code)):
            break
        end = chunk.end
        if chunk.is_last or end.characters > _MOST_HELD_CHARACTERS or end.lines > _MOST_HELD_LINES:
            raise SampanError(_explain(chunk.file.options, foreign, route))
    texts.clear()
    while held:
        yield held.pop(0)
    yield from chunks


def foreign_texts(texts: Sequence[str], code: str) -> list[str]:
    """The texts of a sample that are in another language, if most are."""
    scripts = scripts_of(code)
    if not scripts or _is_too_small(texts):  # asked first of all texts, as a sample costs more
        return []
    sample = sample_of(texts)
    if _is_too_small(sample):
        return []
    foreign = [text for text in sample if _in_other_script(text, code)]
    needed = _MOSTLY * len(sample)
    if len(foreign) <= needed and LATIN in scripts:
        foreign = _in_other_language(sample, plain_code(code), needed)
    return foreign if len(foreign) > needed else []


def _is_too_small(texts: Sequence[str]) -> bool:
    return len(texts) < _FEWEST_TEXTS and sum(map(letters, texts)) < _FEWEST_LETTERS


def _in_other_script(text: str, code: str) -> bool:
    scripts, language = scripts_of(code), plain_code(code)
    if language == "ko":  # which has Chinese characters only here and there
        scripts -= {"Hani"}
    native = len(letters_of(scripts).findall(text))
    if language == "ja" and native and not may_be_japanese(text):
        return True
    others = len(letters_outside(scripts | {LATIN}).findall(text))
    if native or others:
        return others > native * _OTHER_LETTERS
    # Names and product codes are in Latin letters in any language.
    words = text.split()
    return len(words) > _MOST_WORDS_IN_A_NAME or any(word.islower() for word in words)


def _in_other_language(texts: Sequence[str], language: str, needed: float) -> list[str]:
    """The sentences in one other language: any in place of English, or English in place of any."""
    sentences = [
        text
        for text in texts
        if len(words := WORD.findall(text)) >= _FEWEST_SENTENCE_WORDS
        and any(map(str.islower, words))
    ]
    joined = "\n".join(sentences)
    seems_english = len(_ENGLISH.findall(joined)) > _ENGLISH_SHARE * len(joined.split())
    if len(sentences) <= needed or seems_english == (language == "en"):
        return []
    guesses = [identifier().classify(text) for text in sentences]
    ((likeliest, _),) = Counter(guess for guess, _ in guesses).most_common(1)
    if language == "en":
        is_other = likeliest not in ("en", *_TAKEN_FOR_ENGLISH)
    else:
        is_other = likeliest == "en" and language in identifier().labels
    if not is_other or median(probability for _, probability in guesses) < _SURE:
        return []
    return [text for text, (guess, _) in zip(sentences, guesses, strict=True) if guess == likeliest]


def _explain(options: FormatOptions, foreign: Sequence[str], route: Route) -> str:
    source = plain_code(route.source.code)
    found, probability = identifier().classify("\n".join(dict.fromkeys(foreign)))
    problem = f"{options.name} is mostly not in {language_name(source)}"
    if found != source and found != "zxx" and probability >= _SURE:
        problem += f": it seems to be in {language_name(found)}"
    if found == plain_code(route.target.code):
        cause = "Is it translated already, or is the direction reversed?"
    elif options.encoding != "utf-8":
        cause = f"Is its encoding really {options.encoding}?"
    else:
        cause = "Is this the right model for it?"
    suspects = Message(
        "{model}, {source} and {column}" if options.columns else "{model} and {source}"
    )
    return Message(
        "{}. {} Check {}, or add {language_check:False} to go on as it is.",
        problem,
        cause,
        suspects,
    )
