"""Jobs that a released Sampan left must go on, or open whole. Never rewrite these fixtures."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sampan.infer import Translator
from sampan.infer.jobs.job import Job, run_job
from tests.support.stubs import stub

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
WITH_COLUMNS = ["csv", "jsonl", "json", "parquet"]
WORDS = {"The": "Das", "the": "das", "is in room": "ist im Raum", "See": "Siehe", "and": "und"}


def run(root, source, output):
    job = Job(inputs=[root / source], output=root / output, report=root / "new", columns=["text"])
    return run_job(job, lambda: Translator(FORMAT_1 / "bundle", device="cpu"))


def read(path):
    """A file's lines, without a report's reasons or numbers of records, which have changed."""
    text = re.sub(r'"record": \d+, |"path": "\d+\.text", ', "", path.read_text())
    return [line.partition(', "reason": ')[0] for line in text.splitlines()]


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


class Model:
    """The model that wrote the jobs of format 2. It loses every 7, which the reports list."""

    def __init__(self):
        self.seen = []

    def __call__(self, text):
        self.seen.append(text)
        for word, translation in WORDS.items():
            text = text.replace(word, translation)
        return text.replace("7", "")


def go_on(root, source="in", output="out", options=None, **job):
    """Run a job of format 2 again, and return its summary and what the model was given."""
    job, model = (
        Job(inputs=[root / source], output=root / output, report=root / "new", **job),
        Model(),
    )
    return run_job(job, lambda: stub(model, **options or {})), " ".join(model.seen)


def stored(name, tmp_path):
    return Path(shutil.copytree(FORMAT_2 / name, tmp_path / name))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".sampan" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def claim(root, name):
    """Make a journal know its input by the path that it has here, as if the job had run here."""
    journal = root / "out" / ".sampan" / f"{name}.sampan-journal"
    first, rest = journal.read_text().split("\n", 1)
    head = json.loads(first)
    path = os.path.realpath(root / "in" / name)
    head["source"] = hashlib.sha256(f"{head['salt']}{path}".encode()).hexdigest()
    journal.write_text(f"{json.dumps(head)}\n{rest}")


@pytest.mark.parametrize("kind", ["txt", "md", "html", "po", "srt", "ass", *WITH_COLUMNS])
def test_an_unfinished_file_of_format_2_goes_on(tmp_path, kind):
    root = stored("unfinished-files", tmp_path)
    columns = ["text"] if kind in WITH_COLUMNS else []
    summary, seen = go_on(root, f"in.{kind}", f"out.{kind}", columns=columns)
    assert summary.errors == []
    assert "cow" in seen
    assert "dog" not in seen
    content = pq.read_table if kind == "parquet" else Path.read_bytes
    assert content(root / f"out.{kind}") == content(root / f"whole.{kind}")
    assert read(root / "new") == read(root / f"report-{kind}.jsonl")
    assert {path.suffix for path in root.glob(f"out.{kind}.*")} <= {".sampan-ledger"}


def test_a_page_that_stopped_within_what_is_now_one_block_begins_again(tmp_path):
    root = stored("unfinished-shortcode", tmp_path)
    for output in ("out.md", "whole.md"):
        assert go_on(root, "in.md", output)[0].errors == []
    assert (root / "out.md").read_text() == (root / "whole.md").read_text()


def test_an_unfinished_folder_of_format_2_goes_on(tmp_path):
    root = stored("unfinished-folder", tmp_path)
    summary, _ = go_on(root)
    assert (summary.skipped, summary.finished, summary.errors) == (1, 3, [])
    whole = FORMAT_2 / "unfinished-files"
    expected = {
        name: (whole / f"whole{name[1:]}").read_bytes() for name in ("a.md", "b.txt", "d.srt")
    }
    assert contents(root / "out") == expected | {"c.css": (root / "in/c.css").read_bytes()}
    assert len(read(root / "new")) == 9


def test_a_finished_folder_of_format_2_is_skipped_and_reported(tmp_path):
    root = stored("finished-folder", tmp_path)
    before = contents(root / "out")
    summary, seen = go_on(root)
    assert (summary.skipped, summary.copied_files.total(), summary.errors, seen) == (4, 4, [], "")
    assert contents(root / "out") == before
    new, old = read(root / "new"), read(root / "report.jsonl")
    assert (new[0], new[3:]) == (old[0], old[3:])
    assert all('"translation": null' in entry for entry in new[1:3])  # from the edit onwards


def test_a_finished_folder_of_format_2_follows_its_inputs_and_keeps_its_edits(tmp_path):
    root = stored("finished-folder", tmp_path)
    before = contents(root / "out")
    for name in ("guide.md", "style.css", "empty.css", "edited.html", "edited.js"):
        claim(root, name)
        (root / "in" / name).write_text("The end\n")
    summary, _ = go_on(root)
    assert [Path(str(error).split()[0]).name for error in summary.errors] == ["edited.js"]
    changed = {"guide.md": b"Das end\n", "style.css": b"The end\n", "empty.css": b"The end\n"}
    changed |= {"edited.html": b"Das end\n", "edited.html.earlier-1": before["edited.html"]}
    assert contents(root / "out") == before | changed


def test_a_folder_of_format_2_is_taken_over_and_then_updated(tmp_path):
    root = stored("finished-folder", tmp_path)
    (root / "out/guide.md").write_text((root / "out/guide.md").read_text().replace("cow", "Kuh"))
    before = contents(root / "out")
    go_on(root)
    for name, added in [("guide.md", "\nThe end\n"), ("edited.html", "<p>The end</p>")]:
        (root / "in" / name).write_text((root / "in" / name).read_text() + added)
    summary, seen = go_on(root)
    assert (summary.errors, seen.count("The end"), "cow" in seen) == ([], 1, False)
    after = contents(root / "out")
    assert b"Kuh" in after["guide.md"]
    page = after["edited.html"].replace(b'<meta charset="utf-8" />', b"")
    assert page == before["edited.html"] + b"<p>Das end</p>"
    # A journal cannot tell what was changed between the blocks.
    assert all(after[f"{name}.earlier-1"] == before[name] for name in ("guide.md", "edited.html"))


def test_a_folder_of_format_2_takes_a_new_model_and_keeps_its_edits(tmp_path):
    root = stored("finished-folder", tmp_path)
    edited = (root / "out/edited.html").read_bytes()
    summary, seen = go_on(root, options={"digest": "two"})
    assert (summary.errors, summary.updates.causes, "cow" in seen) == ([], {"model": 4}, True)
    assert [
        line for line in edited.splitlines() if line not in (root / "out/edited.html").read_bytes()
    ] == []


def test_a_folder_of_format_1_takes_a_glossary_and_follows_its_source(folder):
    journal = folder / "out" / ".sampan" / "deep" / "b.jsonl.sampan-journal"
    journal.write_text(journal.read_text().replace("/srv/example/finished-folder", str(folder)))
    (folder / "in/deep/b.jsonl").rename(folder / "in/b.jsonl")
    (folder / "out/a.txt").write_text("mine")
    job = Job(inputs=[folder / "in"], output=folder / "out", columns=["text"])
    summary = run_job(
        job, lambda: Translator(FORMAT_1 / "bundle", device="cpu", glossary={"fig": "kab"})
    )
    assert (summary.errors, summary.updates.spared, summary.updates.causes) == (
        [],
        1,
        {"glossary": 2},
    )
    assert summary.updates.renamed == {folder / "out/deep/b.jsonl": folder / "out/b.jsonl"}
    assert (folder / "out/a.txt").read_text() == "mine"


def test_ledgers_of_format_1_still_tell_corrections_from_changes(tmp_path):
    root = Path(shutil.copytree(FORMAT_1 / "ledgers", tmp_path / "job"))
    for source in (root / "in").iterdir():
        source.write_text(source.read_text().replace("is large", "is small"))
    read = []
    job = Job(inputs=[root / "in"], output=root / "out", columns=["**"], replace=True)
    summary = run_job(job, lambda: stub(lambda text: read.append(text) or text.upper()))
    assert (summary.errors, set(read)) == ([], {"The garden is small."})
    outputs = [path.read_text() for path in (root / "out").iterdir() if path.is_file()]
    assert ["Unlock the" in text and "IS SMALL" in text for text in outputs] == [True] * 4
