import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import SampanError
from tests.support.documents import records, texts, written
from tests.support.stubs import run

PIECES = [*"ab好。 ,.-&♪[]", "I go", "...", "<i>", "</i>", "{\\an8}", "ANN: ", "男：", "(x)"]
LINES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip)
CUES = st.lists(st.lists(LINES, min_size=1, max_size=3).map("\n".join), max_size=6)
HOSTILE = st.lists(st.sampled_from([*'<>&*|"\\{}\n 1a', "<b>", "--->", "\n\n", "{\\b1}"])).map(
    "".join
)


def srt(*cues, every=2):
    times = [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in range(every * len(cues))]
    return "".join(
        f"{n + 1}\n{times[every * n]},000 --> {times[every * n + 1]},900\n{cue}\n\n"
        for n, cue in enumerate(cues)
    )


def vtt(*cues):
    return "WEBVTT\n\n" + re.sub(r"(:\d\d),(\d\d\d)", r"\1.\2", srt(*cues))


@pytest.mark.parametrize(
    ("cues", "sentences"),
    [
        (["We must take", "the dog out."], ["We must take the dog out."]),
        (["We must visit", "London, and", "I mean it."], ["We must visit London, and I mean it."]),
        (["Yes. We ask Mr.", "Hale. Go on."], ["Yes.", "We ask Mr. Hale.", "Go on."]),
        (["- Why?\n- We must", "go"], ["Why?", "We must go"]),
        (["We must...", "...go now."], ["We must go now."]),
        (["<i>We must</i>", "{\\an8}go <b>right now</b>"], ["We must go <1>right now</1>"]),
        (["我明天要去", "学校接孩子。"], ["我明天要去学校接孩子。"]),
        (["如果下雨，", "我们就回家"], ["如果下雨，我们就回家"]),
        (["私は犬を", "散歩させる"], ["私は犬を散歩させる"]),
        (["我要去\nI must go", "学校。\nto school."], ["我要去学校。", "I must go", "to school."]),
    ],
)
def test_a_sentence_across_cues_is_one_text(cues, sentences):
    code = "en" if cues[0].isascii() else "zh"
    assert texts(srt(*cues), "srt", source_language=code) == sentences


@pytest.mark.parametrize(
    "content",
    [
        srt("We must go.", "now."),
        srt("We must", "go now.", every=9),
        srt("We must", "- No."),
        srt("Not me.", "Ann did."),
        srt("Good day", "Thank you."),
        srt("We must...", "Go now."),
        srt("Chapter one", "The house is old."),
        srt("LONDON", "Nobody came."),
        srt("♪ We must ♪", "go now."),
        srt("We must", "[door slams]"),
        srt("we must go", "it is late"),
        srt("今天很冷", "你去哪儿？"),
        vtt("<v Ann>We must", "<v Bo>go now."),
    ],
)
def test_other_cues_are_not_joined(content):
    assert len(texts(content, "vtt" if content[0] == "W" else "srt")) == 2


@pytest.mark.parametrize("options", [{"raw": True}, {"wrapped": "no"}])
def test_joining_cues_can_be_prevented(options):
    assert texts(srt("We must", "go."), "srt", **options) == ["We must", "go."]


def test_only_the_crossing_sentence_is_shared_and_marks_stay_with_their_cues():
    words = {"We must go.": "Wir müssen jetzt alle gehen.", "No.": "Nein, ganz und gar nicht."}
    assert written(srt("<i>No. We must...</i>", "...go."), "srt", words.get) == srt(
        "<i>Nein, ganz und gar nicht. Wir müssen jetzt...</i>", "...alle gehen."
    )


def test_no_cue_is_left_empty_and_no_style_is_cut():
    assert written(srt("Of", "course", "not."), "srt", lambda _: "Nie.") == srt(*["Nie."] * 3)
    assert written(srt("We go", "<i>far</i> away."), "srt", lambda _: "<1>Sehr weit</1> weg.") == (
        srt("<i>Sehr weit</i>", "weg.")
    )


