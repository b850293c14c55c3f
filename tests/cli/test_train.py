import re

from sampan.models import load
from sampan.train.corpus import read_corpora
from sampan.train.grid import grid_search
from sampan.train.recipe import read_recipe_file
from tests.support.command import succeeds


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
