import json

import pytest
import sacrebleu

from sampan.bench.evaluation import evaluate
from sampan.bench.scoring import guess_language
from tests.support.checkpoints import random_lines
from tests.support.command import refusal, succeeds

REFERENCE = [" ".join(line) for line in random_lines(60, 4, 14)]
GOOD = [line[:-1] + "z" for line in REFERENCE]
POOR = [line.replace("a", "z").replace("b", "z") for line in GOOD]


def scored(references, **systems):
    return evaluate(references[0], references, [], systems, {}, samples=2)


def test_scores_are_sacrebleus_with_an_interval_and_a_paired_test():
    nearly = [*GOOD[:-2], REFERENCE[-2], POOR[-1]]
    result = scored([REFERENCE], good=GOOD, poor=POOR, same=list(GOOD), nearly=nearly)
    good, poor, same, close = result.systems
    assert good.bleu.score == pytest.approx(sacrebleu.corpus_bleu(GOOD, [REFERENCE]).score)
    assert poor.chrf.score == pytest.approx(sacrebleu.corpus_chrf(POOR, [REFERENCE]).score)
    assert 0 < good.bleu.margin < 5
    assert (good.bleu.p_value, same.bleu.p_value) == (None, 1)
    assert poor.bleu.p_value < 0.01 < 0.05 < close.bleu.p_value
    assert "bs:1000" in result.signatures["bleu"]
    assert len(result.samples) == 2
    assert all(len(set(sample.translations.values())) > 1 for sample in result.samples)


def test_length_groups_cover_every_line_once():
    groups = scored([REFERENCE], good=GOOD).by_length
    assert sum(group.lines for group in groups) == 60
    last = [n for n, line in enumerate(REFERENCE) if len(line.split()) >= groups[-1].shortest]
    expected = sacrebleu.corpus_bleu([GOOD[n] for n in last], [[REFERENCE[n] for n in last]])
    assert groups[-1].bleu["good"] == pytest.approx(expected.score)


def test_any_reference_may_match_and_a_blank_one_is_missing():
    assert scored([REFERENCE, GOOD], good=GOOD).systems[0].bleu.score == pytest.approx(100)
    short = [line[:7] for line in REFERENCE]
    alone, with_blanks = (scored(r, short=short) for r in ([REFERENCE], [REFERENCE, [""] * 60]))
    assert with_blanks.systems[0].bleu.score == alone.systems[0].bleu.score < 50


@pytest.mark.parametrize(
    ("line", "language", "tokenizer"),
    [
        ("我们明天见。", "zh", "zh"),
        ("また明日会おう。", "ja", "char"),
        ("Till tomorrow.", "und", "13a"),
    ],
)
def test_the_references_choose_the_tokenizer(line, language, tokenizer):
    assert guess_language([line, ""]) == language
    assert f"tok:{tokenizer}|" in scored([[line]], system=[line]).signatures["bleu"]


def test_each_precision_is_a_system(checkpoint, tmp_path):
    (tmp_path / "in").write_text("\n".join(random_lines(5)))
    arguments = ["-m", checkpoint, "-i", "in", "-r", "in", "--device", "cpu", "--json"]
    precisions = ["--precision", "fp32", "--precision", "int8"]
    report = json.loads(succeeds("evaluate", *arguments, *precisions, cwd=tmp_path).stdout)
    names = [system["name"] for system in report["systems"]]
    assert names == [f"{checkpoint} fp32", f"{checkpoint} int8"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["translate", "-m", "zh-en-tiny", "--precision", "int8", "--precision=fp32"],
        ["attention", "-m", "zh-en-tiny", "-m", "other", "-o", "a.png", "text"],
        ["export", "zh-en-tiny", "-o", "out", "--precision", "int8", "--precision", "fp32"],
    ],
)
def test_a_command_that_cannot_compare_refuses_a_second_model_or_precision(arguments, tmp_path):
    assert "is given more than once" in refusal(*arguments, cwd=tmp_path)


def test_the_command_compares_sweeps_and_draws_without_torch(bundle, tmp_path):
    for name, lines in {"source": random_lines(60), "reference": REFERENCE, "good": GOOD}.items():
        (tmp_path / name).write_text("\n".join(lines))
    files = ["evaluate", "-i", "source", "-r", "reference", "--hypotheses", "good"]
    sweep = ["-m", bundle, "--sweep-beams", "1,2", "--sweep-penalties", "0,1", "--plots", "plots"]
    absent = ["torch", "opencc", "cpuinfo"]  # which are in other extras
    report = json.loads(succeeds(*files, *sweep, "--json", cwd=tmp_path, without=absent).stdout)
    assert [system["name"] for system in report["systems"]] == [str(bundle), "good"]
    settings = [(point["beam_size"], point["length_penalty"]) for point in report["sweep"]]
    assert settings == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {"length.png", "sweep.png"}

    bleu = report["systems"][1]["bleu"]
    assert f"{bleu['score']:.2f} ± {bleu['margin']:.2f}" in succeeds(*files, cwd=tmp_path).stdout
    (tmp_path / "good").write_text("one line")
    assert "source has 60 lines and good has 1" in refusal(*files, cwd=tmp_path)
