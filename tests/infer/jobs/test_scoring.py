"""Jobs that score translations which exist already: two aligned files, or two columns."""

import gzip
import os
from contextlib import contextmanager

import pytest

from sampan.infer import SampanError, Translation, window
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.results import Flag
from tests.support.stubs import as_the_command_says, stub
from tests.support.tables import NESTED, TABLES, read_rows, write_rows


class Scorer:
    """Gives a pair minus the number of its source, and flags a very short translation."""

    def __init__(self, stop_at=None):
        self.seen, self.stop_at = [], stop_at

    def by_window(self, windows, route):
        for pairs in filter(lambda pairs: pairs is not None, windows):
            yield list(map(self._result, pairs))

    def _result(self, pair):
        if pair.source == self.stop_at:
            raise KeyboardInterrupt
        self.seen.append(pair.source)
        flags = (Flag.SHORT,) if len(pair.translation) < 3 else ()
        return Translation(pair.translation, -float(pair.source.split()[-1]), flags)

    @contextmanager
    def open(self):
        with stub() as translator:
            translator.by_window = self.by_window
            yield translator


def score(source, output, scorer=None, **job):
    with as_the_command_says():
        summary = run_job(Job(inputs=[source], output=output, **job), (scorer or Scorer()).open)
        for error in summary.errors:
            raise error
    return summary


@pytest.fixture
def aligned(tmp_path):
    (tmp_path / "a.en").write_text("cat 1\r\ndog 2\r\ncow 3", encoding="utf-16")
    (tmp_path / "a.de.gz").write_bytes(gzip.compress(b"Katze 1\nHu\nKuh 3\n"))
    return tmp_path / "a.en", tmp_path / "a.de.gz"


def test_each_pair_of_lines_gets_a_line_of_json(aligned, tmp_path):
    score(aligned[0], tmp_path / "out.jsonl", translation_file=aligned[1])
    assert read_rows(tmp_path / "out.jsonl") == [
        {"line": 1, "score": -1, "flags": []},
        {"line": 2, "score": -2, "flags": ["short"]},
        {"line": 3, "score": -3, "flags": []},
    ]


@pytest.mark.parametrize("is_edited", [False, True])
def test_it_resumes_unless_a_translation_has_changed(aligned, tmp_path, monkeypatch, is_edited):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    output, report = tmp_path / "out.jsonl", tmp_path / "report.jsonl"
    job = {"translation_file": aligned[1], "report": report}
    with pytest.raises(KeyboardInterrupt):
        score(aligned[0], output, Scorer(stop_at="cow 3"), **job)
    if is_edited:
        aligned[1].write_bytes(b"Kater 1\nHu\nKuh 3\n")
        with pytest.raises(SampanError, match="changed"):
            score(aligned[0], output, **job)
        return
    score(aligned[0], output, scorer := Scorer(), **job)
    assert scorer.seen == ["cow 3"]
    assert [row["score"] for row in read_rows(output)] == [-1, -2, -3]
    assert [(row["source"], row["translation"]) for row in read_rows(report)] == [("dog 2", "Hu")]


def test_a_broken_line_keeps_its_place(aligned, tmp_path):
    aligned[1].write_bytes(b"Katze 1\n\xff\nKuh 3\n")
    job = {"translation_file": aligned[1]}
    with pytest.raises(SampanError, match=r"a\.de\.gz, line 2: not valid"):
        score(aligned[0], tmp_path / "out.jsonl", **job)
    score(aligned[0], tmp_path / "out.jsonl", keep_broken=True, **job)
    assert read_rows(tmp_path / "out.jsonl")[1] == {"line": 2, "score": None, "flags": ["broken"]}


@pytest.mark.parametrize(
    ("source", "translation", "output", "message"),
    [
        ("a.en", "short.de", "out", "not aligned: they have 3 and 2 lines"),
        ("a.en", "long.de", "out", "Remove the blank lines at the end"),
        ("a.en", "mac.de", "out", "mac.de has CR line ends"),
        ("a.en", "pipe", "out", "pipe is a pipe"),
        ("a.en", "none.de", "out", "Cannot read .*none.de"),
        ("a.en", "a.de.gz", "a.de.gz", "The output is the input file"),
        ("a.en", "a.de.gz", ".", "no folder as -o"),
        ("a.tsv", "a.de.gz", "out", "or a --column and its --translation"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_work(
    aligned, tmp_path, source, translation, output, message
):
    (tmp_path / "short.de").write_text("Katze\nHund\n")
    (tmp_path / "long.de").write_text("Katze\nHund\nKuh\n\n")
    (tmp_path / "mac.de").write_text("Katze\rHund\rKuh\r")
    os.mkfifo(tmp_path / "pipe")
    (folder := tmp_path / "sub").mkdir()
    output = folder if output == "." else tmp_path / output
    job = Job(inputs=[tmp_path / source], output=output, translation_file=tmp_path / translation)
    with pytest.raises(SampanError, match=message), as_the_command_says():
        run_job(job, pytest.fail)


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gains_two_columns_after_each_of_translations(tmp_path, kind):
    rows = [{"de": "=Katze", "en": "cat 1", "mt": "K"}, {"de": "Hu", "en": "dog 2", "mt": "Hund"}]
    source, output = write_rows(tmp_path / f"a.{kind}", rows), tmp_path / f"b.{kind}"
    score(source, output, columns=["en", "EN"], translation_columns=["de", "mt"])
    assert [list(row.values()) for row in read_rows(output)] == [
        ["=Katze", -1, [], "cat 1", "K", -1, ["short"]],
        ["Hu", -2, ["short"], "dog 2", "Hund", -2, []],
    ]
    assert list(read_rows(output)[0])[:3] == ["de", "de_score", "de_flags"]
    with pytest.raises(SampanError, match="no column 'fr'"):
        score(source, tmp_path / f"c.{kind}", columns=["fr"], translation_columns=["de"])


@pytest.mark.parametrize("kind", NESTED)
def test_nested_texts_are_paired_by_the_steps_that_their_paths_leave_open(tmp_path, kind):
    rows = [{"pairs": [["cat 1", "Katze"], [None, "Hund"], ["cow 3"], ["owl 4", "Eule"]]}]
    source, output = write_rows(tmp_path / f"a.{kind}", rows), tmp_path / f"b.{kind}"
    summary = score(source, output, columns=["pairs.*.0"], translation_columns=["pairs.*.1"])
    (row,) = read_rows(output)
    assert row["pairs"] == rows[0]["pairs"]
    assert row["pairs_score"] == [[None, -1], [None, None], [None], [None, -4]]
    assert summary.untranslated.total() == 2


def test_a_folder_has_its_tables_scored_and_all_else_copied(tmp_path):
    (folder := tmp_path / "in").mkdir()
    write_rows(folder / "a.jsonl", [{"en": "cat 1", "de": "Katze"}])
    (folder / "notes.txt").write_text("cat 2")
    score(folder, tmp_path / "out", columns=["en"], translation_columns=["de"])
    assert read_rows(tmp_path / "out/a.jsonl")[0]["de_score"] == -1
    assert (tmp_path / "out/notes.txt").read_text() == "cat 2"
