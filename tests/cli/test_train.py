import re
import shlex
import subprocess
from pathlib import Path

import pytest

from sampan.models import load
from sampan.train.corpus import read_corpora
from sampan.train.grid import grid_search
from sampan.train.recipe import read_recipe_file
from tests.support import hub_models
from tests.support.command import command, succeeds

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written(tmp_path):
    """Its part on four sentences: the first block installs, and later ones need a corpus."""
    text = TUTORIAL.read_text("utf-8").partition("## Four sentences")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    script = f'sampan() {{ {shlex.join(command())} "$@"; }}\n{script}'
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    pairs = [line.split("\t") for line in (tmp_path / "pairs.tsv").read_text("utf-8").splitlines()]
    assert (tmp_path / "input.zh").read_text("utf-8").splitlines() == [zh for _, zh in pairs]
    assert "4 of 4 dev pairs (100.0%)" in result.stderr
    assert (tmp_path / "first" / "run.png").exists()


@pytest.mark.filterwarnings("ignore:Recommended")
def test_the_manuals_script_fine_tunes_a_hub_model_that_sampan_then_runs(tmp_path, monkeypatch):
    section = (TUTORIAL.parent / "training.md").read_text("utf-8").partition("## Fine-tuning a")[2]
    script = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    family = hub_models.saved(hub_models.marian, tmp_path / "start")
    script = script.replace("google-t5/t5-small", "start")
    script = script.replace("translate English to German: ", ">>cmn_Hans<< ")
    monkeypatch.chdir(tmp_path)
    Path("pairs.tsv").write_text("The lamp is on.\t灯亮着。\nCome in.\t请进。\n", "utf-8")
    exec(script, {})
    start, tuned = (Path(name, "model.safetensors").read_bytes() for name in ("start", "tuned"))
    assert start != tuned
    assert load("tuned", **family.languages).translate(["Come in."])[0].text


def test_a_grid_ends_in_a_table_and_a_plot_and_is_not_run_twice(tmp_path):
    lines = [f"{chr(0x4E00 + n)}好\tword{n}\tcredit\n" for n in range(60)]
    (tmp_path / "pairs.tsv").write_text("".join(lines), "utf-8")
    settings = ["training.epochs=1", "training.held_out=2", "network.cell=[rnn,gru]"]
    result = succeeds(
        *("train", "tutorial", "--train", "pairs.tsv", "--columns", "2,1", "-o", "grid"),
        *("--threads", "2"),
        *(f"--set={setting}" for setting in settings),
        cwd=tmp_path,
    )
    folder = tmp_path / "grid"
    assert result.stdout == (folder / "grid.md").read_text()
    assert re.search(r"run-2 +\| gru +\| 56 ", result.stdout)
    assert (folder / "grid.png").exists()
    assert "on 2 of the CPU's threads" in result.stderr
    assert load(folder / "run-2").manifest.architecture == "GRU"
    tests = [(folder / run / "test.source").read_text() for run in ("run-1", "run-2")]
    assert tests[0] == tests[1]
    assert len(tests[0].splitlines()) == 2


def test_an_interrupted_grid_skips_its_finished_runs(tmp_path):
    variants, corpora = read_recipe_file("tutorial", ["training.epochs=[1,2]"])
    pairs = read_corpora(corpora)
    grid_search(variants[:1], pairs, None, tmp_path)
    first = (tmp_path / "run-1" / "weights.safetensors").stat()
    outcomes = grid_search(variants, pairs, None, tmp_path)
    assert [len(outcome.record.epochs) for outcome in outcomes] == [1, 2]
    assert (tmp_path / "run-1" / "weights.safetensors").stat().st_ino == first.st_ino
