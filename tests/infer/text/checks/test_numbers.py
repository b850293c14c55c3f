import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kanjize import number2kanji

from sampan.bench.number_check import measure
from sampan.infer.text.checks.numbers import numbers_differ
from sampan.infer.text.checks.third_script import has_third_script

# A direction, a source, a right translation, and a wrong one.
CASES = [
    ("zh-en", "他有40万元。", "He has 400,000 yuan.", "He has 40 million yuan."),
    ("zh-en", "共2.3亿人", "230 million people", "2.3 billion people"),
    ("zh-en", "超过 569.3 万人", "over 5.693 million", "over 569.3 million"),
    ("zh-en", "30多万人", "over 300,000 people", "over 30 people"),
    ("zh-en", "三万亿元", "three trillion yuan", "three billion yuan"),
    ("zh-en", "兩百五十萬", "two and a half million", "two and a half billion"),
    ("zh-en", "五十万", "half a million", "a million"),
    ("zh-en", "一点五亿", "150 million", "1.5 billion"),
    ("zh-en", "一百万", "a million", "a billion"),
    ("zh-en", "三百五", "three hundred and fifty", "thirty-five"),
    ("zh-en", "十七只猫", "seventeen cats", "seventy cats"),
    ("zh-en", "八本书", "eight books", "books"),
    ("zh-en", "两本书", "both books", "three books"),
    ("zh-en", "七八十人", "seventy or eighty people", "eight people"),
    ("zh-en", "第五课", "the fifth lesson", "the sixth lesson"),
    ("zh-en", "一九八四年", "in 1984", "in 1948"),
    ("zh-en", "百分之三十", "30%", "13%"),
    ("zh-en", "打八折", "20% off", "8 times 9"),
    ("zh-en", "1 亿 2000 万", "120 million", "100 million"),
    ("zh-en", "80平方米", "80 m²", "8 m²"),
    ("zh-en", "5千米", "5 km", "50 km"),
    ("zh-en", "300万到500万", "3 to 5 million", "3 to 5 billion"),
    ("zh-en", "千万别说，十分感谢。", "Never tell; many thanks.", "Tell 15 people."),
    ("zh-en", "星期五吃三明治", "a sandwich on Friday", "nine sandwiches on Friday"),
    ("zh-en", "现在是-8度。", "It is minus eight.", "It is 8 degrees."),
    ("zh-en", "零下八度", "8 degrees below zero", "eight degrees"),
    ("zh-en", "现在是8度。", "It is 8 degrees.", "It is −8 degrees."),
    ("zh-en", "3岁-5岁", "ages 3-5", "ages 3-6"),
    ("zh-en", "10减3", "10 minus 3", "10 minus 4"),
    ("zh-en", "他12月走。", "He leaves in December.", "He leaves in ten months."),
    ("zh-en", "五月三日", "on May 3", "on March 3"),
    ("zh-en", "九点半", "at 9:30", "at 8:30"),
    ("zh-en", "九点十五分", "a quarter past nine", "ten past nine"),
    ("zh-en", "20世纪70年代", "the 1970s", "the 1960s"),
    ("ja-en", "1億2000万人", "120 million people", "12 million people"),
    ("ja-en", "３万５０００円", "35,000 yen", "3,500 yen"),
    ("ja-en", "二兆円", "2tn yen", "2bn yen"),
    ("ja-en", "令和3年", "in 2021", "in 2003"),
    ("ja-en", "マイナス4度", "-4 degrees", "4 degrees"),
    ("en-zh", "£4.2bn in October", "十月42亿英镑", "十月4.2亿英镑"),
    ("en-zh", "sixteen eggs", "十六个鸡蛋", "六十个鸡蛋"),
    ("en-zh", "a dozen eggs", "12个鸡蛋", "20个鸡蛋"),
    ("en-zh", "May I go?", "我能走吗？", "我能六月走吗？"),
    ("en-de", "one billion", "eine Milliarde", "eine Billion"),
    ("en-de", "$3m", "3 Mio. Dollar", "3 Mrd. Dollar"),
    ("en-de", "1,500 tons", "1.500 Tonnen", "1,5 Tonnen"),
    ("en-de", "1,500 tons", "1,500 Tonnen", "150 Tonnen"),
    ("en-de", "at 4:45 pm", "um 16.45 Uhr", "um 15.45 Uhr"),
    ("en-de", "version 1.2.3", "Version 1.2.3", "Version 1.2.4"),
    ("en-de", "on 4 July 2020", "am 04.07.2020", "am 04.06.2020"),
    ("en-de", "a 12-day trip", "eine zwölftägige Reise", "eine zehntägige Reise"),
    ("en-de", "50 miles", "80 Kilometer", "80 Meilen"),
    ("en-fr", "2.5 million", "2 500 000", "250 000"),
    ("en-fr", "at least 90", "au moins quatre-vingt-dix", "au moins quatre-vingts"),
    # Languages whose number words are not parsed.
    ("zh-ru", "40万人", "400 тысяч человек", "40 миллионов человек"),
    ("zh-ru", "11月", "в ноябре", "3 октября"),
    ("en-ru", "about 5 days", "около пяти дней", "около шести дней"),
    ("en-ru", "forty days", "около сорока дней", "около 14 дней"),
    ("ru-en", "около сорока из 50", "about 40 of 50", "about 40 of 15"),
    ("ru-en", "самолёт Ту-154", "a Tu-154", "a Tu-134"),
    ("en-ko", "300,000 won", "30만원", "3만원"),
    ("en-ko", "120 million won", "1억 2000만 원", "1억 3000만 원"),
    ("en-hi", "2,500,000 people", "25,00,000 लोग", "25 हज़ार लोग"),
    ("en-ar", "in 2019", "في ٢٠١٩", "في ٢٠١٨"),
    ("en-sw", "3 million people", "watu milioni 3", "watu milioni 4"),
    ("en-yo", "5 children", "ọmọ márùn-ún", "ọmọ 6"),
    ("mul-en", "3 Millionen", "3 million", "4 million"),
]
PIECES = [*"0159.,:-− '万億兆十百千点零两〇月多m٣²\ud800", "one ", "half a ", " million", " miles"]


