import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import SampanError
from tests.support.documents import texts, written
from tests.support.markup import untranslated
from tests.support.stubs import run

HEAD = """[Script Info]
; a remark
Title: The house

[V4+ Styles]
Format: Name, Fontname
Style: Default,Arial

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,Not shown.
"""
DRAWING = r"{\p1}m 0 0 l 9 9{\p0}"
PIECES = [*"ab好。 ,.-", "I go", r"\N", r"\n", r"\h", r"{\i1}", r"{\i0}", "{a note}", DRAWING]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=6)
HOSTILE = st.lists(st.sampled_from([*'<*|"\\{}\n, N', r"{\b1}", r"{\0}", r"\N"])).map("".join)


def ass(*events):
    return HEAD + "".join(
        f"Dialogue: 0,0:00:{2 * n:02}.00,0:00:{2 * n + 1:02}.90,Default,Ann,0,0,0,,{text}\n"
        for n, text in enumerate(events)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"{\an8\pos(1,2)}Yes, it is {\i1}old{\i0}.", r"{\an8\pos(1,2)}YES, IT IS {\i1}OLD{\i0}."),
        (r"- Go?\N- No.", r"- GO?\N- NO."),
        (
            r"It is a very long way from here\Nto the sea.",
            r"IT IS A VERY LONG WAY\NFROM HERE TO THE SEA.",
        ),
        (
            r"Go {is this right, or should it be run\N} on.",
            r"GO {is this right, or should it be run\N} ON.",
        ),
        (rf"{DRAWING}A sign", rf"{DRAWING}A SIGN"),
        (r"{\pos(1,2)\p1}m 0 0 l 9 9", r"{\pos(1,2)\p1}m 0 0 l 9 9"),
        (r"{\k20}la{\kf30}li", r"{\k20}la{\kf30}li"),
        (r"My\hhouse\h\h\hyours", r"MY HOUSE\h\h\hYOURS"),
        (r"{\an7\pos(4,6)}Tea\NCheese\NCake", r"{\an7\pos(4,6)}TEA\NCHEESE\NCAKE"),
        (r"\h\hGo\N\N", r"\h\hGO\N\N"),
    ],
)
def test_only_the_words_of_dialogue_are_translated(tmp_path, text, expected):
    (tmp_path / "a.ass").write_text(ass(text))
    run(tmp_path / "a.ass", tmp_path / "out")
    assert (tmp_path / "out").read_text() == ass(expected)


def test_ssa_has_its_own_fields_and_keeps_its_mark_and_line_ends(tmp_path):
    head = "\ufeff[Events]\r\nFormat: Marked, End, Start, Text\r\n"
    head += "Dialogue: Marked=0,0:00:02.00,0:00:01.00,"
    (tmp_path / "a.ssa").write_bytes(f"{head}Yes, go.\r\n".encode())
    run(tmp_path / "a.ssa", tmp_path / "out")
    assert (tmp_path / "out").read_bytes().decode() == f"{head}YES, GO.\r\n"


def test_no_line_of_a_sign_is_joined_to_another():
    content = ass(r"Tea\NCake and", "more.").replace(",Default,Ann", ",Signs,Ann")
    assert texts(content, "ass") == ["Tea", "Cake and", "more."]


def test_karaoke_is_counted():
    assert untranslated(ass("We must", r"{\k20}la", "go."), "ass") == {"KARAOKE": 1}


def test_a_sentence_crosses_the_lines_of_one_speaker_only():
    content = ass("We must", "go now.")
    assert texts(content, "ass") == ["We must go now."]
    assert written(content, "ass", str.upper) == ass("WE MUST", "GO NOW.")
    assert texts(content.replace("Ann", "Bo", 1), "ass") == ["We must", "go now."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEAD}Dialogue: 0,0:00:01.00,Go.\n", "line 12: a line of dialogue must have the fields"),
        (f"{HEAD}Dialogue: 0,0:0x:01.00,0:00:02.00,A,,0,0,0,,Go.\n", "a start and an end such as"),
        ("1\n00:00:01,000 --> 00:00:02,000\nGo.\n", "line 1: an ASS or SSA file begins with"),
    ],
)
def test_a_broken_file_names_its_place(content, message):
    with pytest.raises(SampanError, match=message):
        texts(content, "ass")


@given(TEXTS, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_ass_round_trips(events, end, mark):
    content = mark + ass(*events).replace("\n", end)
    assert written(content, "ass") == content


@given(TEXTS, HOSTILE)
def test_hostile_text_changes_no_field_and_adds_no_override(events, hostile):
    content = ass(*events)
    output = written(content, "ass", lambda text: f"{text} x{hostile}")
    for before, after in zip(content.split("\n"), output.split("\n"), strict=True):
        assert after.split(",")[:9] == before.split(",")[:9]
        assert after.lower().count("\\n") <= before.lower().count("\\n")
        assert after.count(DRAWING) == before.count(DRAWING)
        assert set(re.findall(r"\{[^}]*\}?", after)) <= set(re.findall(r"\{[^}]*\}?", content))
