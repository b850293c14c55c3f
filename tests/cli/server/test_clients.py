"""The requests that four of LibreTranslate's clients make, and what each does with the answers."""

import json
from urllib.parse import urlencode

import pytest

from tests.support.server import FORM, JSON, serving
from tests.support.stubs import routed, stub_model

KEY = "sesame"
FRENCH = "Nous prendrons le bateau demain matin avec les enfants."
GERMAN = "Wir nehmen morgen früh das Boot mit den Kindern."
CHINESE = "我们明天早上和孩子们一起坐船去。"
RUSSIAN = "Завтра утром мы поедем на лодке вместе с детьми."


@pytest.fixture(scope="module")
def server():
    """Its models spell their codes as mBART and NLLB do, and each signs what it writes."""
    pairs = [(code, "en_XX") for code in ("fr_XX", "de_DE", "kor_Hang", "zho_Hans")]
    pairs += [("en_XX", code) for code in ("de_DE", "zho_Hans", "zho_Hant", "pob")]
    models = [stub_model(f"{{}} {target}".format, source, target) for source, target in pairs]
    with serving(routed(models), KEY) as client:
        yield client


def answered(server, path, body=None, headers=JSON):
    status, answer = server.send(path, body, headers)
    assert status == 200, answer
    return answer


def test_mastodon(server):
    """It offers a post's translation if the exact codes are listed, and sends HTML in a list."""
    offered = {one["code"]: one["targets"] for one in answered(server, "/languages")}
    assert sorted(offered) == ["de", "en", "fr", "ko", "pt", "zh", "zh-Hant"]
    assert offered["ko"] == ["de", "en", "pt", "zh", "zh-Hant"]

    emoji = '<span translate="no">:bateau:</span>'
    link = '<a href="https://example.org/@anne" class="u-url mention" translate="no">@anne</a>'
    texts = [f"<p>{link} {FRENCH} {emoji}</p>", "Demain matin", "42"]  # a post, and its poll
    for source in ("fr", "auto"):  # the latter for a post that states no language
        body = {"q": texts, "source": source, "target": "en", "format": "html", "api_key": KEY}
        answer = answered(server, "/translate", json.dumps(body))
        post, option, number = answer["translatedText"]
        assert all(part in post for part in (link, emoji, "en_XX"))
        assert (option, number) == ("Demain matin en_XX", "42")
    assert [one["language"] for one in answer["detectedLanguage"][:2]] == ["fr", "fr"]
    assert server.send("/translate", json.dumps(body | {"api_key": None}))[0] == 403


def test_weblate(server):
    """It tries ever shorter forms of its own codes, and must get its placeholders back."""
    listed = [language["code"] for language in answered(server, "/languages")]
    forms = {"de": ["de-CH", "de"], "zh": ["zh-Hans", "zh"], "zh-Hant": ["zh-Hant", "zh"]}
    for (expected, tried), signature in zip(forms.items(), ["de_DE", "Hans", "Hant"], strict=True):
        target = next(code for code in tried if code in listed)
        assert target == expected
        body = {
            "api_key": KEY,
            "q": ["Delete [X7X] files", "Save"],
            "source": "en",
            "target": target,
        }
        deleting, saving = answered(server, "/translate", json.dumps(body))["translatedText"]
        assert "[X7X]" in deleting
        assert saving.endswith(signature)


@pytest.mark.parametrize(("text", "language"), [(GERMAN, "de"), (CHINESE, "zh")])
def test_discourse(server, text, language):
    """It detects, looks that code up without a key, and then sends the post as a form."""
    found = answered(server, "/detect", urlencode({"q": text, "api_key": KEY}), FORM)
    assert found[0]["language"] == language
    assert {language, "en"} <= {one["code"] for one in answered(server, "/languages")}
    form = {"q": f"<p>{text}</p>", "source": language, "format": "html", "api_key": KEY}
    answer = answered(server, "/translate", urlencode(form | {"target": "en"}), FORM)
    assert answer["translatedText"].endswith("en_XX</p>")
    answer = answered(server, "/translate", urlencode(form | {"target": language}), FORM)
    assert answer["translatedText"] == form["q"]
    assert answered(server, "/detect", urlencode({"q": "", "api_key": KEY}), FORM) == []


def test_dialect(server):
    """It checks the server by its title and the key by a detection, and reads errors' words."""
    assert answered(server, "/spec")["info"]["title"] == "LibreTranslate"
    settings = answered(server, "/frontend/settings")
    assert (settings["apiKeys"], settings["keyRequired"], settings["suggestions"]) == (
        True,
        True,
        False,
    )
    longest = urlencode({"q": "😀" * settings["charLimit"], "api_key": KEY})
    assert server.send("/detect", longest, FORM)[0] == 200
    assert all(language["name"] for language in answered(server, "/languages"))

    assert "confidence" in answered(server, "/detect", f"q=hello&api_key={KEY}", FORM)[0]
    assert server.send("/detect", "q=hello&api_key=other", FORM)[1] == {"error": "Invalid API key"}

    _, answer = server.post(q=FRENCH, source="auto", target="de", api_key=KEY)
    assert answer["detectedLanguage"]["language"] == "fr"
    assert "de_DE" in answer["translatedText"]
    _, answer = server.post(q="42", source="auto", target="de", api_key=KEY)
    assert answer["detectedLanguage"] == {"confidence": 0, "language": "de"}
    for source in ("auto", "ru"):
        status, answer = server.post(q=RUSSIAN, source=source, target="de", api_key=KEY)
        assert status == 400
        assert "is not supported" in answer["error"]


def test_each_text_of_a_list_goes_its_own_way(server):
    texts = [FRENCH, GERMAN, RUSSIAN, "We will take the boat with the children tomorrow."]
    _, answer = server.post(q=texts, source="auto", target="de", api_key=KEY)
    assert [one["language"] for one in answer["detectedLanguage"]] == ["fr", "de", "ru", "en"]
    assert all(50 < one["confidence"] <= 100 for one in answer["detectedLanguage"])
    assert answer["translatedText"][1:3] == [GERMAN, RUSSIAN]
    assert all("de_DE" in text for text in answer["translatedText"][::3])
    assert ["language" in flags for flags in answer["flags"]] == [False, False, True, False]


def test_a_page_declares_the_plain_code(server):
    page = server.text(
        '<html lang="en"><p>Go', source="en", target="de", format="html", api_key=KEY
    )
    assert page.startswith('<html lang="de">')