@pytest.mark.parametrize(
    ("cue", "spoken"),
    [
        ("PILOT: Ready?\nMAN 2: Yes.", ["PILOT", "Ready?", "MAN 2", "Yes."]),
        ("Ann: Ready\nBo Li: Yes", ["Ann: Ready", "Bo Li: Yes"]),
        ("男：走吧\n女：好", ["男", "走吧", "女", "好"]),
        ("男：走吧 女：好", ["男", "走吧", "女", "好"]),
        ("-走吧 -好", ["走吧", "好"]),
        ("-走吧-好", ["走吧", "好"]),
        ("- Ready? - Yes.", ["Ready?", "Yes."]),
        ("- A well-known - or not - song.", ["A well-known - or not - song."]),
        ("[wind howls]\nCome in.", ["wind howls", "Come in."]),
        ("(sighs) Come\nin. [laughs]", ["sighs", "Come in.", "laughs"]),
        ("♪ Row the boat ♪\n♪ down the stream ♪", ["Row the boat", "down the stream"]),
        ("# Row the boat #\n# down the stream #", ["Row the boat", "down the stream"]),
        ("你吃什么\n我吃面", ["你吃什么", "我吃面"]),
        ("我明天要去\n学校。", ["我明天要去学校。"]),
        ("<i>Come</i>\n<i>in.</i>", ["Come in."]),
        ('{\\an8}<font color="red">Come</font>\n<font color="red">in.</font>', ["Come in."]),
        ("It is\n-5 now.", ["It is -5 now."]),
    ],
)
def test_speakers_captions_and_songs_are_apart(cue, spoken):
    assert texts(srt(cue), "srt") == spoken


def test_speakers_captions_and_songs_keep_their_lines_and_marks():
    cue = "[wind]\n- ANN: Go? - No.\n♪ la ♪\n♪ li ♪"
    assert written(srt(cue), "srt", str.upper) == srt(cue.upper())
    words = {"男": "Man.", "笑": "Laughs.", "走吧": "Go.", "女": "She is not a man."}
    assert written(srt("男：（笑）走吧\n女：走吧"), "srt", words.get) == srt(
        "Man: (Laughs) Go.\n女：Go."
    )
    assert written(srt("-走吧-走吧 -走吧"), "srt", words.get) == srt("-Go. -Go. -Go.")


def test_word_times_give_way_to_sentences():
    timed = vtt("We<00:00.500><c> must</c>", "<00:02.100>go <00:02.500>now.")
    assert texts(timed, "vtt") == ["We must go now."]
    assert written(timed, "vtt") == timed
    assert written(timed, "vtt", str.upper) == vtt("WE MUST", "GO NOW.")


def test_a_line_of_rolling_captions_is_the_same_each_time():
    rolling = vtt("We<00:00.500><c> must</c>", "We must", "We must\ngo<00:05.000><c> now.</c>")
    assert written(rolling, "vtt", str.upper) == vtt("WE MUST", "WE MUST", "WE MUST\nGO NOW.")


@pytest.mark.parametrize(("build", "name"), [(srt, "srt"), (vtt, "vtt")])
def test_a_blank_line_inside_a_cue_is_no_error(build, name):
    content = build("It is late,\n\nso go.", "\nYes.\n\n\n- No.")
    assert texts(content, name) == ["It is late, so go.", "Yes.", "No."]


@pytest.mark.parametrize("head", ["2", "00:03 -> 00:04", "two\n00:03 -> 00:04"])
def test_a_cue_without_its_times_is_not_taken_for_more_of_the_last(head):
    with pytest.raises(SampanError, match="line 5: a cue lacks its line of times"):
        texts(f"{srt('Go.')}{head}\nYes.\n", "srt")


