"""Jobs that a released Sampan left must go on, or open whole. Never rewrite these fixtures."""

import os
import shutil
from pathlib import Path

import pytest

from sampan.infer import Translator
from sampan.infer.jobs.job import Job, run_job

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def run(root, source, output):
    job = Job(inputs=[root / source], output=root / output, report=root / "new", columns=["text"])
    return run_job(job, lambda: Translator(FORMAT_1 / "bundle", device="cpu"))


def read(path):
    """A file's lines, without a report's reasons, whose wording may change."""
    return [line.partition(', "reason": ')[0] for line in path.read_text().splitlines()]


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1 / "finished-folder", tmp_path / "job"))


def test_an_unfinished_file_of_format_1_goes_on(tmp_path, caplog):
    caplog.set_level("INFO")
    root = Path(shutil.copytree(FORMAT_1 / "unfinished-file", tmp_path / "job"))
    assert run(root, "in.csv", "out.csv").errors == []
    assert "from line 7" in caplog.text
    for new, old, kept in [("out.csv", "whole.csv", 6), ("new", "report.jsonl", 5)]:
        lines, expected = read(root / new), read(root / old)
        assert (lines[:kept], len(lines)) == (expected[:kept], len(expected))
    assert not list(root.glob("out.csv.*"))


def test_a_finished_folder_of_format_1_is_skipped_and_reported(folder):
    for _ in range(2):  # the second run reads the journals that the first has rewritten
        summary = run(folder, "in", "out")
        assert (summary.skipped, summary.lines, summary.errors) == (3, 10, [])
        assert read(folder / "new") == read(folder / "report.jsonl")


def test_every_journal_of_format_1_in_the_folder_loses_its_text_and_path(folder):
    def journals():
        return "".join(path.read_text() for path in folder.rglob("*.sampan-journal"))

    private = ["/srv/example", "fljl", "fig 12", "kfkkbflkdklbkebabbek"]
    assert all(text in journals() for text in private)
    run(folder, "in/deep/b.jsonl", "out")
    assert not any(text in journals() for text in private)


def test_a_journal_of_format_1_still_knows_its_input_by_its_path(folder):
    journal = folder / "out" / ".sampan" / "a.txt.sampan-journal"
    journal.write_text(journal.read_text().replace("/srv/example/finished-folder", str(folder)))
    for name in ("a.txt", "c.srt"):
        (folder / "in" / name).write_text("")
    assert ["c.srt exists" in str(error) for error in run(folder, "in", "out").errors] == [True]
    assert (folder / "out" / "a.txt").read_text() == ""


@pytest.mark.parametrize("edited", [False, True])
def test_an_interrupted_restart_of_format_1_replaces_only_an_older_output(folder, edited):
    for suffix in ("partial", "sampan-journal"):
        (folder / "out" / ".sampan" / f"a.txt.{suffix}").write_text("")
    (output := folder / "out" / "a.txt").write_text("earlier")
    os.utime(output, (0, output.stat().st_mtime + (60 if edited else -60)))
    assert len(run(folder, "in", "out").errors) == edited
    assert (output.read_text() == "earlier") == edited
