import csv
import json

import pytest

from sampan.infer import SampanError, window
from sampan.infer.formats.record import Record
from sampan.infer.jobs import language_check
from sampan.infer.jobs.input import Chunk, InputPosition
from tests.support.command import refusal, succeeds
from tests.support.jobs import Model
from tests.support.stubs import run, stub

TEXTS = {
    "en": ["The ferry leaves at dawn.", "Have you seen my keys?", "She is painting the fence."],
    "de": ["Die Fähre legt morgen früh ab.", "Hast du meine Schlüssel gesehen?", "Sie ist müde."],
    "fr": ["Le bateau part très tôt demain.", "As-tu vu mes clés ?", "Elle peint la clôture."],
    "zh": ["渡船天亮就开。", "你看见我的钥匙了吗？", "她在刷篱笆"],
    "ja": ["船は夜明けに出ます。", "私の鍵を見ましたか？", "彼女は塀を塗っている"],
    "ru": ["Паром уходит на рассвете.", "Ты не видел мои ключи?", "Она красит забор."],
    "menu": ["Ouvrir", "Fermer", "Enregistrer", "Aperçu", "Paramètres"],
    "labels": ["one 100", "two 200", "red 7", "blue 12"],
    "code": ["import os", "for path in paths:", "    total += size(path)", "    return total"],
    "codes": ["SKU-1042", "Ann Lee", "N/A"],
    "goods": ["Blue cotton shirt, long sleeves", "Steel water bottle 500 ml", "Oak dining table"],
    "names": ["Giulia De Luca", "Jürgen Müller", "Spaghetti Aglio Olio"],
    "places": ["東京都千代田区丸の内", "大阪府大阪市北区梅田", "株式会社山田製作所"],
}


@pytest.fixture
def job(tmp_path):
    """Run a job on so many lines of each kind, and return its summary."""

    def run_on(direction, model=str.upper, language_check=True, **counts):
        lines = [own for kind, count in counts.items() for own in (TEXTS[kind] * count)[:count]]
        (tmp_path / "in.txt").write_text("\n".join(lines))
        options = dict(zip(("source", "target"), direction.split("-"), strict=True))
        checks = {"language_check": language_check}
        return run(tmp_path / "in.txt", tmp_path / "out.txt", model, options | checks)

    return run_on


@pytest.mark.parametrize(
    ("direction", "counts", "message"),
    [
        ("zh-en", {"en": 40}, "not in Chinese: it seems to be in English. .* reversed"),
        ("zh-en", {"zh": 2, "en": 40}, "not in Chinese"),
        ("zh-en", {"ja": 40}, "in Japanese. Is this the right model"),
        ("ja-en", {"zh": 40}, "not in Japanese: it seems to be in Chinese"),
        ("en-de", {"zh": 40}, "not in English: it seems to be in Chinese"),
        ("ko-en", {"zh": 40}, "not in Korean"),
        ("en-de", {"ru": 40}, "in Russian"),
        ("en-de", {"de": 40}, "in German. .* reversed"),
        ("en-de", {"fr": 40}, "in French"),
        ("de-en", {"fr": 40}, "not in German: it seems to be in French"),
        ("de-en", {"fr": 30, "menu": 20}, "in French"),
        ("fr-en", {"en": 40}, "not in French: it seems to be in English"),
    ],
)
def test_a_file_in_another_language_stops_before_any_output(
    job, tmp_path, monkeypatch, direction, counts, message
):
    monkeypatch.setattr(window, "WINDOW_LINES", 30)
    with pytest.raises(SampanError, match=f"in.txt is mostly .*{message}.*--no-language-check"):
        job(direction, model := Model(), **counts)
    assert (model.seen, [path.name for path in tmp_path.iterdir()]) == ([], ["in.txt"])
    assert job(direction, language_check=False, **counts).finished == 1


@pytest.mark.parametrize(
    ("direction", "counts"),
    [
        ("zh-en", {"en": 5}),
        ("zh-en", {"en": 70, "zh": 30}),
        ("zh-en", {"zh": 3, "code": 90}),
        ("zh-en", {"zh": 3, "codes": 90}),
        ("en-de", {"de": 40, "en": 40}),
        ("fr-en", {"de": 30, "menu": 20}),
        ("en-de", {"labels": 40}),
        ("en-de", {"goods": 40}),
        ("en-de", {"names": 40}),
        ("en-de", {"code": 40}),
        ("ja-en", {"places": 40}),
        ("fr-en", {"fr": 40}),
        ("mul-en", {"ru": 40}),
        ("sla-en", {"ru": 40}),
    ],
)
def test_other_files_go_on(job, monkeypatch, direction, counts):
    monkeypatch.setattr(window, "WINDOW_LINES", 25)
    assert job(direction, **counts).lines == sum(counts.values())


def test_an_endless_file_is_judged_by_its_beginning(job, monkeypatch):
    monkeypatch.setattr(window, "WINDOW_LINES", 25)
    monkeypatch.setattr(language_check, "_MOST_HELD_LINES", 30)
    with pytest.raises(SampanError, match="not in Chinese"):
        job("zh-en", en=70, zh=70)


def test_a_resumed_job_is_not_judged_by_its_rest_and_counts_all_copies(job, tmp_path, monkeypatch):
    def interrupted(text):
        if text in TEXTS["places"]:
            raise KeyboardInterrupt
        return "Done."

    monkeypatch.setattr(window, "WINDOW_LINES", 10)
    with pytest.raises(KeyboardInterrupt):
        job("zh-en", interrupted, code=5, zh=15, places=1, en=40)
    assert (tmp_path / "out.txt.partial").read_text().count("\n") == 14  # the code is one record
    assert job("zh-en", lambda _: "Done.", code=5, zh=15, places=1, en=40).copied.lines == 45


def test_in_a_folder_a_file_stops_only_itself(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("en", "ru", "goods"):
        (folder / f"{name}.txt").write_text("\n".join(TEXTS[name] * 10))
    with pytest.raises(SampanError, match=r"ru\.txt is mostly not in English"):
        run(folder, tmp_path / "out")
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.txt")) == ["en", "goods"]


def test_a_pipe_that_pauses_is_answered():
    def chunks():
        yield chunk
        yield None
        pytest.fail("It read on, though the writer waits for an answer.")

    chunk = Chunk(None, [Record(1, "", TEXTS["ru"] * 10)], InputPosition(30))
    with stub() as translator:
        checked = language_check.in_source_language(chunks(), translator.codec)
        assert (next(checked), next(checked)) == (chunk, None)


def test_the_command_stops_and_goes_on_and_counts_copies():
    command, text = ("translate", "-m", "zh-en-tiny"), "\n".join(TEXTS["en"] * 10) + "\n"
    assert "Standard input is mostly not in Chinese" in refusal(*command, stdin=text)
    result = succeeds(*command, "--no-language-check", stdin=f"{text}\n12\n")
    assert result.stdout == f"{text}\n12\n"
    assert "Left untranslated: 30 lines" in result.stderr


def test_a_cell_that_gained_an_apostrophe_is_flagged(tmp_path):
    source, output, report = tmp_path / "in.csv", tmp_path / "out.csv", tmp_path / "report"
    source.write_text("text\nplain\nsum\n-5\n")
    run(source, output, {"plain": "klar", "sum": "=Summe"}.get, columns=["text"], report=report)
    assert [row[1] for row in csv.reader(output.read_text().splitlines())][1:] == [
        "klar",
        "'=Summe",
        "-5",
    ]
    (entry,) = map(json.loads, report.read_text().splitlines())
    assert (entry["line"], entry["flags"]) == (3, ["formula"])
