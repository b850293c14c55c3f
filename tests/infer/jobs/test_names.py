"""In an output folder, a file that is named for its source language is named for the target."""

import pytest

from sampan.infer import SampanError
from sampan.infer.jobs import job
from tests.support.stubs import run

CUE = "1\n00:00:01,000 --> 00:00:02,000\nA cat.\n"


def written(tmp_path, files, **settings):
    (folder := tmp_path / "in").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content)
    run(folder, tmp_path / "out", **settings)
    return sorted(path.name for path in (tmp_path / "out").glob("[!.]*"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Show.en.srt", "Show.de.srt"),
        ("Mise.en.place.eng.forced.srt", "Mise.en.place.de.forced.srt"),
        ("Show.en-GB.vtt", "Show.de.vtt"),
        ("en.srt", "de.srt"),
        ("news.en", "news.de"),
        ("Show.fr.srt", "Show.fr.srt"),
        ("En.Route.srt", "En.Route.srt"),
        ("eng.md", "eng.md"),
    ],
)
def test_the_source_in_a_name_becomes_the_target(tmp_path, name, expected):
    assert written(tmp_path, {name: CUE}) == [expected]


@pytest.mark.parametrize(("replace", "expected"), [(True, "de.json"), (False, "en.json")])
def test_a_table_that_still_has_its_sources_keeps_its_name(tmp_path, replace, expected):
    files = {"en.json": '{"a": "A cat."}'}
    assert written(tmp_path, files, columns=["a"], replace=replace) == [expected]


def test_a_name_stays_if_the_new_one_is_taken_or_a_page_links_to_it(tmp_path, caplog):
    files = {
        "a.en.md": "[B](b%20c.en.md#top)",
        "b c.en.md": "Bee",
        "s.en.srt": CUE,
        "s.de.srt": CUE,
    }
    assert written(tmp_path, files) == ["a.de.md", "b c.en.md", "s.de.srt", "s.en.srt"]
    assert "as pages link to it" in caplog.text
    assert "as another file would have the new name" in caplog.text


def test_a_job_that_was_begun_under_the_old_name_keeps_it(tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(job, "named_for_target", lambda _, files, target: files)
        written(tmp_path, {"Show.en.srt": CUE})
    assert written(tmp_path, {}) == ["Show.en.srt"]


def test_a_renamed_output_may_lie_beside_its_input_and_no_other_may(tmp_path):
    for name in ("Show.en.srt", "Show.fr.srt"):
        (tmp_path / name).write_text(CUE)
    run(tmp_path / "Show.en.srt", tmp_path)
    assert "A CAT." in (tmp_path / "Show.de.srt").read_text()
    with pytest.raises(SampanError, match="The output is the input"):
        run(tmp_path / "Show.fr.srt", tmp_path, restart=True)
    assert (tmp_path / "Show.fr.srt").read_text() == CUE
