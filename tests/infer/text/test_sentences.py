import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sampan.infer.text.marked import Marked
from sampan.infer.text.sentences import split_text
from sampan.infer.text.spans.finder import Findings
from sampan.infer.writing.punctuation import to_ascii
from sampan.infer.writing.sentences import ends_sentence
from tests.support.stubs import translate


def sentences_of(line):
    split = split_text(Findings(Marked.of(line), "en"), "en", "de")
    return [str(sentence.marked) for sentence in split.sentences]


@pytest.mark.parametrize(
    ("source", "target", "line", "expected"),
    [
        ("zho_Hans", "en", "天黑了。回家吧！好吗？", "[天黑了。] [回家吧！] [好吗？]"),
        ("en", "cmn_Hans", "It is dark. Go home.", "[It is dark.][Go home.]"),
        ("en", "de", "Mr. Wu owes 2.50 on lot No. 9.", "[Mr. Wu owes 2.50 on lot No. 9.]"),
        ("zh", "en", "我说：“等等。”他停下了。", "[我说：“等等。”] [他停下了。]"),
        ("zh", "en", "我说：“等等。别走。”", '[我说：] "[等等。] [别走。]"'),
        ("en", "de", '"Why?" she asked. "Stay. Eat."', '["Why?" she asked.] "[Stay.] [Eat.]"'),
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
        ("en", "de", "She said, ‘Don’t go. Sit down.’", "[She said, ‘Don’t go.] [Sit down.]’"),
        ("en", "de", "(It rains. We stay.)", "([It rains.] [We stay.])"),
        ("zh", "en", "算了……我们走吧。", "[算了……] [我们走吧。]"),
        ("zh", "en", "有梨、桃……等水果。", "[有梨、桃……等水果。]"),
        ("zh", "en", "外面下雨了 带上伞", "[外面下雨了] [带上伞]"),
        ("zh", "ja", "外面下雨了 带上伞", "[外面下雨了] [带上伞]"),
        ("zh", "en", "我们 明天 去 北京 开会", "[我们 明天 去 北京 开会]"),
        ("zh", "en", "他读了《走吧。别回头！》两遍。", "[他读了《走吧。别回头！》两遍。]"),
        ("zh", "en", '"走吧。"她说。', '"[走吧。]" [她说。]'),
        ("zh", "en", "（别担心。）「好。」", '([别担心。]) "[好。]"'),
        ("en", "ja", '"Wait." (Sit.)', "「[Wait.]」（[Sit.]）"),
        ("en", "de", "Nice socks.Too small!I left.", "[Nice socks.] [Too small!] [I left.]"),
        (
            "en",
            "de",
            "Ask Dr.Wu about java.util.List now.",
            "[Ask Dr.Wu about java.util.List now.]",
        ),
        ("en", "de", "Ito et al. [1998] found ice.", "[Ito et al. [1998] found ice.]"),
        ("en", "de", "Well done :)", "[Well done] :)"),
        ("en", "de", "- [x] Feed the cat", "- [x] [Feed the cat]"),
        ("zh", "en", "| 名字 |年龄|", "| [名字] |[年龄]|"),
        ("zh", "en", r"好。\n走吧。\t是", r"[好。]\n[走吧。]\t[是]"),
        (
            "en",
            "de",
            "Try:\n````\n```\nif a\n````\nDone.",
            "[Try:]\n````\n```\nif a\n````\n[Done.]",
        ),
        ("en", "de", "Try:\n```sh\ncut short", "[Try:]\n```sh\ncut short"),
        ("en", "de", "One\n\n~~~\n\nTwo\n\n~~~", "[One]\n\n~~~\n\n[Two]\n\n~~~"),
        ("en", "de", "So<PRE>a b\nc</pre>Yes", "[So]<PRE>a b\nc</pre>[Yes]"),
        ("en", "de", "So\n$$\nsum of all\n$$\nYes", "[So]\n$$\nsum of all\n$$\n[Yes]"),
        ("en", "de", "Call me. Ann is ill. Bo can't.", "[Call me.] [Ann is ill.] [Bo can't.]"),
        ("en", "de", 'No. "So am I. Ken. Go."', '[No.] "[So am I.] [Ken.] [Go.]"'),
        ("en", "de", "Ask Ann I. Wu about art. IV.", "[Ask Ann I. Wu about art. IV.]"),
        ("en", "de", "(It rains.) (Stay.) Bo left.", "([It rains.]) ([Stay.]) [Bo left.]"),
        ("en", "de", "We met (at last!) Bo.", "[We met (at last!) Bo.]"),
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
    st.text() | st.text('aB好。.?! \t"“”()（）《》：…「」と😀<>/{}%s@-*`$|[]\ud83d'),
    st.sampled_from(["zh", "en", "ja"]),
)
def test_sentences_and_gaps_add_up_to_the_line(line, language):
    findings = Findings(Marked.of(line), language)
    assume(str(findings.marked) == line)  # it has no spelling, and no word is cut
    split = split_text(findings, language, "de")
    whole = split.join([Marked.of(one.opening, one.marked, one.closing) for one in split.sentences])
    assert "".join(to_ascii(str(whole)).split()) == "".join(to_ascii(line).split())


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ('He said: "Go. Now."', ["Er sagte: „Geh.“", "Jetzt."], 'Er sagte: "Geh. Jetzt."'),
        ('He said: "Go. Now."', ["Er sagte: „Geh.", "Jetzt."], 'Er sagte: "Geh. Jetzt."'),
        ('"Go. Now," he said.', ["Geh.", "Jetzt, sagte er."], '"Geh. Jetzt," sagte er.'),
        ('He said, "I am tired."', ["Er sagte, er sei müde."], 'Er sagte, "er sei müde."'),
        ('"Why?" he said.', ["„Warum?“, sagte er."], "„Warum?“, sagte er."),
        ('"Go."', ['"Geh.'], '"Geh."'),
        ("He said, ‘Go. Now.’", ['Er sagte: "Geh.', "Jetzt."], "Er sagte: ‘Geh. Jetzt.’"),
        ("He said: 'Go.", ['Er sagte: "Geh.'], 'Er sagte: "Geh.'),
        ("(See below).", ["Siehe unten."], "(Siehe unten.)"),
        ('The "best" one.', ["Das beste."], "Das beste."),
    ],
)
def test_marks_that_enclose_a_sentence_come_back_paired(line, written, expected):
    sources = sentences_of(line)
    assert translate(line, dict(zip(sources, written, strict=True)).get).text == expected