@pytest.mark.parametrize(("direction", "source", "right", "wrong"), CASES)
def test_numbers_are_compared_by_value(direction, source, right, wrong):
    there = direction.split("-")
    assert not numbers_differ(source, right, *there)
    assert not numbers_differ(right, source, *reversed(there))
    assert numbers_differ(source, wrong, *there)


@example(1_249_999_999_921, 1)
@given(st.integers(11, 10**13), st.sampled_from([1, 10]))
def test_any_kanji_numeral_equals_its_figures_and_no_tenfold(number, factor):
    differ = numbers_differ(f"{number * factor:,} yen", f"{number2kanji(number)}円", "en", "ja")
    assert differ == (factor != 1)


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["zh", "en", "ko", "mul"]))
def test_any_text_has_the_numbers_of_its_copy(text, language):
    assert not numbers_differ(text, text, language, language)


@pytest.mark.parametrize("unit", ["9", "1,", "1 ", "万", "九", "ten ", "3 miles ", "1万"])
def test_an_endless_numeral_is_read_without_an_error(unit):
    assert numbers_differ(unit * 5000 + " 77", "78", "en", "de")


@pytest.mark.parametrize(
    "code", ["sat_Olck", "tzm_Tfng", "ur", "zh_Hant", "jap", "roa", "x", "mni"]
)
def test_any_language_can_be_checked(code):
    assert not numbers_differ("12", "12", code, code)
    assert has_third_script("𐌲𐌿𐍄𐌹𐍃𐌺", "en", code)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    ("corpus", "language", "first"),
    [*(("ntrex/news", code, 500) for code in ("zh", "ja", "de")), ("zh-en/test", "zh", 0)],
)
def test_the_check_on_human_translations(data, corpus, language, first, backwards):
    codes = ["en", language] if backwards else [language, "en"]
    sides = [(data / f"{corpus}.{code}").read_text("utf-8").splitlines()[first:] for code in codes]
    rates = measure(*sides, *codes)
    print(corpus, *codes, rates)
    assert rates.false_alarms < 0.03
    assert rates.caught >= 0.95
