"""Each quick test that spares most texts some work agrees with doing that work."""

import random
import re
from dataclasses import replace

import pytest

from sampan.infer.text.checks import loops
from sampan.infer.text.marked import Marked
from sampan.infer.text.spans import finder, labels, literals, markup, pairs
from sampan.infer.text.spans.masks import Recogniser, compiled
from sampan.infer.writing import sentences

WORDS = re.findall(
    r"\S+",
    """The house is and or island a A I I'm l'eau l'Europe e-mail x B ACD EU FROM à в ａ ii Mr no ha
    1 2 1,500 3.5 www iPhone McDonald's Straße Donaudampfschifffahrt lalalalalalalala""",
)
STOPS = ["", "", "", "", "", ",", ".", ".", ":", "?", '"', '."', ")"]
MARKUP = [*" ()[]/\\*-=+'‘“…、：①", "http://", "www.", "<b>", "</b>", "f(a,b)", "~/", "C:\\"]
CHINESE = [*"我们说的一二十点，。、、：“”「」《》·？123", "A"]
ANYTHING = re.compile("")


def texts(count):
    """Ordinary sentences, Chinese, repetitions and text with markup, each with its language."""
    chance = random.Random(0)
    for _ in range(count // 4):
        words = [
            chance.choice(['"', "", "", "", ""]) + chance.choice(WORDS) + chance.choice(STOPS)
            for _ in range(chance.randint(1, 4))
        ]
        yield f"{chance.choice(['The', 'I', 'A'])} {' '.join(words)} end.", "en"
        yield "".join(chance.choices(CHINESE, k=chance.randint(1, 8))), "zh"
        yield chance.choice(["", " "]).join(words[:2] * chance.randint(1, 6)), "de"
        yield "".join(word + chance.choice(MARKUP) for word in words), chance.choice(["fr", "ja"])


def unsigned(recogniser):
    return replace(recogniser, sign="") if isinstance(recogniser, Recogniser) else recogniser


def spans(text, language):
    return finder.Findings(Marked.of(text), language).marked


def loops_cut(text, language):
    return loops.cut_loops(text, "")


WITHOUT_SHORTCUTS = {
    spans: [
        (finder, "_PLAIN", "(?!)"),
        (finder, "_PLAIN_UNSPACED", "(?!)"),
        (labels, "_MARKER_SIGN", ""),
        (literals, "_UNUSUAL_TOKEN", literals._TOKEN),
        (literals, "find_calculations", unsigned(literals.find_calculations)),
        (markup, "RECOGNISERS", list(map(unsigned, markup.RECOGNISERS))),
        (markup, "SIGN", ""),
        (pairs, "_CUT_WORD_SIGN", ""),
    ],
    sentences.sentence_bounds: [
        (sentences, "_ENCLOSED", [(ANYTHING, pattern) for _, pattern in sentences._ENCLOSED]),
        (sentences, "_STOP_BEFORE_CAPITAL", ANYTHING),
    ],
    loops_cut: [(loops, "_may_loop", bool)],
}


@pytest.mark.parametrize("work", WITHOUT_SHORTCUTS, ids=lambda work: work.__name__)
def test_results_are_the_same_without_the_shortcuts(monkeypatch, work):
    quick = {(text, language): work(text, language) for text, language in texts(2400)}
    for module, name, value in WITHOUT_SHORTCUTS[work]:
        monkeypatch.setattr(module, name, value)
    for (text, language), result in quick.items():
        assert work(text, language) == result, text


@pytest.mark.parametrize(
    ("pattern", "sentence"),
    [
        (finder._PLAIN, '"I sold 1,500 well-known books in a week," the BBC guest said.'),
        (finder._PLAIN, "Он живёт в Москве с 1990 года."),
        (finder._PLAIN_UNSPACED, "他说：“我有25本书、几支笔。”"),
    ],
)
def test_ordinary_sentences_need_no_search(pattern, sentence):
    assert compiled(pattern).fullmatch(sentence)
