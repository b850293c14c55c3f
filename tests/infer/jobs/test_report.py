"""How the report and the summary say where a finding is."""

import json

from sampan.infer.formats import FORMATS, Format
from sampan.infer.formats.record import Record, Written
from tests.support.jobs import Model
from tests.support.stubs import run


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
