"""With the source `auto`, each text takes the route of its own language."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sampan.infer import Flag, SampanError, detect, window
from sampan.infer.auto_source import choose_routes
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.job import Job, run_job
from tests.support.cluster import until
from tests.support.stubs import routed, stub_model

TEXTS = {
    "zh": "我们明天早上坐船去对岸。",
    "ja": "明日の朝、船で向こう岸へ渡ります。",
    "fr": "Nous prendrons le bateau demain matin pour traverser la rivière.",
    "de": "Wir fahren morgen früh mit dem Boot über den Fluss.",
    "pl": "Jutro rano przepłyniemy łodzią na drugi brzeg rzeki.",
    "en": "We will take the boat across the river tomorrow morning.",
}
RESULTS = {code: f"From {code}" for code in TEXTS} | {code: TEXTS[code] for code in ("pl", "en")}


def translator(spy=str, **options):
    """Its models into English each write their source's code. None reads Polish."""
    models = [
        stub_model(lambda text, code=code: spy(text) and f"From {code}", code, "en")
        for code in ("zh", "ja", "fr", "de")
    ]
    models.append(stub_model(str.upper, "en", "it"))
    return routed(models, **{"source": "auto", "target": "en"} | options)


def texts(lines, **options):
    with translator(**options) as opened:
        return [result.text for result in opened.translate(lines)]


def run(source, output, options=None, **job):
    summary = run_job(
        Job(inputs=[source], output=output, **job), lambda: translator(**options or {})
    )
    assert not summary.errors
    return summary


def test_each_text_is_routed_copied_or_flagged_and_says_its_language():
    with translator(source=None) as opened:
        *results, number, missing = opened.translate([*TEXTS.values(), "12", None], source="auto")
        assert asyncio.run(opened.translate_async(TEXTS.values(), source="auto")) == results
    assert [result.text for result in results] == list(RESULTS.values())
    assert [result.detected for result in results] == [detect(text)[0] for text in TEXTS.values()]
    assert [Flag.LANGUAGE in result.flags for result in results] == [code == "pl" for code in TEXTS]
    assert (number.text, number.detected, missing.text) == ("12", None, None)


def test_a_route_may_go_through_english():
    assert texts([TEXTS["fr"], TEXTS["en"]], target="it") == ["FROM FR", TEXTS["en"].upper()]


@pytest.mark.parametrize(
    ("others", "short", "expected"),
    [
        ("fr", "Menu", "From fr"),
        ("de", "Menu", "From de"),
        ("en", "Menu", "Menu"),
        ("fr de", "Merci beaucoup", "From fr"),
        ("fr de", "Vielen Dank", "From de"),
        ("ja", "東京都", "From ja"),
        ("zh", "東京都", "From zh"),
        ("fr", "你好吗", "From zh"),
        ("fr", "Tickets are available now.", "Tickets are available now."),
        ("en", "Sehr gute Qualität", "From de"),
        ("", "営業利益", "From ja"),
        ("", "Bonjour", "From fr"),
    ],
)
def test_a_short_text_follows_the_others(others, short, expected):
    assert texts([short, *(TEXTS[code] for code in others.split())])[0] == expected


@pytest.mark.parametrize(
    ("target", "text", "is_flagged"),
    [
        ("en", f"{TEXTS['en']} " * 30 + TEXTS["de"], True),
        ("en", f"{TEXTS['en']} Merci!", False),
        ("zh-Hant", TEXTS["zh"], True),
        ("zh-Hans", "我們明天坐船。", True),
        ("zh-Hans", TEXTS["zh"], False),
    ],
)
def test_a_copy_that_is_not_wholly_in_the_target_is_flagged(target, text, is_flagged):
    with routed([stub_model(str, "fr", target)], source="auto") as opened:
        (result,) = opened.translate([text])
    assert (result.text, bool(result.flags)) == (text, is_flagged)


