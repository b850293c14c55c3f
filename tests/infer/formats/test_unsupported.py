"""Files that are refused by name, or in a folder copied; and choosing a folder's files."""

import gzip
from pathlib import Path

import docx
import pytest

from sampan.infer import SampanError
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.plan import format_options
from tests.support.command import succeeds
from tests.support.stubs import run

ASSETS = {
    "conf.yml": b"title: a",
    "css/site.CSS": b"a { color: red }\r\n",
    "css/font.woff2": b"wOF2",
    "css/empty.js": b"",
    "big.png": bytes(range(256)) * 20_000,
    "sitemap.xml.gz": gzip.compress(b"<a>b</a>"),
    "robots.txt": b"User-agent: *",
    "Makefile": b"all: a",
    "run": b"#!/bin/sh\necho a",
    "blob.xyz": bytes(range(256)),
    "~$open.docx": b"\x05Anna",
    "package.json": b'{"t": "a"}\n',
    "table.csv": b"t\na\n",
}


@pytest.fixture
def site(tmp_path):
    for name, content in (ASSETS | {"a.txt": b"a", "deep/news.nl": b"b"}).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in", tmp_path / "out"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".sampan" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.yaml", "YAML"),
        ("a.XML.gz", "XML"),
        ("a.py", "source code"),
        ("a.swift", "Swift"),
        ("a.css", "CSS"),
        ("Dockerfile", "Docker"),
        ("requirements.txt", "a settings file"),
        ("a.doc", "an Office document"),
        ("a.mobi", "an e-book"),
        ("a.pdf", "a PDF"),
    ],
)
def test_a_known_kind_is_refused_by_name_unless_it_is_called_text(tmp_path, name, kind):
    (source := tmp_path / name).write_text("an: be")
    with pytest.raises(SampanError, match=f"{name} is {kind}") as refusal:
        run_job(Job(inputs=[source]), open_translator=None)
    assert "format=" not in str(refusal.value)  # which would break the file
    run(source, tmp_path / "out", format="text")
    assert (tmp_path / "out").read_text() == "AN: BE\n"


@pytest.mark.parametrize(
    ("name", "language"), [("a.pl", "pl"), ("a.cs.gz", "ces_Latn"), ("a.pan", "pa"), ("a.sv", "sv")]
)
def test_a_corpus_that_is_named_for_its_language_is_text(tmp_path, name, language):
    (folder := tmp_path / "in").mkdir()
    for own in (name, "a.sh"):
        (folder / own).write_text("a")
    run(folder / name, tmp_path / "one", options={"source": language})
    summary = run(folder, tmp_path / "out", options={"source": language})
    assert (tmp_path / "one").read_text() == "A\n"
    assert (summary.finished, summary.copied_files) == (1, {".sh": 1})


@pytest.mark.parametrize(("name", "language"), [("a.pl", "cs"), ("a.sh", "sr")])
def test_in_another_language_such_a_name_is_source_code(tmp_path, name, language):
    (tmp_path / name).write_text("a")
    with pytest.raises(SampanError, match="is source code"):
        run(tmp_path / name, tmp_path / "out", options={"source": language, "target": "pl"})


def test_an_output_may_be_named_for_the_target():
    job, pair = Job(), FilePair(None, Path("a.pl"))
    assert format_options(job, pair, "en", "pl").format == "text"
    assert format_options(job, pair, "pl", "en").format == "refused"


def test_a_folder_becomes_a_whole_site(site):
    (site[0] / "conf.yml").chmod(0o600)
    (site[0] / "run").chmod(0o700)
    for _ in range(2):
        summary = run(*site)
        assert contents(site[1]) == ASSETS | {"a.txt": b"A\n", "deep/news.nl": b"B\n"}
        assert (summary.lines, summary.copied_files.total(), summary.copied_files[".css"]) == (
            2,
            13,
            1,
        )
    assert [(site[1] / name).stat().st_mode & 0o777 for name in ("conf.yml", "run")] == [
        0o600,
        0o700,
    ]