@pytest.mark.parametrize("time", ["00:00,01:000", "00.00:01,000", "1,2:3"])
def test_a_mistyped_time_names_its_line_or_is_kept(time):
    content = f"{srt('Go.')}2\n{time} --> 00:00:04,000\nYes.\n"
    with pytest.raises(SampanError, match=f"line 5: {time} is not a time"):
        texts(content, "srt")
    assert written(content, "srt", str.upper, keep_broken=True) == content.replace("Go", "GO")


def test_styles_may_come_back_in_another_order():
    content = srt("He <i>bought</i> a <b>house</b>.")
    expected = srt("Ein <b>Haus</b> <i>kaufte</i> er.")
    assert written(content, "srt", lambda _: "Ein <2>Haus</2> <1>kaufte</1> er.") == expected


def test_the_model_reads_webvtt_without_its_escapes():
    content = vtt("Tom &amp; Ann do R&D.")
    assert texts(content, "vtt") == ["Tom & Ann do R&D."]
    assert written(content, "vtt", lambda _: "R&D & <") == vtt("R&D &amp; &lt;")


def test_a_cue_of_invalid_bytes_spoils_no_other():
    content = srt("We must", "go \udcff", "now.")
    assert written(content, "srt", str.upper, keep_broken=True) == srt(
        "WE MUST", "go \udcff", "NOW."
    )


@given(CUES, st.sampled_from(["\n", "\r\n"]))
def test_cues_round_trip(cues, end):
    for content, name in [(srt(*cues), "srt"), (vtt(*cues), "vtt")]:
        assert written(content.replace("\n", end), name) == content.replace("\n", end)


@given(CUES, HOSTILE)
def test_hostile_text_changes_no_cue_and_adds_no_tag(cues, hostile):
    def outline(content, name):
        found = records(content, name, wrapped="no")
        return [(own.raw.split("\n")[:2], own.raw.count("\n") > 2) for own in found]

    for content, name in [(srt(*cues), "srt"), (vtt(*cues), "vtt")]:
        output = written(content, name, lambda _: f"x{hostile}x")
        assert outline(output, name) == outline(content, name)
        assert "<b>" not in output
        assert name == "vtt" or "{\\b1}" not in output


def test_a_rerun_reports_on_joined_cues_as_the_first_run_did(tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "a.srt").write_text(srt("We need", "all 7 boats.", "Go.", "Take 7 now."))
    for skipped in (0, 1):
        settings = {"model": lambda text: text.upper().replace("7 ", ""), "report": tmp_path / "r"}
        assert run(source, tmp_path / "out", **settings).skipped == skipped
        findings = map(json.loads, (tmp_path / "r").read_text().splitlines())
        assert [(own["line"], own["source"], own["translation"]) for own in findings] == [
            (1, "We need all 7 boats.", "WE NEED ALL BOATS."),
            (13, "Take 7 now.", "TAKE NOW."),
        ]


def test_ruby_at_the_edge_of_a_cue_leaves_no_stray_tag(tmp_path):
    source, output = tmp_path / "a.vtt", tmp_path / "b.vtt"
    source.write_text(vtt("<i><ruby>Cats<rt>x</rt></ruby> eat <ruby>fish<rt>y</rt></ruby></i>"))
    run(source, output)
    assert output.read_text() == vtt("<i>CATS EAT FISH</i>")


def test_a_sentence_is_cut_where_its_source_was(tmp_path):
    source, output = tmp_path / "in.srt", tmp_path / "out.srt"
    source.write_text(srt("We need", "extraordinarily good tea."))
    lexicon = {"Wir": "we", "benötigen": "need", "dringend": "need", "sehr": "extraordinarily"}
    lexicon |= {"guten": "good", "Tee": "tea"}
    run(source, output, lambda _: "Wir benötigen dringend sehr guten Tee.", {"lexicon": lexicon})
    assert output.read_text() == srt("Wir benötigen dringend", "sehr guten Tee.")
