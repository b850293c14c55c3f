"""The states of outputs, their names, and their side files."""

import os
import signal
import subprocess
import sys

import pytest

from sampan.infer import SampanError, Translation, window
from sampan.infer.formats.record import Record
from sampan.infer.jobs.findings import Copied, write_records
from sampan.infer.jobs.outputs.history import read_history
from sampan.infer.jobs.outputs.partial import PartialFile
from sampan.infer.jobs.outputs.states import State
from sampan.infer.jobs.side_files import SideFiles
from tests.support.jobs import Model
from tests.support.stubs import run


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("one\ntwo\n")
    return tmp_path / "in", tmp_path / "out"


def bring_about(state, source, output):
    if state is State.UNFINISHED:
        with pytest.raises(KeyboardInterrupt):
            run(source, output, Model(stop_at="two"))
    elif state in (State.FINISHED, State.EDITED):
        run(source, output)
    if state in (State.EDITED, State.FOREIGN):
        output.mkdir(exist_ok=True)
        (output / "a.txt").write_text("mine")


# For each state: what is translated, or the error, after no change, a new input and a new model.
OUTCOMES = {
    State.NEW: (["one", "two"], ["six", "two"], ["one", "two"]),
    State.UNFINISHED: (["two"], "input has changed", "model has changed"),
    State.FINISHED: ([], ["six", "two"], ["one", "two"]),
    State.EDITED: ([], "has been edited", []),
    State.FOREIGN: ("is not the translation",) * 3,
}


@pytest.mark.parametrize("state", State)
@pytest.mark.parametrize("change", ["nothing", "input", "model"])
def test_what_a_run_does_with_each_state(folders, state, change):
    source, output = folders
    bring_about(state, source, output)
    assert read_history(output / "a.txt", SideFiles.in_folder(output, "a.txt")).state is state
    if change == "input":
        (source / "a.txt").write_text("six\ntwo\n")
    options, model = {"digest": "two"} if change == "model" else {}, Model()

    outcome = OUTCOMES[state][["nothing", "input", "model"].index(change)]
    if isinstance(outcome, str):
        with pytest.raises(SampanError, match=outcome):
            run(source, output, model, options)
    else:
        run(source, output, model, options)
        assert sorted(model.seen) == outcome
    if state in (State.EDITED, State.FOREIGN):
        assert (output / "a.txt").read_text() == "mine"


def test_an_asset_follows_its_source_unless_its_copy_was_edited(folders):
    source, output = folders
    asset, copy = source / "b.png", output / "b.png"
    asset.write_bytes(picture := bytes(range(256)) * 10_000)
    run(source, output)
    written = copy.stat()
    run(source, output)
    assert (copy.read_bytes(), copy.stat().st_ino) == (picture, written.st_ino)

    asset.write_bytes(picture[::-1])
    run(source, output)
    assert copy.read_bytes() == picture[::-1]

    copy.write_bytes(b"mine")
    run(source, output)
    asset.write_bytes(picture)
    with pytest.raises(SampanError, match="has been edited"):
        run(source, output)
    assert copy.read_bytes() == b"mine"
    run(source, output, restart=True)
    assert copy.read_bytes() == picture


@pytest.mark.parametrize("step", ["write", "mark", "finish"])
def test_an_interrupted_copy_leaves_the_old_one_and_is_done_again(folders, monkeypatch, step):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    source, output = folders
    (source / "b.css").write_text("old")
    run(source, output)
    (source / "b.css").write_text("new")
    with monkeypatch.context() as patch:
        patch.setattr(PartialFile, step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(source, output)
    assert (output / "b.css").read_text() == "old"
    run(source, output)
    assert (output / "b.css").read_text() == "new"


CONTENTS = {"csv": "t\nwords\n", "jsonl": '{"t": "words"}\n'}


def convert(folder, source, output, **settings):
    kind = source.rpartition(".")[2]
    (folder / source).write_text(CONTENTS.get(kind, "words\n"))
    run(folder / source, folder / output, columns=["t"] if kind in CONTENTS else [], **settings)


@pytest.mark.parametrize(
    ("source", "output", "settings"),
    [
        ("a.md", "b.docx", {}),
        ("a.md", "b.PDF", {"format": "markdown"}),
        ("a.md", "b.html", {}),
        ("a.txt", "b.zip", {}),
        ("a.txt", "b.xml", {}),
        ("a.txt", "b.jsonl.gz", {}),
        ("a.csv", "b.xlsx", {}),
        ("a.csv", "b.tsv", {}),
        ("a.csv", "b.parquet", {"format": "csv"}),
        ("a.txt", "b.txt", {"report": "r.csv"}),
    ],
)
def test_a_name_that_promises_another_kind_of_file_is_refused(tmp_path, source, output, settings):
    if "report" in settings:
        settings = {"report": tmp_path / settings["report"]}
    with pytest.raises(SampanError, match=r"would be taken for .* another extension"):
        convert(tmp_path, source, output, **settings)
    assert [path.name for path in tmp_path.iterdir()] == [source]


@pytest.mark.parametrize(
    ("source", "output", "settings"),
    [
        *[("a.txt", f"b.{end}", {}) for end in ("md", "de", "pl", "out", "hyp", "log", "txt.gz")],
        ("a.md", "b.txt", {}),
        ("a.jsonl", "b.json", {}),
        ("a.yaml", "b.yml", {"format": "text"}),
        ("a.txt", "b.jsonl", {"options": {"n_best": 2}}),
    ],
)
def test_a_name_that_fits_or_says_nothing_is_taken(tmp_path, source, output, settings):
    convert(tmp_path, source, output, **settings)
    assert (tmp_path / output).read_bytes()


def kill_while_replacing(*paths):
    script = (
        "import os, signal, sys; from pathlib import Path\n"
        "from sampan.infer.storage import replacing\n"
        "writers = [replacing(Path(name)) for name in sys.argv[1:]]\n"
        "files = [writer.__enter__() for writer in writers]\n"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert (
        subprocess.run([sys.executable, "-P", "-c", script, *paths]).returncode == -signal.SIGKILL
    )


def test_the_next_job_removes_the_temporaries_that_a_kill_left(folders):
    source, output = folders
    single, report = source.with_name(f"{'long' * 20}.txt"), source.with_name("report")
    run(source, output)
    journals = [SideFiles.in_folder(output, "gone.txt").journal, SideFiles.beside(single).journal]
    others = SideFiles.beside(single.with_suffix(".other")).journal
    kill_while_replacing(*journals, report, others)
    assert len(list(source.parent.rglob("*.partial"))) == 4
    run(source, output, report=report)
    run(source / "a.txt", single)
    assert len(list(source.parent.rglob("*.partial"))) == 1  # another job may be writing that


def test_new_outputs_follow_the_umask_without_setting_it(folders, monkeypatch):
    source, output = folders
    set_umask = os.umask
    before = set_umask(0o027)
    monkeypatch.delattr(os, "umask")
    try:
        run(source, output)
    finally:
        set_umask(before)
    assert (output / "a.txt").stat().st_mode & 0o777 == 0o640


def test_what_the_translator_copied_is_counted_once():
    texts = ["Do this:\nx = 1", "f(x)\ng(x)", "OK", "42"]
    results = [
        Translation("Tu das:\nx = 1", copied=1),
        Translation(texts[1], copied=2),
        *map(Translation, texts[2:]),
    ]
    assert write_records([Record(1, "", texts)], results).copied == Copied(lines=3, texts=1)
