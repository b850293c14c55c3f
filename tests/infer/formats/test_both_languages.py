"""Plain text and subtitles with each translation below its source."""

import textwrap

import pytest

from sampan.infer import SampanError
from tests.support.jobs import Model
from tests.support.stubs import run
from tests.support.tables import read_rows

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
NEXT_CUE = "2\n00:00:02,100 --> 00:00:03,000\n"
EVENT = "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,"
WRAPPED = textwrap.fill("We went down to the river every day, and we came back late.", 30)


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.txt", "A cat.\r\n\r\n  A dog.", "A cat.\nA CAT.\n\n  A dog.\n  A DOG.\n"),
        ("a.txt", "```\nx = f(1)\n```\nRun it.\n", "```\nx = f(1)\n```\nRun it.\nRUN IT.\n"),
        ("a.txt", f"{WRAPPED}\n", f"{WRAPPED}\n{WRAPPED.upper()}\n"),
        ("a.srt", CUE + "{\\an8}<i>A cat.</i>", CUE + "{\\an8}<i>A cat.</i>\n<i>A CAT.</i>\n"),
        ("a.srt", f"{CUE}- Go?\n- No.\n", f"{CUE}- Go?\n- No.\n- GO?\n- NO.\n"),
        ("a.srt", f"{CUE}♪ ♪\n", f"{CUE}♪ ♪\n"),
        (
            "a.vtt",
            f"WEBVTT\n\n{CUE}We must take\n\n{NEXT_CUE}the dog out.\n",
            f"WEBVTT\n\n{CUE}We must take\nWE MUST TAKE\n\n{NEXT_CUE}the dog out.\nTHE DOG OUT.\n",
        ),
        ("a.ass", f"{EVENT}A cat.\n", f"{EVENT}A cat.\\NA CAT.\n"),
        ("a.ass", EVENT + r"A cat.{\i1}", EVENT + r"A cat.{\i1}\N{\r}A CAT.{\i1}" + "\n"),
        ("a.ass", EVENT + r"Stop{\p1}m 0 0", EVENT + r"Stop{\p1}m 0 0{\p0}\N{\r}STOP" + "\n"),
    ],
)
def test_a_translation_follows_its_source(tmp_path, name, source, expected):
    (tmp_path / name).write_bytes(source.encode())
    run(tmp_path / name, tmp_path / f"new-{name}", bilingual=True, wrapped="yes")
    assert (tmp_path / f"new-{name}").read_bytes().decode() == expected


def test_a_later_report_takes_no_source_for_a_translation(tmp_path):
    (source := tmp_path / "a.txt").write_text("a cat\na dog\nroom 7\n")
    job = {"into_folder": True, "bilingual": True, "report": tmp_path / "report.jsonl"}
    for translation in ("ROOM", None):
        run(source, tmp_path / "out", Model(), **job)
        assert [row["translation"] for row in read_rows(job["report"])] == [translation]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("a.po", {}, "--bilingual is for .*srt"), ("a.txt", {"n_best": 2}, "no place for candidates")],
)
def test_what_has_no_bilingual_form_is_refused(tmp_path, name, options, message):
    (tmp_path / name).write_text('msgid "a cat"\nmsgstr ""\n')
    with pytest.raises(SampanError, match=message):
        run(tmp_path / name, tmp_path / f"new-{name}", options=options, bilingual=True)