def test_a_language_may_first_come_in_a_late_window(monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    codes = ["fr"] * 7 + ["zh", "pl", "en", "en", "en", "de", "fr", "zh"]
    assert texts(TEXTS[code] for code in codes) == [RESULTS[code] for code in codes]


def test_the_choice_can_be_narrowed_to_some_sources():
    with translator() as opened:
        choices = choose_routes(
            [TEXTS[code] for code in ("fr", "de", "en")], opened.router, "en", ["fr"]
        )
        expected = [(opened.router.route("fr"), False), (None, True), (None, False)]
    assert [(choice.route, choice.is_foreign) for choice in choices] == expected


def test_a_pair_with_no_route_has_no_score():
    with translator() as opened:
        french, polish = opened.score([TEXTS["fr"], TEXTS["pl"]], ["From fr", "Boat"])
    assert french.score == pytest.approx(-0.1)
    assert (polish.text, polish.score, polish.flags) == ("Boat", None, (Flag.LANGUAGE,))


def test_a_glossary_applies_to_every_source_unless_its_header_names_one():
    glossary = Glossary({"bateau": "ferry"})
    assert "ferry" in texts([TEXTS["fr"]], glossary=glossary)[0]
    glossary.languages = ["fr", "en"]
    with pytest.raises(SampanError, match="header makes it one for fr"):
        texts([TEXTS["de"]], glossary=glossary)


def test_in_a_folder_a_short_text_follows_its_own_file_and_a_short_file_the_others(tmp_path):
    files = {"a": [TEXTS["fr"], "Menu"], "b": [TEXTS["de"], "Menu"], "c": ["Vielen Dank"]}
    files |= {"d": [TEXTS["en"], "Menu"], "e": [TEXTS["pl"], "Menu"], "f": [""]}
    (folder := tmp_path / "in").mkdir()
    for name, lines in files.items():
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
    run(folder, tmp_path / "out", report=tmp_path / "report")
    written = {name: (tmp_path / "out" / f"{name}.txt").read_text().splitlines() for name in files}
    assert written == files | {"a": ["From fr"] * 2, "b": ["From de"] * 2, "c": ["From de"]}
    findings = map(json.loads, (tmp_path / "report").read_text().splitlines())
    assert [entry["file"] for entry in findings if "language" in entry["flags"]] == ["e.txt"] * 2


def test_a_table_gains_several_targets(tmp_path):
    (tmp_path / "a.tsv").write_text(f"t\n{TEXTS['zh']}\n{TEXTS['en']}\n")
    run(tmp_path / "a.tsv", tmp_path / "b.tsv", columns=["t"], other_targets={"it": None})
    assert [row.split("\t")[1:] for row in (tmp_path / "b.tsv").read_text().splitlines()] == [
        ["t_en", "t_it"],
        ["From zh", "FROM ZH"],
        [TEXTS["en"], TEXTS["en"].upper()],
    ]


def test_a_resumed_job_writes_what_an_unbroken_one_does(tmp_path, monkeypatch):
    def interrupt(text):
        if text == TEXTS["ja"]:
            raise KeyboardInterrupt
        return text

    monkeypatch.setattr(window, "WINDOW_LINES", 4)
    lines = [TEXTS["fr"]] * 4 + [TEXTS["de"], "Menu"] * 10 + [TEXTS["ja"], "Menu"]
    (source := tmp_path / "in.txt").write_text("\n\n".join(lines))
    run(source, tmp_path / "whole.txt")
    with pytest.raises(KeyboardInterrupt):
        run(source, tmp_path / "out.txt", {"spy": interrupt})
    assert (tmp_path / "out.txt.partial").read_text().count("From") > 10
    fixed = run_job(
        Job(inputs=[source], output=tmp_path / "out.txt"), lambda: translator(source="fr")
    )
    assert "source language" in str(fixed.errors[0])
    run(source, tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == (tmp_path / "whole.txt").read_text()


def test_a_pipe_is_answered_at_each_pause(tmp_path):
    os.mkfifo(pipe := tmp_path / "in")
    partial = tmp_path / "out.partial"
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run, pipe, tmp_path / "out")
        with pipe.open("w", buffering=1) as writer:
            for count, text in enumerate(TEXTS.values(), 1):
                writer.write(f"{text}\n")
                until(lambda n=count: partial.exists() and partial.read_text().count("\n") == n)
        job.result()
    assert (tmp_path / "out").read_text().splitlines() == list(RESULTS.values())
