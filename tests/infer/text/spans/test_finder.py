import re

import pytest

from sampan.infer.text.marked import Marked
from sampan.infer.text.spans.finder import Findings


def bracketed(text, language="en"):
    findings = Findings(Marked.of(text), language)
    return findings.marked.replaced(lambda span: f"⟦{findings.unfolded(Marked.of(span))}⟧").text


@pytest.mark.parametrize(
    "expected",
    [
        "Wait ⟦:minutes⟧ minutes for ⟦--pictures⟧, ⟦#forest⟧ or ⟦@ann⟧.",
        "Use ⟦5%s⟧, ⟦~A⟧, ⟦%<PRIuMAX>⟧, ⟦|company name|⟧ and ⟦[-h]⟧ like this⟦::⟧",
        "Java and ⟦.NET⟧, ⟦C++⟧, ⟦TransportError⟧, ⟦snake_case⟧ or ⟦__init__⟧",
        "An ⟦iPhone⟧'s ⟦CO2⟧-free ⟦python3-dev⟧",
        "Call ⟦foo()⟧, ⟦f(a, b)⟧ or ⟦print(\"hi\")⟧ (see ⟦os.path⟧) on ⟦['a', 'b']⟧.",
        "He has ⟦6*7=<<6*7=42>>42⟧ cakes, so ⟦$16 - 3 = $<<16-3=13>>13⟧ is left.",
        "If ⟦a < b⟧ then ⟦2 * 3⟧ is ⟦2<sup>16</sup>⟧ of ⟦H<sub>2</sub>O⟧ in ⟦m²⟧.",
        "It rose⟦¹⟧ in summer.⟦[4]⟧ Good ⟦:-)⟧",
        "The answer is ⟦A⟧. Option ⟦A⟧ is right, and ⟦B⟧ is not.",
        "Which? ⟦(A)⟧ red ⟦(B)⟧ blue",
        "几个？⟦A.⟧12 ⟦B.⟧很多",
        "It is ⟦a⟧. Options: ⟦a )⟧ 12 , ⟦b )⟧ 14",
        "⟦（1）⟧答案是⟦C⟧。选⟦（ ）⟧和⟦①⟧",
        "答案：⟦ACD⟧。",
        "Hello⟦~⟧ it has ⟦5m²⟧ or 2 ⟦km²⟧",
        "Open ⟦résumé.pdf⟧, ⟦отчёт_1⟧, ⟦main..next⟧ or ⟦(int)x⟧",
        "⟦<b>⟧Step one⟦</b>⟧Open it. ⟦<a>⟧News⟦</a>⟧/⟦<a>⟧Garden⟦</a>⟧⟦<a>⟧Help⟦</a>⟧",
        "Use ⟦<b>get</b>⟧⟦Name⟧ here",
        "还有⟦:minutes⟧分钟",
        "  ⟦-p⟧, ⟦--all⟧⟦  ⟧Show it⟦   ⟧now",
        "See ⟦[[page|text]]⟧ ⟦__⟧right now⟦__⟧",
        "⟦<|im_start|>⟧Go ⟦<⟧Press any key⟦>⟧",
        "⟦## ⟧A ⟦**⟧bold⟦**⟧ one⟦\\n⟧step",
        "⟦%s⟧를 ⟦#привет⟧ ภาษา⟦%d⟧ไทย",
    ],
)
def test_what_is_no_word_or_number_is_a_span(expected):
    assert bracketed(re.sub("[⟦⟧]", "", expected)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "50% sure, 5 % des, $5 or $6, US$5, 20$, £2.8bn, -5°C, 1/2, 9:30, 19h30, No.4, the 1990's",
        "R&D, Marks&Spencer, and/or, km/h, COVID-19, file(s), U.S.-based, e.g. Ph.D. McDonald",
        "It was late.We left,sadly--wait...what? -Hello [sic]",
        "It`s late and we can`t stay.",
        "``Stay,'' he said. A `hot' day",
        "A dog and I met John F. Kennedy, 5 m from Roe v. Wade. So do I.",
        "M. Dupont, qu'il y a, l’école",
        "O gato e o cão. W domu. İstanbul'da, col·legi",
        "GREAT!!!BEST EVER.WOULD BUY, no?yes, PhDs, n° 5, Ein-/Ausgabe, Lehrer*innen",
        'He said:"no", "Yes"/"No", a "smart"-phone, (re)build it (not that)but 50%off',
        "it is good.but small..very small---and the CD is on ABC today",
        "l'«ami», né(e)s, l'11 settembre, (Rück-)Flug, den 3:e, 5:ssä",
        'צה"ל و(هذا) 5वीं сказал:"нет"',
        "d. h. Obst, z. B. Äpfel, c. 1900",
        "男/女/其他，50%的X光片，他说:Tom",
        "नमस्ते दुनिया। می‌خواهم، Кто-то",
    ],
)
def test_prose_has_no_span(text):
    assert bracketed(text) == text


def test_some_languages_have_capitals_within_words():
    assert bracketed("isiZulu", "zul_Latn") == "isiZulu"


@pytest.mark.parametrize(
    "unit",
    ["a.", "1+", "(", "<a ", "[", "{", "*a ", "a(", "\\", "A. ", "_", "%", "a-", "/a", "'", " "],
)
def test_a_long_run_of_signs_is_searched_to_its_end(unit):
    text = f"Go {unit * 10_000} now"
    findings = Findings(Marked.of(text), "en")
    assert findings.unfolded(findings.marked).text == text
