import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer.text.sentences import split_line
from tests.support.stubs import translate


@pytest.mark.parametrize(
    ("source", "target", "line", "expected"),
    [
        ("zho_Hans", "en", "天黑了。回家吧！好吗？", "[天黑了。] [回家吧！] [好吗？]"),
        ("en", "cmn_Hans", "It is dark. Go home.", "[It is dark.][Go home.]"),
        ("en", "de", "Mr. Wu owes 2.50 on lot No. 9.", "[Mr. Wu owes 2.50 on lot No. 9.]"),
        ("zh", "en", "我说：“等等。”他停下了。", "[我说：“等等。”] [他停下了。]"),
        ("zh", "en", "我说：“等等。别走。”", "[我说：“等等。] [别走。”]"),
        ("en", "de", '"Why?" she asked. "Stay. Eat."', '["Why?" she asked.] ["Stay.] [Eat."]'),
        ("ja", "zh", "「寒い。」と言った。雪だ。", "[「寒い。」と言った。][雪だ。]"),
        ("en", "de", "  Left\tright\u2028down\rup ", "  [Left]\t[right]\u2028[down]\r[up] "),
        ("en", "de", "2. Shut the lid.", "2. [Shut the lid.]"),
        ("en", "de", 'He said "O.K., go".', '[He said "O.K., go".]'),
        ("zh", "en", "他走了。3天后回来。iPad丢了。", "[他走了。] [3天后回来。] [iPad丢了。]"),
        ("zh", "en", "他问“好吗？”，然后走了。", "[他问“好吗？”，然后走了。]"),
        ("ja", "zh", "『夏へ。』を見た。", "[『夏へ。』を見た。]"),
        ("zh", "en", "Thank you! 好的。", "Thank you! [好的。]"),
        ("en", "de", "你好。", "你好。"),
        ("zh-Latn", "en", "Ni hao.", "[Ni hao.]"),
        ("zh", "en", "好的。OK", "[好的。] OK"),
        ("en", "de", "## Tools", "## [Tools]"),
        ("en", "de", "  - Buy nails.", "  - [Buy nails.]"),
        ("en", "de", "We won. 🏆 <i>Come over.</i>", "[We won.] 🏆 <i>[Come over.]</i>"),
        ("zh", "en", "<li>苹果</li><li>梨</li>", "<li>[苹果]</li><li>[梨]</li>"),
        ("en", "de", "The pump\0 runs.", "[The pump  runs.]"),
        ("en", "de", "She said, ‘Don’t go. Sit down.’", "[She said, ‘Don’t go.] [Sit down.’]"),
        ("en", "de", "(It rains. We stay.)", "[(It rains.] [We stay.)]"),
        ("mul", "en", "Oui. Non.", "[Oui.] [Non.]"),
        ("zh", "en", "—— 12:30 ……", "—— 12:30 ……"),
    ],
)
def test_each_sentence_is_translated_in_its_place(source, target, line, expected):
    assert translate(line, "[{}]".format, source, target).text == expected


def test_raw_keeps_the_line_whole():
    assert (
        translate(" 天黑了。回家吧！\n", "[{}]".format, "zh", "en", raw=True).text
        == " [天黑了。回家吧！]\n"
    )


@given(
    st.text() | st.text('aB好。.?! \t"“”「」と😀<>/{}%s@-\ud83d'),
    st.sampled_from(["zh", "en", "ja"]),
)
def test_sentences_and_gaps_add_up_to_the_line(line, language):
    sentences, gaps, _ = split_line(line, language)
    assert "".join(map(str.__add__, gaps, [*(s.text for s in sentences), ""])) == line


def test_a_long_line_keeps_every_sentence_end():
    result = translate("天快要黑了吧。" * 20_000, "[{}]".format, "zh", "zh")
    assert result.text == "[天快要黑了吧。]" * 20_000


@pytest.mark.parametrize(
    ("target", "written", "expected"),
    [
        ("zh", "对, 很 晚 了. 行吗?", "对，很晚了。行吗？"),
        ("ja", "はい, そうです!", "はい、そうです！"),
        ("zh", "9:30 用 Python 3.11 付 1,000 元...", "9:30 用 Python 3.11 付 1,000 元..."),
    ],
)
def test_chinese_and_japanese_get_their_own_punctuation(target, written, expected):
    assert translate("Yes", lambda _: written, "en", target).text == expected
