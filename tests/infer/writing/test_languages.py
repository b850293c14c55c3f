import pytest

from sampan.infer import SampanError
from sampan.infer.writing.languages import (
    ANY,
    Language,
    choose_source,
    choose_target,
    is_unspaced,
    language_code,
    language_tag,
)

NLLB = "eng_Latn zho_Hans zho_Hant jpn_Jpan kor_Hang arb_Latn arb_Arab yue_Hant fra_Latn deu_Latn"
OPUS = "cmn cmn_Hans cmn_Hant yue_Hant lzh"


def languages(codes):
    return [Language(code) for code in codes.split()]


@pytest.mark.parametrize(
    ("codes", "asked", "chosen"),
    [
        (NLLB, "zh", "zho_Hans"),
        (NLLB, "zh-Hant", "zho_Hant"),
        (NLLB, "zh-TW", "zho_Hant"),
        (NLLB, "zh_cn", "zho_Hans"),
        (NLLB, "zho_Hant", "zho_Hant"),
        (NLLB, "JA", "jpn_Jpan"),
        (NLLB, "ko", "kor_Hang"),
        (NLLB, "ar", "arb_Arab"),
        (NLLB, "en-GB", "eng_Latn"),
        (NLLB, "Chinese", "zho_Hans"),
        (NLLB, "traditional chinese", "zho_Hant"),
        ("english german", "german", "german"),
        (OPUS, "zh", "cmn_Hans"),
        (OPUS, "zh-Hant", "cmn_Hant"),
        (OPUS, "cmn", "cmn"),
        ("en zh ja", "zho_Hans", "zh"),
        ("pt_BR pt pt_PT", "pt-PT", "pt_PT"),
        ("fr_BE fr fr_CA", "fra", "fr"),
        ("es_AR es", "es-MX", "es"),
        ("pob por", "pt-BR", "pob"),
        ("pob por", "pt", "por"),
        ("pob por", "pt-PT", "por"),
        ("en_XX zh_CN", "zh-Hans", "zh_CN"),
        ("jap", "ja", "jap"),
        ("eng", None, "eng"),
        (ANY, "fr", ANY),
    ],
)
def test_plain_codes_and_the_models_own(codes, asked, chosen):
    assert choose_target(languages(codes), asked).code == chosen


def test_a_model_of_chinese_reads_either_script_but_promises_none():
    assert choose_source(languages("zho"), "zh-Hant").code == "zho"
    with pytest.raises(SampanError, match="no target language zh-Hant"):
        choose_target(languages("en zh"), "zh-Hant")


@pytest.mark.parametrize(
    ("codes", "asked", "message"),
    [
        (NLLB, None, "give the source parameter"),
        (NLLB, "jp", "nearest: jpn_Jpan"),
        (f"{NLLB} nob_Latn", "no", "nearest: nob_Latn"),
        ("es_AR es_CL", "es-MX", "no source language es-MX"),
        (NLLB, "chinesse", "no source language chinesse"),
        (NLLB, "zh-Latn", "nearest: zho_Hans, zho_Hant"),
        (NLLB, "", "no source language"),
        ("zho", "ja", "It takes zho"),
    ],
)
def test_a_wrong_or_missing_code_is_an_error_with_the_nearest(codes, asked, message):
    with pytest.raises(SampanError, match=message):
        choose_source(languages(codes), asked)


def test_a_models_own_spelling_is_not_written_into_documents():
    tags = [language_tag(code) for code in ("pob", "en_XX", "ar_AR", "zh_CN")]
    assert tags == ["pt-BR", "en", "ar", "zh-CN"]


def test_a_tag_states_only_a_script_or_a_country_that_is_not_the_usual():
    plain = {"de_DE": "de", "ko_KR": "ko", "kor_Hang": "ko", "srp_Cyrl": "sr", "hi_IN": "hi"}
    assert {code: language_tag(code) for code in plain} == plain
    stated = ["de-CH", "en-GB", "sr-Latn", "zh-Hans", "zh-Hant", "zh-TW", "pt-BR", "pt-PT", "mul"]
    assert list(map(language_tag, stated)) == stated


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ("English", "en"),
        (" GERMAN ", "de"),
        ("Chinese (Traditional)", "zh-Hant"),
        ("Brazilian Portuguese", "pt-BR"),
        ("zho_Hans", "zho_Hans"),
        ("Elvish", "Elvish"),
    ],
)
def test_a_name_stands_for_its_code(given, code):
    assert language_code(given) == code


def test_which_languages_join_without_spaces():
    assert all(map(is_unspaced, ["zh", "zho_Hant", "cmn_Hans", "ja", "jpn_Jpan"]))
    assert not any(map(is_unspaced, ["en", "ko", "cmn_Latn", "not a code"]))
