import pytest

from sampan.infer import SampanError
from sampan.train.language_check import check_languages
from sampan.train.recipe import Recipe, Side

TEXTS = {
    "en": ["The ferry leaves at dawn.", "Have you seen my keys?", "She is painting the fence."],
    "de": ["Die Fähre legt morgen früh ab.", "Hast du meine Schlüssel gesehen?", "Sie ist müde."],
    "fr": ["Le bateau part très tôt demain.", "As-tu vu mes clés ?", "Elle peint la clôture."],
    "sv": ["Färjan går i gryningen.", "Har du sett mina nycklar?", "Hon målar inte staketet."],
    "nb": ["Fergen går ved daggry.", "Har du sett nøklene mine?", "Hun maler ikke gjerdet."],
    "zh": ["渡船天亮就开。", "你看见我的钥匙了吗？", "她正在给篱笆刷油漆。"],
    "ja": ["船は夜明けに出ます。", "私の鍵を見ましたか？", "彼女は塀を塗っている"],
    "ko": ["배는 새벽에 떠납니다.", "내 열쇠를 보았습니까?", "그녀는 울타리를 칠하고 있다."],
    "hanja": ["美 대통령이 내일 도착합니다.", "오늘은 學校에 갑니다.", "新聞을 읽고 있었습니다."],
    "ru": ["Паром уходит на рассвете.", "Ты не видел мои ключи?", "Она красит забор."],
}


def check(codes, texts):
    pairs = list(zip(*(TEXTS[name] * 10 for name in texts.split()), strict=True))
    return check_languages(Recipe(*map(Side, codes.split())), pairs, "training")


@pytest.mark.parametrize(
    ("codes", "texts", "message"),
    [
        ("cn en", "zh en", "source is cn.*overrides='source.language=zh'"),
        ("en jp", "en ja", "target is jp.*overrides='target.language=ja'"),
        ("mandarin en", "zh en", "source.language=zh"),
        ("ja en", "zh en", "source.language=zh"),
        ("zh en", "ja en", "source.language=ja"),
        ("kr en", "ko en", "source.language=ko"),
        ("se en", "sv en", "source.language=sv"),
        ("fr en", "fr de", "target.language=de"),
        ("de en", "ru en", "source.language=ru.*another script"),
        ("zh en", "en zh", "columns='2,1'"),
        ("de fr", "fr de", "columns='2,1'"),
    ],
)
def test_a_wrong_code_is_refused_and_the_right_one_named(codes, texts, message):
    with pytest.raises(SampanError, match=message):
        check(codes, texts)


@pytest.mark.parametrize(
    ("codes", "texts"),
    [
        ("zho_Hans eng", "zh en"),
        ("ja zh", "ja zh"),
        ("yue frp", "zh fr"),
        ("ko en", "hanja en"),
        ("gsw oc", "de fr"),  # as an identifier sees small languages beside large ones
        ("rue gag", "ru ru"),
        ("no nn", "nb nb"),
        ("nb da", "nb nb"),
        ("en en", "en en"),
        ("xx yy", "de en"),
        ("mul en", "zh en"),
    ],
)
def test_small_close_and_private_languages_pass(codes, texts):
    assert check(codes, texts) is None
