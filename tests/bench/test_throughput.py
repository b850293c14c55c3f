from sampan.infer import Translator
from tests.support.checkpoints import random_lines
from tests.support.command import refusal, succeeds


def test_the_table_sets_each_precision_beside_eager(checkpoint, bundle, tmp_path):
    lines = random_lines(20)
    (tmp_path / "in").write_text("\n".join(lines))
    (tmp_path / "ref").write_text("\n".join(r.text for r in Translator(bundle).translate(lines)))
    options = ["--repeats", 1, "--threads", 1, "--device", "cpu"]
    result = succeeds("bench", "-m", checkpoint, "-i", "in", "-r", "ref", *options, cwd=tmp_path)

    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in result.stdout.splitlines()
    )
    table = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert list(table) == ["Sampan int8", "Sampan fp32", "Eager PyTorch, 1 x 1 threads"]
    assert table["Sampan fp32"]["Equal to eager"] == "100.0%"
    assert "BLEU" in header


def test_references_must_match_the_input(checkpoint, tmp_path):
    (tmp_path / "in").write_text("a\nb\n")
    (tmp_path / "ref").write_text("a\n")
    assert "2 lines" in refusal("bench", "-m", checkpoint, "-i", "in", "-r", "ref", cwd=tmp_path)
