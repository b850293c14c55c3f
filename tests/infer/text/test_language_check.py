"""With a fixed source, a text that is clearly in another language is copied and flagged."""

import pytest

from sampan.infer import Flag, detect
from sampan.infer.text import identifier
from sampan.infer.text.language_check import LanguageCheck
from sampan.infer.text.marked import Kind, Marked, Span
from tests.support.stubs import stub, translate

FRENCH = "Nous prendrons le bateau demain matin pour traverser la rivière."
ENGLISH = "We will take the boat across the river tomorrow morning."
NEWS = ("en", "de", "fr", "zh", "ja")


@pytest.mark.parametrize(
    ("source", "text", "found"),
    [
        ("en", FRENCH, "fr"),
        ("en", FRENCH.upper(), "fr"),
        ("en", "Wir fahren morgen früh mit dem Boot über den Fluss.", "de"),
        ("en", "我们用 Python 写程序。", "zh"),
        ("en", "請關門", "zh-Hant"),
        ("de", f'"{ENGLISH}" he said.', "en"),
        ("de", f"{ENGLISH} " * 200, "en"),
        ("zho_Hans", ENGLISH, "en"),
        ("zh", "明日の朝、船で向こう岸へ渡ります。", "ja"),
        ("ja", "我们明天早上坐船去对岸。", "zh"),
        ("ko", "我们明天早上坐船去对岸。", "zh"),
        ("ru", "Завтра вранці ми попливемо човном на інший берег річки.", "uk"),
        ("es", "Amanhã de manhã vamos atravessar o rio de barco, se não chover.", "pt"),
        ("tpi", "Паром уходит на рассвете.", "ru"),
    ],
)
def test_a_text_in_another_language_is_copied_and_flagged(source, text, found):
    result = translate(text, pytest.fail, source, "it")
    assert (result.text, result.flags, result.copied) == (text, (Flag.LANGUAGE,), 1)
    assert result.detected.language == found


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("en", "Merci beaucoup"),
        ("en", "Giulia De Luca, Jürgen Müller, François Le Blanc"),
        (
            "en",
            "He always told us: “Il faut cultiver notre jardin sans jamais se plaindre du temps”",
        ),
        ("en", f"{FRENCH} {FRENCH} That means we leave early."),
        ("en", f"{FRENCH} " * 99 + "So we sail at dawn."),
        ("en", "Sushi is written 寿司 in Japan."),
        ("en", "Let π equal 3"),
        ("de", "Wir haben das Meeting gecancelt, sorry for the late notice."),
        ("de", "for item in items: print(item.name, end='')"),
        ("de", "https://example.org/this/is/what/you/want"),
        ("zh", "用 machine learning and natural language processing 做"),
        ("zh", "Apple iPhone 15 Pro Max"),
        ("zh", "他说「ありがとうございました」"),
        ("zh", "我の小店"),
        ("ja", "東京都千代田区永田町一丁目"),
        ("ja", "了解。"),
        ("ja", "関係者以外立入禁止。"),
        ("ja", "期間限定全品送料無料！"),
        ("ja", "剝離強度試験結果"),
        ("ja", "森鷗外記念館"),
        ("ja", "𠮷野家新宿東口店"),
        ("zh", "我喜欢ドラえもん"),
        ("zh", "日本アニメ「となりのトトロ」简介"),
        ("en", "Say 你好"),
        ("en", "Welcome To 北京大学"),
        ("en", "Visit 東京 大阪 Tower"),
        ("en", "Hello In Russian Is Привет"),
        ("en", "Ann Lee, Giulia De Luca, 김민준"),
        ("ja", "第一四半期決算発表"),
        ("ru", "Включите режим safe mode with networking and command prompt"),
        ("sr", "Sutra ujutro ćemo čamcem preći na drugu obalu reke."),
        ("bs", "Sutra ujutro ćemo brodom prijeći na drugu obalu rijeke."),
        ("ms", "Kami akan menyeberangi sungai dengan perahu besok pagi."),
        ("no", "Vi tar båten over elven i morgen tidlig."),
        ("gl", "Mañá pola mañá imos cruzar o río en barco."),
        ("tpi", "Mipela bai kisim bot na go long hapsait bilong wara."),
        ("mul", FRENCH),
    ],
)
def test_short_mixed_and_close_texts_pass(source, text):
    assert LanguageCheck(source).other_language(text) is None


def test_the_others_keep_their_places_and_marked_text_its_spans():
    marked = Marked.of(Span(Kind.OPENING, 1), FRENCH, Span(Kind.CLOSING, 1))
    with stub(str.upper, n_best=1) as translator:
        results = translator.translate([FRENCH, ENGLISH, None, marked, "Go."])
    assert [result.text for result in results] == [FRENCH, ENGLISH.upper(), None, FRENCH, "GO."]
    assert (results[3].marked, results[0].candidates) == (marked, ((FRENCH, None),))


@pytest.mark.parametrize("options", [{"language_check": False}, {"raw": True}])
def test_the_check_can_be_turned_off(options):
    with stub(str.upper) as translator:
        assert translator.translate([FRENCH], **options)[0].text == FRENCH.upper()


def test_protected_text_says_nothing_of_the_language():
    result = translate(f"Motto - {FRENCH}", str.upper, protect="Nous.*")
    assert result.text == f"MOTTO - {FRENCH}"


@pytest.mark.parametrize(("source", "text"), [("en", ENGLISH), ("zh", "关门。"), ("fr", "Oui")])
def test_a_plain_line_needs_no_identifier(monkeypatch, source, text):
    monkeypatch.setattr(identifier, "_identifier", None)
    assert LanguageCheck(source).other_language(text) is None


def test_confidence_is_the_identifiers_own():
    (sure,), (likeliest, *others) = detect(f"{FRENCH} `{ENGLISH}`"), detect("Bonjour")
    assert (sure.language, likeliest.language) == ("fr", "fr")
    assert sure.confidence > 0.99 > 0.5 > likeliest.confidence > others[0].confidence
    assert detect("12:30") == detect("") == []


def test_the_cache_is_filled_once_and_mended(tmp_path, monkeypatch):
    tables = [identifier.np.arange(size) for size in range(1, 7)]
    unpacked = []
    monkeypatch.setattr(identifier, "_unpacked", lambda: unpacked.append(1) or tables)
    for damage, times in [(None, 1), (None, 1), (b"", 2), (b"\x93NUMPY", 3), (None, 3)]:
        if damage is not None:
            next(tmp_path.rglob("*.npy")).write_bytes(damage)
        assert list(map(list, identifier._cached(tmp_path))) == list(map(list, tables))
        assert len(unpacked) == times
    (tmp_path / "file").touch()
    assert identifier._cached(tmp_path / "file") is tables


@pytest.mark.parametrize("code", NEWS)
def test_error_rates_on_news(data, code):
    lines = (data / "ntrex" / f"news.{code}").read_text().splitlines()[500:]
    assert set(filter(LanguageCheck(code).other_language, lines)) <= {"Il faut bien le faire."}
    long = [line for line in lines[:100] if len(line.split()) >= 8 or len(line.encode()) > 60]
    checks = [LanguageCheck(other) for other in NEWS if other != code]
    caught = [bool(check.other_language(line)) for check in checks for line in long]
    assert sum(caught) > 0.95 * len(caught)