@pytest.mark.parametrize(
    ("line", "read", "written", "expected"),
    [
        ("A win\u00addow\u200b, a ca&shy;f&eacute;", "A window, a café", "Fenster", "Fenster"),
        ("It isn&#39;t R&amp;D.", "It isn't R&D.", "C'est F&E.", "C&#39;est F&amp;E."),
        ("&quot;Stop.&quot;", "Stop.", "Halt.", "&quot;Halt.&quot;"),
        ("A &amp; B &lt; 3", "A & B X1 3", "A & B X1 3", "A &amp; B &lt; 3"),
        (r"It isn\'t.", "It isn't.", "Ce n'est pas.", r"Ce n\'est pas."),
        ("<ruby>Tokyo<rt>tk</rt></ruby>", "Tokyo", "Tokio", "Tokio"),
        ('<ruby lang="ja">Tokyo<rt id=a><b>tk</b></rt></ruby>', "Tokyo", "Tokio", "Tokio"),
        ("Use <rt> or <ruby> here", "Use X1 or X2 here", "X1 X2 hier", "<rt> <ruby> hier"),
        ("Save &As", "Save As", "Sichern als", "Sichern &als"),
        ("E&xit", "Exit", "Ende", "&Ende"),
        ("_Open...", "Open...", "打开...", "打开(_O)..."),
    ],
)
def test_the_model_reads_plain_text(line, read, written, expected):
    assert translate(line, {read: written}.get).text == expected


@pytest.mark.parametrize(
    "spelt",
    [
        "&lt;b&gt;",
        "&#60;b&#62;",
        "&#38;lt;",
        "&amp;&#108;t;",
        "<&#98;>",
        "<\u200bb>",
        "[a]&#40;b&#41;",
        "&excl;[a](b)",
        "%&#115;",
    ],
)
def test_a_spelling_never_becomes_markup(spelt):
    written = translate(f"Type {spelt} now.", lambda text: text.replace("now", "nun")).text
    assert written == f"Type {spelt} nun."


def test_what_is_copied_keeps_its_spelling():
    assert translate("caf&eacute; so\u00adup", source="zh").text == "caf&eacute; so\u00adup"
    assert translate("caf&eacute;\t好", source="zh").text == "caf&eacute;\t好"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<i>Go!</i>", True),
        ('"We left."', True),
        ("好。", True),
        ("Ask me.", True),
        ("Ask Mr.", False),
        ("and", False),
    ],
)
def test_whether_a_text_ends_a_sentence(text, expected):
    assert ends_sentence(text, "en") == expected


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


def test_a_speech_that_the_model_moved_and_closed_twice_keeps_its_place():
    result = translate("他说：“走吧。”", lambda _: '"Go"," he said.', source="zh", target="en")
    assert result.text == '"Go," he said.'


@pytest.mark.parametrize("gap", ["\xa0", "\u2009", "\u3000", "\x85", "😀", " 😀\xa0", "®"])
def test_anything_may_come_between_an_initial_and_its_stop(gap):
    assert sentences_of(f"A{gap}. Smith came. He left.")[-1] == "He left."