def test_a_copy_follows_its_input_but_an_edit_is_spared(site):
    run(*site)
    (site[0] / "conf.yml").write_text("new")
    run(*site, options={"beam_size": 1}, include=["*.yml", "deep/"], restart=True)
    (site[0] / "conf.yml").write_text("newer")
    run(*site, exclude=["deep"])
    assert (site[1] / "conf.yml").read_text() == "newer"
    for folder in site:
        (folder / "conf.yml").write_text(folder.name)
    with pytest.raises(SampanError, match="has been edited"):
        run(*site, exclude=["deep"])


def test_a_copied_table_is_translated_once_it_has_a_column_and_not_copied_over_again(site):
    run(*site)
    run(*site, columns=["t"])
    with pytest.raises(SampanError, match="format has changed"):
        run(*site)
    assert (site[1] / "table.csv").read_text() == "t,t_de\na,A\n"


def test_a_format_for_a_folder_applies_to_all_that_is_not_binary(site):
    assert set(run(*site, format="text").copied_files) == {".png", ".woff2", ".xyz", ".docx"}
    assert (site[1] / "conf.yml").read_text() == "TITLE: A\n"


@pytest.mark.parametrize(
    ("include", "exclude", "names"),
    [
        (["*.nl"], [], {"deep/news.nl"}),
        (["./a.txt", "css/*"], ["*.js", "**/font.*"], {"a.txt", "css/site.CSS"}),
        ([], ["*.*", "Makefile", "!a.txt"], {"run", "a.txt"}),
    ],
)
def test_globs_choose_a_folders_files(site, include, exclude, names):
    run(*site, include=include, exclude=exclude)
    assert contents(site[1]).keys() == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"include": ["*.csv"]}, "nothing to translate.*table.csv needs --column"),
        ({"include": ["*.yml"]}, "nothing to translate.*conf.yml is YAML"),
        ({"include": ["*.none"]}, "holds no files that --include"),
        ({"replace": True}, "--replace is for formats with columns"),
    ],
)
def test_a_job_that_would_do_nothing_is_refused(site, settings, message):
    with pytest.raises(SampanError, match=message):
        run(*site, **settings)
    assert not site[1].exists()


def test_the_summary_counts_the_copies_and_what_is_left_out(site, bundle):
    (site[0] / ".nojekyll").touch()
    arguments = "-i", site[0], "-o", site[1], "--exclude", "css", "--exclude", "*.png"
    told = succeeds("translate", "-m", bundle, *arguments).stderr
    assert "Copied 9 files unchanged: 1 Makefile, 1 .xyz, 1 .yml" in told
    assert "Left out 4 files by --include or --exclude." in told
    assert f"Left out 1 hidden path: {site[0] / '.nojekyll'}." in told
    assert "To translate the .json and .csv files too, give --column." in told


@pytest.mark.parametrize("column", ["t", "**"])
def test_the_files_that_describe_a_data_set_are_copied(tmp_path, column):
    about = {"README.md": b"a", "LICENSE": b"a", "dataset_info.json": b'{"dtype": "string"}'}
    (folder := tmp_path / "in").mkdir()
    for name, content in (about | {"a.jsonl": b'{"t": "a"}\n'}).items():
        (folder / name).write_bytes(content)
    run(folder, tmp_path / "data", columns=[column], replace=True)
    assert contents(tmp_path / "data") == about | {"a.jsonl": b'{"t": "A"}\n'}
    (folder / "guide.md").write_text("a")
    run(folder, tmp_path / "site", columns=[column], replace=True)
    assert (tmp_path / "site" / "README.md").read_text() == "A"


@pytest.mark.parametrize("name", ["b.docx", "b.txt"])
def test_a_word_file_with_macros_keeps_its_extension(tmp_path, name):
    docx.Document().save(tmp_path / "a.docm")
    with pytest.raises(SampanError, match=r"is a \.docm file"):
        run(tmp_path / "a.docm", tmp_path / name)
