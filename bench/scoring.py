"""BLEU and chrF, with the tokenizer that the target language needs, and paired tests of them."""

import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest, Result

from sampan.infer.writing.scripts import has_chinese_or_japanese
from sampan.train.bleu import bleu_tokenizer

RESAMPLES = 1000
_JACKKNIFE_GROUPS = 50

_KANA = re.compile("[ぁ-ゖァ-ヺ]")


class TestSet(NamedTuple):
    """Source lines, their reference translations, and how to score against them."""

    sources: Sequence[str]
    references: Sequence[Sequence[str]]  # [reference, line]
    language: str  # of the references
    lowercase: bool = False

    def metrics(self, lines: Sequence[int] | None = None) -> tuple[BLEU, CHRF]:
        """BLEU and chrF, for all lines or for some."""
        rows = list(zip(*self.references, strict=True))
        rows = rows if lines is None else [rows[line] for line in lines]
        # A blank among several references is a missing one, which must not count as the shortest.
        filled = [
            [t if t.strip() or not "".join(row).strip() else None for t in row] for row in rows
        ]
        references: list[Sequence[str]] = list(zip(*filled, strict=True))
        tokenizer = bleu_tokenizer(self.language)
        return (
            BLEU(self.lowercase, force=True, tokenize=tokenizer, references=references),
            CHRF(lowercase=self.lowercase, references=references),
        )


class Score(Struct):
    """One system's score by one metric."""

    score: float
    margin: float  # half the width of the 95% confidence interval
    p_value: float | None  # of the difference from the first system


def paired_test(
    test: TestSet, systems: Sequence[Sequence[str]]
) -> tuple[dict[str, str], list[tuple[Score, Score]]]:
    """The metrics' signatures, and each system's BLEU and chrF, tested against the first one's."""
    metrics = dict(zip(("bleu", "chrf"), test.metrics(), strict=True))
    named = [(str(index), texts) for index, texts in enumerate(systems)]
    signatures, results = PairedTest(named, metrics, None, "bs", RESAMPLES)()
    scores = list(zip(*(map(_score, results[name]) for name in signatures), strict=True))
    for texts, (bleu, chrf) in zip(systems[1:], scores[1:], strict=True):
        if texts == systems[0]:  # the test would call a difference of 0 significant
            bleu.p_value = chrf.p_value = 1.0
    return dict(zip(metrics, map(str, signatures.values()), strict=True)), scores


def paired_errors(test: TestSet, first: Sequence[str], second: Sequence[str]) -> list[float]:
    """The standard errors of two systems' difference in BLEU and in chrF, by the jackknife."""
    count, errors = min(_JACKKNIFE_GROUPS, len(first)), []
    groups = np.arange(len(first)) % count
    for metric in test.metrics():
        # sacrebleu's own paired tests are built on these two methods.
        counts = [np.array(metric._extract_corpus_statistics(t, None)) for t in (first, second)]
        gaps = []
        for left_out in range(count):
            totals = (each[groups != left_out].sum(axis=0) for each in counts)
            ours, theirs = (metric._compute_score_from_stats(total).score for total in totals)
            gaps.append(float(ours - theirs))
        errors.append(statistics.pstdev(gaps) * (count - 1) ** 0.5)
    return errors


def _score(result: Result | str) -> Score:
    assert isinstance(result, Result)
    assert result.ci is not None
    return Score(float(result.score), float(result.ci), result.p_value and float(result.p_value))


def guess_language(lines: Sequence[str]) -> str:
    """The lines' language as far as scoring cares: ja, zh, or und for any with spaces."""
    unspaced = list(filter(has_chinese_or_japanese, lines))
    if len(unspaced) <= sum(bool(line.strip()) for line in lines) / 2:
        return "und"
    return "ja" if sum(bool(_KANA.search(line)) for line in unspaced) > len(unspaced) / 2 else "zh"
