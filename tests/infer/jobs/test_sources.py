"""A file's language is detected where there is a choice."""

import gzip
import logging
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sampan.infer import window
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.text import detection
from sampan.infer.text.detection import common_language, sample_of
from tests.support.cluster import until
from tests.support.stubs import routed, stub_model

TEXTS = {
    "zh": "我们明天早上坐船去对岸。",
    "zh-Hant": "我們明天早上坐船去對岸。",
    "ja": "明日の朝、船で向こう岸へ渡ります。",
    "fr": "Nous prendrons le bateau demain matin pour traverser la rivière.",
    "de": "Wir fahren morgen früh mit dem Boot über den Fluss.",
    "pl": "Jutro rano przepłyniemy łodzią na drugi brzeg rzeki.",
    "nb": "Vi tar båten over elven i morgen tidlig, hvis det ikke blir for mye vind.",
    "en": "We will take the boat across the river tomorrow morning.",
}


def run(inputs, output, sources="zh ja fr pl nb", **options):
    """A job into English, whose models each write their own source's code."""
    models = [
        stub_model(lambda _, code=code: f"From {code}", code, "en") for code in sources.split()
    ]
    job = Job(inputs=inputs, output=output, columns=options.pop("columns", ()))
    return [str(error) for error in run_job(job, lambda: routed(models, **options)).errors]


def write(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def outputs(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("code", TEXTS)
def test_one_sentence_is_enough(code):
    assert common_language([TEXTS[code]]) == code


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["OK"],
        ["東京都千代田区"],
        ["x = f(y);", "https://example.org/la/maison/est/belle"],
        [TEXTS["fr"], TEXTS["de"]] * 20,
        [TEXTS["zh"], TEXTS["ja"]] * 20,
    ],
)
def test_a_sample_that_is_short_or_mixed_has_no_language(texts):
    assert common_language(sample_of(texts)) is None


def test_short_texts_add_up_and_a_stray_one_is_outvoted():
    assert (
        common_language(["Ouvrir", "Fermer", "Enregistrer sous", "Aperçu", "Quitter le jeu"])
        == "fr"
    )
    assert common_language([TEXTS["en"], *[TEXTS["zh"]] * 20]) == "zh"
    assert common_language([TEXTS["zh"], TEXTS["zh-Hant"], TEXTS["zh-Hant"]]) == "zh"


@pytest.mark.parametrize("code", ["zh", "ja", "en", "fr", "de"])
def test_no_stretch_of_news_gets_a_wrong_language(data, code):
    lines = (data / "ntrex" / f"news.{code}").read_text().splitlines()
    assert {common_language(sample_of(lines[at : at + 5])) for at in range(500, 1000, 5)} == {code}


def test_each_file_of_a_folder_takes_its_own_route_and_is_named(tmp_path, caplog):
    files = {f"{code}.txt": text for code, text in TEXTS.items()}
    source = write(tmp_path / "in", files | {"a.css": "p {}", "blank.txt": "1\n", "ok.txt": "OK"})
    with caplog.at_level(logging.INFO):
        errors = run([source], tmp_path / "out")
    assert outputs(tmp_path / "out") == {
        **{f"{code}.txt": f"From {code}\n" for code in ("zh", "ja", "fr", "pl")},
        **{"zh-Hant.txt": "From zh\n", "nb.txt": "From nb\n", "a.css": "p {}", "blank.txt": "1\n"},
    }
    assert (
        f"{source / 'ja.txt'} seems to be in Japanese. If not, give the source parameter."
        in caplog.messages
    )
    german, english, short = errors
    assert "de.txt seems to be in German, and no model translates that to English" in german
    assert "en.txt seems to be in English already" in english
    assert "ok.txt has too little text" in short


def test_a_short_file_follows_the_others_and_a_mixed_one_does_not(tmp_path):
    mixed = f"{TEXTS['fr']}\n{TEXTS['pl']}\n" * 5
    source = write(tmp_path / "in", {"a.md": "# Menu", "b.txt": TEXTS["fr"], "c.txt": mixed})
    (error,) = run([source], tmp_path / "out")
    assert outputs(tmp_path / "out") == {"a.md": '# From fr<a id="menu"></a>', "b.txt": "From fr\n"}
    assert "c.txt" in error
    assert "the source parameter" in error


def test_only_the_chosen_column_counts(tmp_path):
    rows = f"{TEXTS['fr']},{TEXTS['ja']}\n" * 3
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"a,b\n{rows}".encode()))
    assert not run([tmp_path / "a.csv.gz"], tmp_path / "b.csv", columns=["b"], target="English")
    header, first, *_ = (tmp_path / "b.csv").read_text().splitlines()
    assert (header, first[-7:]) == ("a,b,b_en", "From ja")


def test_an_extension_is_a_language_only_if_the_text_is_in_it(tmp_path):
    script = "use strict;\nmy $boat = shift;\nprint $boat;\n"
    source = write(tmp_path / "in", {"news.pl": TEXTS["pl"], "run.pl": script})
    assert not run([source], tmp_path / "out")
    assert outputs(tmp_path / "out") == {"news.en": "From pl\n", "run.pl": script}


def test_a_file_that_cannot_be_read_says_why_and_not_that_it_is_unclear(tmp_path):
    source = write(tmp_path / "in", {"a.txt": TEXTS["zh"], "b.txt": TEXTS["fr"]})
    (source / "c.txt").write_bytes(TEXTS["zh"].encode("gbk"))
    (error,) = run([source], tmp_path / "out")
    assert "encoding=" in error


@pytest.mark.parametrize("options", [{"sources": "fr"}, {"source": "fr"}])
def test_nothing_is_detected_without_a_choice(tmp_path, monkeypatch, options):
    monkeypatch.setattr(detection, "identifier", None)
    (tmp_path / "in").write_text("OK")
    assert not run([tmp_path / "in"], tmp_path / "out", **options)
    assert (tmp_path / "out").read_text() == "From fr\n"


@pytest.mark.parametrize("first_lines", [1, 3000])
def test_a_pipe_is_answered_at_its_first_pause_and_loses_nothing(
    tmp_path, monkeypatch, first_lines
):
    monkeypatch.setattr(window, "WINDOW_LINES", 150)
    os.mkfifo(pipe := tmp_path / "in")
    partial = tmp_path / "out.partial"
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run, [pipe], tmp_path / "out")
        with pipe.open("w", buffering=1) as writer:
            writer.write("".join(f"{TEXTS['fr']}\t{n}\n" for n in range(first_lines)))
            until(lambda: partial.exists() and partial.read_text().count("\n") == first_lines)
            writer.write(f"Oui\t{first_lines}\n")
        assert not job.result()
    expected = [f"From fr\t{n}" for n in range(first_lines + 1)]
    assert (tmp_path / "out").read_text().splitlines() == expected
