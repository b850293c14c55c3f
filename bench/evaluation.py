"""Score systems' translations of one test set, with sacrebleu."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest, Result

from sampan.infer.text.languages import has_chinese_or_japanese
from sampan.train.scoring import bleu_tokenizer

RESAMPLES = 1000
_LENGTH_GROUPS = 5
_KANA = re.compile("[ぁ-ゖァ-ヺ]")


class TestSet(NamedTuple):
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
    score: float
    margin: float  # half the width of the 95% confidence interval
    p_value: float | None  # of the difference from the first system


class System(Struct):
    name: str
    bleu: Score
    chrf: Score


class LengthGroup(Struct):
    shortest: int
    longest: int
    lines: int
    bleu: dict[str, float]  # by system


class Sample(Struct):
    line: int
    source: str
    references: list[str]
    translations: dict[str, str]


class Evaluation(Struct):
    lines: int
    signatures: dict[str, str]
    systems: list[System]
    length_unit: str
    by_length: list[LengthGroup]
    samples: list[Sample]


def evaluate(test: TestSet, translations: Mapping[str, Sequence[str]], samples: int) -> Evaluation:
    bleu, chrf = test.metrics()
    paired = PairedTest(
        list(translations.items()), {"bleu": bleu, "chrf": chrf}, None, "bs", RESAMPLES
    )
    signatures, results = paired()
    columns = [[_score(result) for result in results[name]] for name in signatures]
    first = next(iter(translations.values()))
    systems = [System(*row) for row in zip(translations, *columns, strict=True)]
    for system in systems[1:]:
        if translations[system.name] == first:  # the test would call a difference of 0 significant
            system.bleu.p_value = system.chrf.p_value = 1.0
    unspaced = guess_language(test.sources) in ("zh", "ja")
    lengths = [len("".join(line.split()) if unspaced else line.split()) for line in test.sources]
    return Evaluation(
        lines=len(test.sources),
        signatures=dict(zip(("bleu", "chrf"), map(str, signatures.values()), strict=True)),
        systems=systems,
        length_unit="characters" if unspaced else "words",
        by_length=_by_length(test, translations, np.array(lengths)),
        samples=_samples(test, translations, samples),
    )


def guess_language(lines: Sequence[str]) -> str:
    """As far as scoring cares: ja, zh, or und for any language with spaces."""
    unspaced = list(filter(has_chinese_or_japanese, lines))
    if len(unspaced) <= sum(bool(line.strip()) for line in lines) / 2:
        return "und"
    return "ja" if sum(bool(_KANA.search(line)) for line in unspaced) > len(unspaced) / 2 else "zh"


def _score(result: Result | str) -> Score:
    assert isinstance(result, Result)
    assert result.ci is not None
    return Score(float(result.score), float(result.ci), result.p_value and float(result.p_value))


def _by_length(
    test: TestSet, translations: Mapping[str, Sequence[str]], lengths: np.typing.NDArray[np.int64]
) -> list[LengthGroup]:
    """Groups of about equal size; lines of one length stay together."""
    bounds = np.quantile(lengths, np.linspace(0, 1, _LENGTH_GROUPS + 1)[1:-1])
    membership = bounds.searchsorted(lengths)
    groups = []
    for group in np.unique(membership):
        lines = np.flatnonzero(membership == group).tolist()
        bleu, _ = test.metrics(lines)
        scores = {
            name: bleu.corpus_score([texts[line] for line in lines], None).score
            for name, texts in translations.items()
        }
        own = lengths[lines].tolist()
        groups.append(LengthGroup(min(own), max(own), len(lines), scores))
    return groups


def _samples(test: TestSet, translations: Mapping[str, Sequence[str]], count: int) -> list[Sample]:
    """Evenly spaced among the lines on which the systems differ, if there are any."""
    rows = list(zip(*translations.values(), strict=True))
    lines = [line for line, row in enumerate(rows) if len(set(row)) > 1] or range(len(rows))
    count = min(count, len(lines))
    chosen = [lines[index * len(lines) // count] for index in range(count)]
    return [
        Sample(
            line + 1,
            test.sources[line],
            [reference[line] for reference in test.references],
            dict(zip(translations, rows[line], strict=True)),
        )
        for line in chosen
    ]
