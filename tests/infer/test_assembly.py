from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import Flag
from sampan.infer.engine.search import Hypothesis
from sampan.infer.text.assembly import Assembler
from sampan.infer.text.languages import Language


def translate(line, source, target, model="[{}]".format, raw=False, capped=False):
    codec = SimpleNamespace(
        source=Language(source), target=Language(target), encode=lambda text: [text], decode=model
    )
    assembler = Assembler(codec)
    sentences = assembler.take_apart(line, raw)
    found = (Hypothesis(s, -1.0, capped) for sentence in sentences for s in sentence.segments)
    return assembler.put_together(line, sentences, found)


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
        ("mul", "en", "Oui. Non.", "[Oui.] [Non.]"),
        ("zh", "en", "—— 12:30 ……", "—— 12:30 ……"),
    ],
)
def test_each_sentence_is_translated_in_its_place(source, target, line, expected):
    assert translate(line, source, target).text == expected


def test_raw_keeps_the_line_whole():
    assert translate(" 天黑了。回家吧！\n", "zh", "en", raw=True).text == " [天黑了。回家吧！]\n"


@given(st.text() | st.text('aB好。.?! \t"“”「」と😀'), st.sampled_from(["zh", "en", "ja"]))
def test_a_model_that_changes_nothing_loses_nothing(line, language):
    result = translate(line, language, language, model=str)
    assert result.text.replace(" ", "") == line.replace(" ", "")


def test_a_long_line_keeps_every_sentence_end():
    result = translate("天快要黑了吧。" * 20_000, "zh", "zh")
    assert result.text == "[天快要黑了吧。]" * 20_000


def test_doubtful_results_are_flagged():
    assert translate("Go.", "en", "de", capped=True).flags == (Flag.CAPPED,)
    assert translate("Go.", "en", "de", model=lambda _: "") == ("Go.", -1, (Flag.UNTRANSLATED,))
