import json
import logging
import shutil
from pathlib import Path

import pytest

from sampan.infer import SampanError, progress, window
from sampan.infer.jobs import report, resume
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.jobs.plan import make_plan
from sampan.infer.storage import replacing
from tests.support.stubs import run, stub

LINES = [f"line {number}" for number in range(100, 135)]


class Model:
    """Loses every number that ends in 7, which gives the report something to list."""

    def __init__(self, stop_at=None):
        self.seen, self.stop_at = [], stop_at

    def __call__(self, text):
        if text == self.stop_at:
            raise KeyboardInterrupt
        self.seen.append(text)
        return text.upper().removesuffix("7")


@pytest.fixture(autouse=True)
def _small_windows(monkeypatch, caplog):
    monkeypatch.setattr(window, "WINDOW_LINES", 10)
    caplog.set_level(logging.INFO)


@pytest.fixture
def files(tmp_path):
    """An input, and an output that was interrupted after two windows of four."""
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_text("\n".join(LINES))
    run(source, tmp_path / "whole", Model(), report=tmp_path / "whole-report")
    output.write_text("old")
    output.chmod(0o600)
    with pytest.raises(KeyboardInterrupt):
        run(source, output, Model(stop_at=LINES[25]))
    assert output.read_text() == "old"
    return source, output


def finish(source, output, **settings):
    """Check that the job ends like an unbroken one, and return how many lines it translated."""
    folder = output.parent
    run(source, output, model := Model(), report=folder / "report", **settings)
    assert output.read_bytes() == (folder / "whole").read_bytes()
    assert (folder / "report").read_bytes() == (folder / "whole-report").read_bytes()
    assert not list(folder.glob("out.txt.*"))
    return len(model.seen)


def test_a_job_goes_on_with_other_batches_and_stays_private(files, caplog):
    modes = {path.stat().st_mode & 0o777 for path in files[1].parent.glob("out.txt*")}
    assert modes == {0o600}
    assert finish(*files, options={"batch_tokens": 20}) == 15
    assert "Resuming" in caplog.text
    assert "from line 21" in caplog.text
    first = json.loads((files[0].parent / "report").read_text().splitlines()[0])
    assert first == {
        "line": 8,
        "source": "line 107",
        "translation": "LINE 10",
        "flags": ["number"],
        "reason": "Lacks a number of the source",
    }


@pytest.mark.parametrize(
    ("suffix", "damage", "redone"),
    [
        ("partial", lambda content: content[:-1], 25),
        ("partial", lambda content: content[:5] + bytes(len(content) - 5), 35),
        ("partial", lambda content: content + b"half a li", 15),
        ("sampan-journal", lambda content: content[:-1], 25),
        ("sampan-journal", lambda content: bytes(len(content)), 35),
    ],
)
def test_a_power_cut_costs_only_the_damaged_windows(files, suffix, damage, redone):
    path = files[1].with_name(f"out.txt.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert finish(*files) == redone


def test_a_full_disk_loses_nothing(files, monkeypatch):
    def full(file, data):
        file.write(data[:3])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(resume, "_append", full)
        with pytest.raises(OSError, match="No space"):
            run(*files, Model())
    assert finish(*files) == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"digest": "two"}, "The model has changed"),
        ({"beam_size": 2}, "beam size has changed .* was 4, and is 2.*--restart"),
        ({"target": "fr"}, "target language"),
        ({"raw": True}, "--raw"),
    ],
)
def test_a_changed_setting_is_named_and_destroys_nothing(files, options, message):
    with pytest.raises(SampanError, match=message):
        run(*files, options=options)
    assert finish(*files) == 15


def test_only_a_change_in_the_translated_part_forbids_going_on(files):
    source, output = files
    whole = source.read_bytes()
    source.write_bytes(whole.replace(b"119", b"911"))
    with pytest.raises(SampanError, match=r"input has changed.*first 20 lines.*--restart"):
        run(source, output)
    source.write_bytes(whole.replace(b"133", b"\xff"))
    with pytest.raises(SampanError, match="line 34"):
        run(source, output, Model())
    source.write_bytes(whole)
    assert finish(source, output) == 5


def test_a_report_that_cannot_be_written_costs_no_translation(files, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(report, "replacing", lambda path: replacing(Path("/dev/full")))
        with pytest.raises(OSError, match="No space"):
            run(*files, Model(), report=files[0].with_name("report"))
    assert finish(*files) == 0


def test_a_users_own_files_beside_the_output_are_spared(tmp_path):
    for name in ("in", "yarn.lock", "yarn.journal", "notes.partial"):
        (tmp_path / name).write_text("mine")
    run(tmp_path / "in", tmp_path / "yarn")
    with pytest.raises(SampanError, match="in the way"):
        run(tmp_path / "in", tmp_path / "notes")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["MINE\n", *["mine"] * 4]


def test_restart_starts_over(files):
    assert finish(*files, restart=True) == 35


def test_a_journal_of_format_1_is_read(tmp_path):
    (tmp_path / "in").write_text("a\nb\n")
    (tmp_path / "out.partial").write_text("kept\n")
    (tmp_path / "out.sampan-journal").write_text(
        '{"format": 1, "settings": {"model": "one", "beam size": 4}}\n'
        '{"lines": 1, "characters": 2, "size": 5, "checksum": 3679423436, "digest": '
        '"87428fc522803d31065e7bce3cf03fe475096631e5e07bbd7a0fde60c4cf25c7", "findings": '
        '[{"line": 1, "source": "a", "translation": "kept", "flags": ["short"], "reason": ""}]}\n'
    )
    assert run(tmp_path / "in", tmp_path / "out").report.counts == {"short": 1}
    assert (tmp_path / "out").read_text() == "kept\nB\n"


def test_the_second_job_on_an_output_stops(files):
    with (
        make_plan([files[0]], files[1], None).locked(),
        pytest.raises(SampanError, match="Another"),
    ):
        run(*files)
    assert finish(*files) == 15


def test_a_log_gets_plain_lines_of_progress(files, monkeypatch, caplog):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    finish(*files)
    assert "So far 15 lines" in caplog.text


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
        make_plan([tmp_path / "a" / "x", tmp_path / "b" / "x"], tmp_path / "out", None)


def test_another_file_of_the_same_name_does_not_replace_an_output(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    run(tmp_path / "one" / "a.txt", tmp_path / "out", into_folder=True)
    with pytest.raises(SampanError, match="is not the translation of"):
        run(tmp_path / "two", tmp_path / "out")
    assert (tmp_path / "out" / "a.txt").read_text() == "ONE\n"


def test_an_interrupted_restart_of_a_folder_goes_on(tmp_path):
    (tmp_path / "real").mkdir()
    for name in "abc":
        (tmp_path / "real" / name).write_text(f"{name} 7")
    (inputs := tmp_path / "in").mkdir()
    (inputs / "linked").symlink_to(tmp_path / "real")
    (inputs / "circle").symlink_to(inputs)
    job = {"source": inputs, "output": tmp_path / "out", "report": tmp_path / "report"}
    run(**job, model=Model())
    listed = job["report"].read_text()
    job["options"] = {"digest": "two"}
    with pytest.raises(SampanError, match=r"model has changed.*remove .*linked/a to redo"):
        run(**job)
    assert job["report"].read_text() == listed != ""

    with pytest.raises(KeyboardInterrupt):
        run(**job, model=Model(stop_at="b 7"), restart=True)
    run(**job, model=(model := Model()))
    assert model.seen == ["b 7", "c 7"]
