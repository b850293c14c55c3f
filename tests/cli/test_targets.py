"""Several targets in one run: an output for each, or one table that gains them all."""

import pytest
from typer.testing import CliRunner

from sampan.cli import translate as command
from sampan.cli.main import app
from sampan.cli.targets import parse_targets
from sampan.infer import SampanError, window
from sampan.infer.routes import Router
from sampan.models import loading
from tests.support.jobs import Model
from tests.support.stubs import as_the_command_says, routed, stub_model
from tests.support.tables import TABLES, read_rows, write_rows


@pytest.fixture(autouse=True)
def german(monkeypatch, tmp_path):
    """Gives the command a model into German, which is returned, and one into French."""

    def models():
        return [stub_model(model, "en", "de"), stub_model(str.title, "en", "fr", "two")]

    def open_translator(names, cluster, options):
        return routed(models(), **options | {"source": "en", "threads": 1})

    model = Model()
    monkeypatch.setattr(command, "open_translator", open_translator)
    monkeypatch.setattr(loading, "_router", lambda _, given: Router(models(), "en", given.target))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("the cat\n")
    (tmp_path / "terms.de.csv").write_text("cat,Katze\n")
    (tmp_path / "terms.fr.csv").write_text("cat,chat\n")
    return model


def sampan(line):
    with as_the_command_says():
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code


def test_targets_are_codes_or_names_in_any_number_of_lists():
    given = ["de,French", "Chinese, Traditional", "ger, pt-BR"]
    assert parse_targets(given) == ["de", "fr", "zh-Hant", "pt-BR"]


def test_each_target_has_its_output_report_and_glossary(tmp_path):
    paths = "-o {lang}/a.txt --report {lang}.jsonl --glossary terms.{lang}.csv"
    assert sampan(f"translate a.txt --to de --to French {paths}") == 0
    assert (tmp_path / "de/a.txt").read_text() == "THE Katze\n"
    assert (tmp_path / "fr/a.txt").read_text() == "The chat\n"
    assert (tmp_path / "fr.jsonl").exists()


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gains_columns_for_each_target_and_is_resumed(tmp_path, monkeypatch, german, kind):
    monkeypatch.setattr(window, "WINDOW_LINES", 2)
    rows = [{"a": "the cat", "b": f"room {number}7"} for number in range(1, 9)]
    write_rows(tmp_path / f"in.{kind}", rows)
    line = f"translate in.{kind} -o out.{kind} --column b --column a --scores --report r.jsonl"
    line += " --glossary terms.{lang}.csv --to de"
    german.stop_at = "room 87"
    assert sampan(f"{line},fr") == 130
    german.stop_at, german.seen = None, []
    assert sampan(line) == 1  # the work so far has French too
    assert sampan(f"{line},fr") == 0
    assert "room 17" not in german.seen

    written = read_rows(tmp_path / f"out.{kind}")
    assert [row["b_fr"] for row in written] == [row["b"].title() for row in rows]
    assert (
        " ".join(list(written[0])[:7]) == "a a_de a_de_score a_de_flags a_fr a_fr_score a_fr_flags"
    )
    shown = [written[0][name] for name in ("a_de", "a_fr", "b_de", "b_de_flags", "b_fr_flags")]
    assert shown == ["THE Katze", "The chat", "ROOM 1", ["number"], []]
    findings = [row for row in read_rows(tmp_path / "r.jsonl") if row["column"] == "b"]
    expected = [("de", f"ROOM {number}") for number in range(1, 9)]
    assert [(row["language"], row["translation"]) for row in findings] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.txt --to de,fr -o b.txt", "Put {lang} in -o"),
        ("a.txt --to de,fr", "Put {lang} in -o"),
        ("a.txt terms.de.csv --column cat --to de,fr -o out", "a.txt is read as text. Put {lang}"),
        ("a.txt --to de,ja -o {lang}/b.txt", "no target language ja"),
        ("a.txt --to de, -o {lang}.txt", "an empty name"),
        ("a.txt -o {lang}.txt", "each language of --to"),
        ("--to de,fr -o {lang}.txt", "must be a named file"),
        ("a.txt --to de,fr -o {lang}.txt --report r", "Put {lang} in --report"),
        ("a.txt --to de,fr -o {lang}.txt --glossary terms.de.csv", "are in one language"),
    ],
)
def test_what_cannot_serve_every_target_is_refused_before_any_work(tmp_path, line, message):
    before = sorted(tmp_path.iterdir())
    with pytest.raises(SampanError, match=message):
        sampan(f"translate {line}")
    assert sorted(tmp_path.iterdir()) == before


def test_no_other_command_lets_a_second_target_win():
    commands = [command.callback.__name__ for command in app.registered_commands]
    takers = [
        name for name in commands if "--to LANG" in CliRunner().invoke(app, [name, "--help"]).output
    ]
    assert len(takers) > 5
    for name in set(takers) - {"translate", "serve"}:  # which take lists
        with pytest.raises(SampanError, match="--to is given more than once"):
            sampan(f"{name} --to de --to fr")
