from types import SimpleNamespace

import pytest

from sampan.bench.speed.comparison import Judge, Throughput, comparisons
from sampan.bench.speed.engines import Engine
from sampan.bench.speed.report import _advice
from sampan.infer import Options
from tests.support.checkpoints import random_lines

REFERENCE = [" ".join(line) for line in random_lines(200, 4, 14)]
GOOD = [line[:-1] + "z" for line in REFERENCE]
POOR = [line.replace("a", "z").replace("b", "z") for line in GOOD]
NEARLY = [*GOOD[:-1], GOOD[-1][2:]]


def row(library, beam_size, rate, precision="int8", prune=True):
    options = Options(beam_size=beam_size, precision=precision, prune=prune)
    return Throughput(
        engine=Engine(model="model", library=library, options=options, workers=1),
        variation="",
        provider="",
        batch_tokens=1,
        tokens_per_line=1,
        rates=[rate],
        lines_per_second=rate,
        tokens_per_second=rate,
        busy_cores=1,
        cold_start=0,
        peak_bytes=100 * beam_size,
    )


def judge(rows, texts, references):
    return Judge({r.engine: own for r, own in zip(rows, texts, strict=True)}, references, "en")


def test_the_choice_is_the_fastest_that_is_not_measurably_below_the_best():
    rows = [row("Sampan", 4, 10), row("Sampan", 1, 40), row("CTranslate2", 2, 20)]
    choice = judge(rows, [GOOD, POOR, NEARLY], REFERENCE).choose(rows)
    assert [r.quality.is_lower for r in rows] == [False, True, False]
    assert (choice.best, choice.fastest) == (rows[0].engine, rows[2].engine)
    assert choice.fastest_of_sampan == rows[0].engine
    assert (choice.lines_needed, choice.recommended) == (None, choice.fastest)


@pytest.mark.parametrize(
    ("texts", "needed"),
    [([GOOD[:30], [*GOOD[:29], "z"]], range(200, 5001)), ([NEARLY[170:], GOOD[170:]], [200])],
)
def test_too_few_lines_recommend_the_default_and_say_how_many_would_do(texts, needed):
    rows = [row("Sampan", 4, 10), row("Sampan", 2, 11)]
    references = REFERENCE[:30] if texts[0][0] == GOOD[0] else REFERENCE[170:]
    choice = judge(rows, texts, references).choose(rows)
    assert (choice.fastest, choice.recommended) == (rows[1].engine, rows[0].engine)
    assert choice.lines_needed in needed
    benchmark = SimpleNamespace(throughput=rows, models=["model"], input_lines=5000)
    doubt, advice, more = _advice(benchmark, choice).splitlines()
    assert doubt.startswith("30 lines are too few")
    assert "--beam-size 4" in advice
    assert f"with --lines {choice.lines_needed} " in more
    benchmark.input_lines = 30
    assert "an input of" in _advice(benchmark, choice)


def test_the_first_estimate_of_the_lines_needed_is_enough_to_tell():
    references = [" ".join(line) for line in random_lines(4000, 8, 14)]
    # Each setting loses the last word of every other line, so neither is better.
    texts = [
        [line[:-2] if i % 2 == odd else line for i, line in enumerate(references)] for odd in (0, 1)
    ]
    rows = [row("Sampan", 4, 10), row("Sampan", 2, 11)]

    def lines_needed(lines):
        sample = [own[:lines] for own in texts]
        return judge(rows, sample, references[:lines]).choose(rows).lines_needed

    needed = lines_needed(30)
    assert 500 < needed <= 4000
    assert lines_needed(50) == pytest.approx(needed, rel=0.2)
    assert lines_needed(needed) is None


def test_without_references_quality_is_agreement_with_the_unpruned_fp32_search():
    rows = [
        row("Sampan", 4, 10, prune=False),
        row("Sampan", 1, 40),
        row("Sampan", 4, 5, "fp32", prune=False),
    ]
    choice = judge(rows, [NEARLY, POOR, GOOD], None).choose(rows)
    assert (choice.exact, choice.best) == (rows[2].engine, rows[0].engine)
    assert choice.fastest == rows[0].engine
    assert rows[2].quality.bleu.score == pytest.approx(100)
    assert rows[0].quality.same_lines == 199 / 200


def test_the_default_meets_each_wider_beam_of_a_peer_and_the_others_their_own():
    ours = [row("Sampan", 4, 30), row("Sampan", 2, 40), row("Sampan", 1, 60)]
    theirs = [row("CTranslate2", 4, 10), row("CTranslate2", 2, 20), row("CTranslate2", 1, 40)]
    rows = [*ours, *theirs]
    found = comparisons(rows, judge(rows, [GOOD, GOOD, POOR, GOOD, POOR, GOOD], REFERENCE))
    assert [(c.ours.search, c.theirs.search, c.speed, c.memory) for c in found] == [
        ("beam 4", "beam 4", 3, 1),
        ("beam 4", "beam 2", 1.5, 2),
        ("beam 2", "beam 2", 2, 1),
        ("greedy", "greedy", 1.5, 1),
    ]
    assert [c.quality[0].is_lower for c in found] == [False, False, False, True]
