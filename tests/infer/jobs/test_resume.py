import json
import logging
import os
from pathlib import Path

import pytest

from sampan.infer import SampanError, progress, window
from sampan.infer.jobs import report
from sampan.infer.jobs.outputs.locks import locked
from sampan.infer.jobs.outputs.partial import PartialFile
from sampan.infer.jobs.paths import FilePair
from sampan.infer.storage import replacing
from tests.support.jobs import Model
from tests.support.stubs import run

LINES = [f"line {number}" for number in range(100, 135)]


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
    output.chmod(0o640)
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
    side_files = list(files[1].parent.glob("out.txt.*"))
    assert [path.stat().st_mode & 0o777 for path in side_files] == [0o600, 0o600]
    assert finish(*files, options={"batch_tokens": 20}) == 15
    assert files[1].stat().st_mode & 0o777 == 0o640
    assert "Resuming" in caplog.text
    assert "from line 21" in caplog.text
    first = json.loads((files[0].parent / "report").read_text().splitlines()[0])
    assert first == {
        "line": 8,
        "source": "line 107",
        "translation": "LINE 10",
        "flags": ["number"],
        "reason": "A number is missing, changed or added",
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
    write = PartialFile.write

    def full(file, data):
        write(file, data[:3])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(PartialFile, "write", full)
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


@pytest.mark.parametrize("change", ["truncate", "append", "replace"])
def test_an_input_that_changes_during_the_run_gives_no_output(files, change):
    source, output = files
    whole = source.read_bytes()
    source.write_bytes(long := whole + b"\nline" * 10_000)  # more than is read ahead

    def model(text):
        if change == "replace":
            source.with_name("new").write_bytes(long)
            source.with_name("new").replace(source)
        else:
            os.truncate(source, 20_000 if change == "truncate" else len(long) + 1)
        return Model()(text)

    with pytest.raises(SampanError, match="changed while it was being read"):
        run(source, output, model)
    assert output.read_text() == "old"


def test_a_pipe_is_resumed_with_its_report(files):
    reading, writing = os.pipe()
    os.write(writing, files[0].read_bytes())
    os.close(writing)
    assert finish(Path(f"/dev/fd/{reading}"), files[1]) == 15
    os.close(reading)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_the_output_and_the_report_keep_their_owner_and_group(files):
    replaced = [files[1], files[1].with_name("report")]
    for path in replaced:
        path.touch()
        os.chown(path, 1234, 5678)
    finish(*files)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in replaced} == {(1234, 5678)}


def test_a_journal_of_a_newer_format_is_refused_and_kept(files):
    journal = files[1].with_name("out.txt.sampan-journal")
    journal.write_text('{"format": 99}\n')
    with pytest.raises(SampanError, match="newer Sampan"):
        run(*files)
    assert journal.read_text() == '{"format": 99}\n'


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


def test_the_second_job_on_an_output_stops(files):
    with (
        locked(FilePair(*files)),
        pytest.raises(SampanError, match="Another"),
    ):
        run(*files)
    assert finish(*files) == 15


def test_a_log_gets_plain_lines_of_progress(files, monkeypatch, caplog):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    finish(*files)
    assert "So far 35 lines" in caplog.text
