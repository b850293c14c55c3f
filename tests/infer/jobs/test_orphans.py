"""An output folder follows its source."""

import os

import pytest

from sampan.cli.summary import print_summary
from sampan.infer.jobs.job import Job
from tests.support.jobs import Model
from tests.support.stubs import run

LONG = "长" * 80
FILES = {"keep.md": "stay\n", "deep/a.md": "one\n\ntwo\n\nsix\n", "b.txt": "ten\n", "c.png": "x"}


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    source, output = tmp_path / "one" / "in", tmp_path / "one" / "out"
    (source / "deep").mkdir(parents=True)
    for name, content in (FILES | {f"{LONG}.md": "long\n"}).items():
        (source / name).write_text(content)
    run(source, output)
    (tmp_path / "one").rename(tmp_path / "clone")
    return tmp_path / "clone" / "in", tmp_path / "clone" / "out"


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def test_an_output_whose_input_is_gone_is_named_and_removed(folders, caplog):
    caplog.set_level("INFO")
    source, output = folders
    for name in ("deep/a.md", "b.txt", "c.png", f"{LONG}.md"):
        (source / name).unlink()
    (output / "mine.md").write_text("mine")
    print_summary(run(source, output), Job())
    assert names(output) == {"keep.md", "mine.md", ".sampan", ".sampan/keep.md.sampan-ledger"}
    assert f"Removed 4 outputs whose input is gone: {output / 'b.txt'}" in caplog.text


def test_an_edited_one_is_named_and_stays_even_after_an_update(folders):
    source, output = folders
    (output / "b.txt").write_text("zehn\n")
    (output / "deep/a.md").write_text("eins\n\nTWO\n\nSIX\n")
    (source / "deep/a.md").write_text("one\n")
    run(source, output)
    for name in ("deep/a.md", "b.txt"):
        (source / name).unlink()
    assert run(source, output).updates.orphans == [output / "b.txt", output / "deep/a.md"]
    assert (output / "deep/a.md").read_text() == "eins\n"


def test_what_is_left_out_or_is_another_jobs_stays(folders):
    source, output = folders
    (other := source.with_name("other")).mkdir()
    (other / "z.md").write_text("other\n")
    (source / "show.en.txt").write_text("named\n")
    run(source, output)
    run(other, output)
    before = names(output)
    for job in (
        run(source, output, include=["keep.md"]),
        run(source / "keep.md", output),
        run(other, output),
    ):
        assert (job.updates.removed, job.updates.orphans) == ([], [])
    assert names(output) == before
    (source / "show.en.txt").unlink()
    assert run(source, output).updates.removed == [output / "show.de.txt"]


@pytest.mark.parametrize("added", ["", "\nnew\n"])
def test_a_renamed_input_keeps_its_corrections(folders, added):
    source, output = folders
    (output / "deep/a.md").write_text("eins\n\nTWO\n\nSIX\n")
    (output / "b.txt").write_text("zehn\n")
    (source / "deep/a.md").unlink()
    (source / "z.md").write_text(FILES["deep/a.md"] + added)
    (source / "b.txt").rename(source / "y.txt")
    updates = run(source, output, model := Model()).updates
    assert (model.seen, updates.copies, updates.orphans) == (added.split(), {}, [])
    assert updates.renamed == {
        output / "deep/a.md": output / "z.md",
        output / "b.txt": output / "y.txt",
    }
    assert (output / "z.md").read_text() == "eins\n\nTWO\n\nSIX\n" + added.upper()
    assert ((output / "y.txt").read_text(), (output / "deep").exists()) == ("zehn\n", False)
    assert run(source, output).skipped == 4


def test_an_output_that_must_change_its_name_keeps_its_corrections(folders):
    source, output = folders
    (source / "z.en.md").write_text("page\n")
    run(source, output)
    (output / "z.de.md").write_text("Seite\n")
    (source / "keep.md").write_text("[stay](z.en.md)\n")  # so its name may no longer change
    run(source, output)
    assert [path.read_text() for path in output.glob("z.*")] == ["Seite\n"]


@pytest.mark.parametrize("added", ["", "\nnew\n"])
def test_an_output_may_be_renamed_together_with_its_input(folders, added):
    source, output = folders
    (output / "deep/a.md").write_text("eins\n\nTWO\n\nSIX\n")
    (source / "deep/a.md").write_text(FILES["deep/a.md"] + added)
    for folder in folders:
        (folder / "deep/a.md").rename(folder / "z.md")
        (folder / "b.txt").rename(folder / "y.txt")
    assert (run(source, output, model := Model()).updates.copies, model.seen) == ({}, added.split())
    assert (output / "z.md").read_text() == "eins\n\nTWO\n\nSIX\n" + added.upper()


def test_a_job_on_a_subfolder_takes_no_output_away(folders):
    source, output = folders
    run(source / "deep", output)
    assert (output / "deep/a.md").exists()


def test_a_source_folder_is_followed_under_a_new_name(folders):
    source, output = folders
    run(source := source.rename(source.with_name("docs")), output)
    for name in ("keep.md", "b.txt", "c.png"):
        (source / name).unlink()
    assert len(run(source, output).updates.removed) == 3


def test_a_copy_that_has_changed_as_its_input_has_is_still_a_copy(folders):
    for folder in folders:
        (folder / "c.png").write_text("y")
    run(*folders)
    (folders[0] / "c.png").write_text("z")
    run(*folders)
    assert (folders[1] / "c.png").read_text() == "z"
