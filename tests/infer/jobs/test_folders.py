"""Jobs of several files."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from sampan.infer import SampanError, window
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.jobs.paths import pair_files
from tests.support.jobs import Model
from tests.support.stubs import run, stub

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"


class Folders:
    """An input folder and an output folder, and the windows of the latest job between them."""

    def __init__(self, root):
        self.input, self.output, self.report = root / "in", root / "out", root / "report"
        self.input.mkdir()

    def write(self, contents):
        for name, content in contents.items():
            (self.input / name).write_bytes(content.encode(errors="surrogateescape"))

    def run(self, model=None, options=None, **settings):
        translator, self.windows = stub(model or Model(), **options or {}), []
        by_window = translator.by_window
        translator.by_window = lambda windows, route: by_window(
            (self.windows.append(own) or own for own in windows), route
        )
        job = Job(inputs=[self.input], output=self.output, report=self.report, **settings)
        return run_job(job, lambda: translator)

    def errors(self, *arguments, **settings):
        return list(map(str, self.run(*arguments, **settings).errors))

    def outputs(self):
        return {path.name: path.read_text() for path in self.output.iterdir() if path.is_file()}


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name, content in {
        "a.txt": "a 7\n",
        "deep/b.csv": 't\n"b\n',
        "z.txt": "z\n",
        ".x": "x",
    }.items():
        (tmp_path / "in" / name).write_text(content)

    def start(**settings):
        model, output = Model(), tmp_path / "in" / "out"
        job = Job(
            inputs=[tmp_path / "in"],
            output=output,
            report=output / "report",
            columns=["t"],
            **settings,
        )
        return run_job(job, lambda: stub(model)), sorted(model.seen)

    return tmp_path / "in", start


def test_a_broken_file_stops_alone_and_a_rerun_skips_the_finished(folder):
    inputs, start = folder
    summary, seen = start()
    assert seen == ["a 7", "z"]
    assert ["b.csv, line 2" in str(error) for error in summary.errors] == [True]
    listed = (inputs / "out" / "report").read_text()
    assert json.loads(listed)["file"] == "a.txt"

    (inputs / "deep" / "b.csv").write_text("t\nb\n")
    summary, seen = start()
    assert (summary.skipped, summary.errors, seen) == (2, [], ["b"])
    assert (inputs / "out" / "deep" / "b.csv").read_text() == "t,t_de\nb,B\n"
    assert (inputs / "out" / "report").read_text() == listed


def test_a_rerun_follows_changed_inputs_but_spares_edited_outputs(folder):
    inputs, start = folder
    shutil.rmtree(inputs / "deep")
    (inputs / "c.csv").write_text("t\nc\n")
    start()
    (inputs / "a.txt").write_text("a 7\nmore\n")
    (inputs / "z.txt").write_text("changed\n")
    for name in ("z.txt", "c.csv"):
        (inputs / "out" / name).write_text("edited")
    summary, seen = start()
    assert (summary.skipped, seen) == (1, ["a 7", "more"])
    assert ["z.txt exists" in str(error) for error in summary.errors] == [True]
    assert (inputs / "out" / "z.txt").read_text() == "edited"
    assert start(restart=True)[1] == ["a 7", "c", "changed", "more"]


def test_two_inputs_of_one_name_are_refused(tmp_path):
    with pytest.raises(SampanError, match="Two inputs"):
        pair_files(
            Job(inputs=[tmp_path / "a" / "x", tmp_path / "b" / "x"], output=tmp_path / "out")
        )


def test_another_file_of_the_same_name_does_not_replace_an_output(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    run(tmp_path / "one" / "a.txt", tmp_path / "out", into_folder=True)
    with pytest.raises(SampanError, match="is not the translation of"):
        run(tmp_path / "two", tmp_path / "out")
    assert (tmp_path / "out" / "a.txt").read_text() == "ONE\n"


def test_an_interrupted_restart_of_a_folder_goes_on(tmp_path, monkeypatch):
    (inputs := tmp_path / "in").mkdir()
    for name in "abc":
        (inputs / name).write_text(f"{name} 7")
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    job = {"source": inputs, "output": tmp_path / "out", "report": tmp_path / "report"}
    run(**job, model=Model())
    listed = job["report"].read_text()
    job["options"] = {"target": "fr"}
    with pytest.raises(SampanError, match=r"language has changed.*remove .*out/a to redo"):
        run(**job)
    assert job["report"].read_text() == listed != ""

    with pytest.raises(KeyboardInterrupt):
        run(**job, model=Model(stop_at="b 7"), restart=True)
    run(**job, model=(model := Model()))
    assert model.seen == ["b 7", "c 7"]


def test_small_files_share_windows_that_a_rerun_keeps(folders, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 3)
    folders.write({name: name for name in "abcdefgi"} | {"h": "v\nw\nx\ny"})
    folders.run()
    assert list(map("".join, folders.windows)) == ["abc", "def", "g", "vwx", "y", "i"]
    assert folders.outputs() == {name: f"{name.upper()}\n" for name in "abcdefgi"} | {
        "h": "V\nW\nX\nY\n"
    }
    for name in "cdefg":
        (folders.output / name).unlink()
    folders.run()
    assert [own for own in map("".join, folders.windows) if own] == ["c", "def", "g"]


@pytest.mark.skipif(not os.access("/proc/self/fd", os.R_OK), reason="counts descriptors in /proc")
def test_many_files_need_few_descriptors(folders):
    def count():
        return len(list(Path("/proc/self/fd").iterdir()))

    folders.write({f"{number}.txt": f"line {number}" for number in range(200)})
    before, counts = count(), []
    folders.run(lambda text: counts.append(count()) or text)
    assert max(counts) <= before + 5


def test_the_models_error_in_a_shared_window_stops_only_its_own_file(folders, monkeypatch):
    def model(text):
        if text == "b":
            raise SampanError("Memory ran out.")
        return text.upper()

    monkeypatch.setattr(window, "WINDOW_LINES", 3)
    folders.write({name: name for name in "abcdefgh"})
    assert folders.errors(model) == [f"{folders.input / 'b'}: Memory ran out."]
    assert folders.outputs() == {name: f"{name.upper()}\n" for name in "acdefgh"}


def test_a_file_that_cannot_be_read_or_written_stops_alone_and_is_named(folders, caplog):
    long_names = [f"{'长' * 80}{end}.txt" for end in "ab"]
    folders.write(dict.fromkeys([*long_names, "blocked", "z"], "a"))
    (folders.input / "circle").symlink_to("circle")
    (folders.input / "dangling").symlink_to("nowhere")
    (folders.input / "deep").mkdir()
    (folders.input / "deep" / "a").write_text("a")
    os.mkfifo(folders.input / "pipe")
    (folders.output / "blocked").mkdir(parents=True)
    (folders.output / "deep").touch()
    for settings, skipped in [({}, 0), ({}, 3), ({"restart": True}, 0)]:
        summary = folders.run(**settings)
        names = ["blocked", "circle", "dangling", "deep"]
        assert len(summary.errors) == len(names)
        assert all(name in str(error) for name, error in zip(names, summary.errors, strict=True))
        assert (summary.finished, summary.skipped) == (3, skipped)
    assert folders.outputs() == dict.fromkeys([*long_names, "z"], "A\n") | {"deep": ""}
    assert "pipe, which is neither" in caplog.text


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("edited", [False, True])
def test_an_edit_to_an_output_whose_redoing_stopped_is_spared(folders, restart, edited):
    folders.write({"a": "one\n"})
    folders.run()
    folders.write({"a": "two\n\udcff\n"})
    assert "line 2" in folders.errors(restart=restart)[0]
    if edited:
        (folders.output / "a").write_text("mine")
    folders.write({"a": "two\nthree\n"})
    assert ["has been edited" in error for error in folders.errors()] == [True] * edited
    assert folders.outputs() == {"a": "mine" if edited else "TWO\nTHREE\n"}


def test_an_edit_that_is_put_back_after_a_restart_is_spared(folders):
    folders.write({"a": "one"})
    folders.output.mkdir()
    (folders.output / "a").write_text("mine")
    assert folders.errors(restart=True) == []
    (folders.output / "a").write_text("mine")
    folders.write({"a": "two"})
    assert "has been edited" in folders.errors()[0]


def test_an_output_that_appears_during_the_run_is_spared(folders):
    folders.write({"a": "one"})
    errors = folders.errors(lambda text: (folders.output / "a").write_text("mine") and text)
    assert "has been edited" in errors[0]
    assert folders.outputs() == {"a": "mine"}
    (folders.output / "a").unlink()
    assert (folders.errors(), folders.outputs()) == ([], {"a": "one\n"})


FLAGGED = {
    "a.txt": "fine\nsecret 7\nsecret \udcff\n",
    "b.csv": 'n,t,u\n1,"=secret ""a"" 7",fine\n2,"secret\n3,fine,secret 17\n',
    "c.jsonl": '{"t": null, "u": "secret\\t\\"b\\" 7"}\n{secret\n{"t": "secret 27"}\n',
    "d.srt": f"{CUE}- Fine.\n- Secret 7\n",
}


@pytest.mark.parametrize(("options", "replace"), [({}, False), ({}, True), ({"n_best": 2}, False)])
def test_side_files_hold_no_text_or_path_and_yet_a_rerun_reports_the_same(
    folders, options, replace
):
    folders.write({name: FLAGGED[name] for name in FLAGGED if not options or name != "d.srt"})
    settings = {"columns": ["t", "u"], "keep_broken": True, "options": options, "replace": replace}
    first, listed = folders.run(**settings), folders.report.read_text()
    assert first.report.counts == {"number": 5 if options else 6, "broken": 3, "formula": 1}

    side_files = "".join(path.read_text() for path in (folders.output / ".sampan").iterdir())
    plain_hashes = [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in folders.input.iterdir()
    ]
    for private in ["secret", folders.input.parent.name, *plain_hashes]:
        assert private not in side_files.lower()

    again = folders.run(**settings)
    assert (again.skipped, folders.windows) == (first.finished, [[]])
    assert (again.report.counts, again.report.first_places) == (
        first.report.counts,
        first.report.first_places,
    )
    assert folders.report.read_text() == listed


def test_the_report_gives_no_other_line_of_an_edited_output_as_the_translation(folders):
    folders.write({"a": "one 7\n"})
    folders.run()
    (folders.output / "a").write_text("A title\nONE 7\n")
    assert folders.run().skipped == 1
    entry = json.loads(folders.report.read_text())
    assert (entry["source"], entry["translation"]) == ("one 7", None)


def test_a_new_output_has_the_usual_mode_and_its_journal_is_as_private_as_its_input(folders):
    folders.write({"private": "a", "public": "b"})
    (folders.input / "private").chmod(0o600)
    usual = (folders.input / "public").stat().st_mode
    folders.run()
    assert {(folders.output / name).stat().st_mode for name in ("private", "public")} == {usual}
    for path in folders.input.iterdir():
        journal = folders.output / ".sampan" / f"{path.name}.sampan-journal"
        assert journal.stat().st_mode == path.stat().st_mode


HIDDEN = [".env", ".git/a.txt", ".nojekyll", ".notes/.env", ".notes/a.txt", "b/.env", "b/.c.txt"]


@pytest.mark.parametrize(
    ("include", "taken"),
    [
        ([], {}),
        (["*", "**/*", "*.txt"], {}),
        (["*", ".nojekyll"], {".nojekyll": ""}),
        (["*", "b/.env"], {"b/.env": "a b"}),
        (["*", ".notes/"], {".notes/a.txt": "A B\n"}),
        (["*", ".*.txt", ".sampan"], {"b/.c.txt": "A B\n"}),
        (["*", ".env", "!b/.env"], {".env": "a b"}),
    ],
)
def test_a_hidden_file_is_taken_only_by_its_name(folders, include, taken):
    for name in [*HIDDEN, ".sampan/a.txt", "a.txt"]:
        (folders.input / name).parent.mkdir(exist_ok=True)
        folders.write({name: "" if name == ".nojekyll" else "a b"})
    summary = folders.run(include=include)
    outputs = {name: folders.output / name for name in [*HIDDEN, ".sampan/a.txt"]}
    assert {name: own.read_text() for name, own in outputs.items() if own.exists()} == taken
    assert (summary.errors, folders.input / ".git" in summary.left_out) == ([], True)
