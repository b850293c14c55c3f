"""How the report and the summary say where a finding is."""

import json

import pytest

from sampan.infer.formats import FORMATS, Format
from sampan.infer.formats.record import Record, Written
from tests.support.jobs import Model
from tests.support.stubs import run
from tests.support.tables import NESTED, TABLES, read_rows, write_rows


def test_a_part_of_a_container_is_named_in_place_of_a_line(tmp_path, monkeypatch):
    def read(file, options):
        text = file.read().decode()
        yield Record(1, text, [text], lambda done: Written(done[0].text), location="slide 3")

    monkeypatch.setitem(FORMATS, "deck", Format(read))
    source, report = tmp_path / "a.deck", tmp_path / "report.jsonl"
    source.write_text("Room 7")
    for name in ("b.deck", "c.deck"):  # the second run must know the report for one
        summary = run(source, tmp_path / name, Model(), report=report)
    entry = json.loads(report.read_text())
    assert (entry["location"], "line" in entry) == ("slide 3", False)
    assert summary.report.first_places == {"number": "slide 3"}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("replace", [False, True])
def test_a_record_has_one_name_in_every_format_and_run(tmp_path, kind, replace):
    rows = [
        {"a": "a cat", "b": "room 7"},
        {"a": "a dog", "b": "a cow"},
        {"a": "a fox", "b": "day 7"},
    ]
    columns, name = ["a", "b"], "column"
    if kind in NESTED:
        rows, columns, name = [{"turns": [row]} for row in rows], ["**"], "path"
    source, report = write_rows(tmp_path / f"a.{kind}", rows), tmp_path / "report.jsonl"
    job = {"columns": columns, "replace": replace, "scores": True, "report": report}
    prefix = "turns.0." if kind in NESTED else ""
    for _ in range(2):  # the second reads the translations back
        run(source, tmp_path / "out", Model(), into_folder=True, **job)
        found = [(row["record"], row[name], row["translation"]) for row in read_rows(report)]
        assert found == [(0, f"{prefix}b", "ROOM"), (2, f"{prefix}b", "DAY")]
