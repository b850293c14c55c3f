"""Speed against quality: each setting's scores, Sampan against its peers, and the one to use."""

import math
import statistics
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sampan.bench.scoring import Score, TestSet, guess_language, paired_errors, paired_test
from sampan.bench.speed.engines import Engine

SIGNIFICANT = 0.05
MOST_SCORED_LINES = 5000  # the bootstrap holds every resample in memory
_ENOUGH_LINES, _NOTABLE_GAP = 200, 0.5
_POWER = 0.8  # the chance that a sample of the advised size shows a real loss


class Difference(Struct):
    """One score less another, and the p-value of a paired test."""

    points: float
    p_value: float

    @property
    def is_lower(self) -> bool:
        """Whether the first score is measurably below the second."""
        return self.points < 0 and self.p_value < SIGNIFICANT


class Quality(Struct):
    """One setting's scores, against the references or else against the exact search."""

    bleu: Score
    chrf: Score
    from_best: tuple[Difference, Difference] | None  # in BLEU and chrF; None for the best itself
    same_lines: float | None  # the share that equal those of the model's exact search

    @property
    def is_lower(self) -> bool:
        """Whether either score is measurably below the best setting's."""
        return any(difference.is_lower for difference in self.from_best or ())


class Throughput(Struct, kw_only=True):
    """One setting's speed, memory and quality."""

    engine: Engine
    variation: str  # the one thing that a sweep changed; such a row has no quality
    provider: str
    batch_tokens: int
    tokens_per_line: float  # written, without the end token
    rates: list[float]  # the lines a second of each run
    lines_per_second: float  # this and the next three are medians
    tokens_per_second: float
    busy_cores: float  # processor time over elapsed time
    cold_start: float
    peak_bytes: int | None
    quality: Quality | None = None


class Comparison(Struct):
    """A setting of Sampan's against one of a peer's."""

    ours: Engine
    theirs: Engine
    variation: str
    speed: float  # this and the next are ours divided by theirs
    memory: float | None
    quality: tuple[Difference, Difference] | None  # in BLEU and chrF


class Choice(Struct):
    """The fastest setting whose quality is not measurably below the best."""

    fastest: Engine
    fastest_of_sampan: Engine | None
    best: Engine
    exact: Engine | None  # what quality was measured against, if there are no references
    lines: int
    lines_needed: int | None  # if the lines are too few to rule out a loss that matters
    recommended: Engine  # the fastest; or, with too few lines, the default


class Judge:
    """Scores the translations of several settings against one text."""

    def __init__(
        self,
        texts: Mapping[Engine, Sequence[str]],
        references: Sequence[str] | None,
        language: str,
    ) -> None:
        """Without references, the texts must be one model's and include its exact search."""
        self._texts = {engine: written[:MOST_SCORED_LINES] for engine, written in texts.items()}
        self._exact = None if references else exact_search(list(texts))
        wanted = self._texts[self._exact] if self._exact else (references or [])[:MOST_SCORED_LINES]
        guessed = guess_language(wanted)
        self._test = TestSet([], [wanted], language if guessed == "und" else guessed)

    def differences(self, first: Engine, second: Engine) -> tuple[Difference, Difference]:
        """The first setting's BLEU and chrF less the second's."""
        _, (baseline, scores) = paired_test(self._test, [self._texts[second], self._texts[first]])
        return _differences(scores, baseline)

    def choose(self, rows: Sequence[Throughput]) -> Choice:
        """Give each row its quality, and choose. A model's first row is its default setting."""
        metrics, texts = self._test.metrics(), self._texts
        # The exact search agrees with itself, so it is no standard for the agreement of others.
        best = max(
            [row for row in rows if row.engine != self._exact] or rows,
            key=lambda row: sum(m.corpus_score(texts[row.engine], None).score for m in metrics),
        )
        default = next(row.engine for row in rows if row.engine.model == best.engine.model)
        rows = sorted(rows, key=lambda row: row is not best)
        _, scores = paired_test(self._test, [texts[row.engine] for row in rows])
        for row, pair in zip(rows, scores, strict=True):
            exact = exact_search([engine for engine in texts if engine.model == row.engine.model])
            equal = map(str.__eq__, texts[row.engine], texts[exact]) if exact else None
            same = statistics.mean(equal) if equal else None
            row.quality = Quality(
                *pair, None if row is best else _differences(pair, scores[0]), same
            )

        by_speed = sorted(rows, key=lambda row: -row.lines_per_second)
        good = {r.engine: r.quality for r in by_speed if r.quality and not r.quality.is_lower}
        fastest, lines = next(iter(good)), len(texts[best.engine])
        ours = next((engine for engine in good if engine.library == "Sampan"), None)
        gaps = [gap for engine in (fastest, ours) if engine for gap in good[engine].from_best or ()]
        needed = 0
        if lines < _ENOUGH_LINES or any(gap.points < -_NOTABLE_GAP for gap in gaps):
            # A larger sample may rule the fastest out, and must then settle the next as well.
            needed = max(self._lines_to_tell(engine, best.engine) for engine in good)
        if needed <= lines:
            return Choice(fastest, ours, best.engine, self._exact, lines, None, fastest)
        safe = default if default in good else best.engine
        return Choice(fastest, ours, best.engine, self._exact, lines, needed, safe)

    def _lines_to_tell(self, first: Engine, second: Engine) -> int:
        """The lines, in hundreds, on which a notable gap between two settings would be significant.

        It follows from how much their scores vary against each other, which a small sample already
        shows, and not from the gap in this sample, which is mostly noise.
        """
        texts = self._texts[first], self._texts[second]
        error = max(paired_errors(self._test, *texts))  # it falls with the root of the lines
        z = statistics.NormalDist().inv_cdf
        lines = len(texts[0]) * ((z(1 - SIGNIFICANT) + z(_POWER)) * error / _NOTABLE_GAP) ** 2
        return min(max(100 * math.ceil(lines / 100), _ENOUGH_LINES), MOST_SCORED_LINES)


def exact_search(engines: Sequence[Engine]) -> Engine | None:
    """Of a model's settings, Sampan's unpruned search with the widest beam, in fp32 if any is."""
    widest = max(engine.options.beam_size for engine in engines)
    ours = [e for e in engines if e.library == "Sampan" and e.options.beam_size == widest]
    unpruned = [engine for engine in ours if engine.is_unpruned or widest == 1]
    return max(unpruned, key=lambda engine: engine.options.precision == "fp32", default=None)


def comparisons(rows: Sequence[Throughput], judge: Judge | None) -> list[Comparison]:
    """Sampan against each peer at the same beam, and its first row against their other beams.

    The rows are one model's. Eager PyTorch runs in floats, and is compared with any precision.
    """
    found = []
    for ours in (row for row in rows if row.engine.library == "Sampan"):
        for theirs in (row for row in rows if _is_comparable(ours, row, rows[0])):
            speed = ours.lines_per_second / theirs.lines_per_second
            memory = ours.peak_bytes and theirs.peak_bytes and ours.peak_bytes / theirs.peak_bytes
            pair = ours.engine, theirs.engine
            quality = judge.differences(*pair) if judge and not ours.variation else None
            found.append(Comparison(*pair, ours.variation, speed, memory, quality))
    return found


def _is_comparable(ours: Throughput, theirs: Throughput, first: Throughput) -> bool:
    if theirs.engine.library == "Sampan" or ours.variation != theirs.variation:
        return False
    precision = (first if theirs.engine.is_eager else theirs).engine.options.precision
    if ours.engine.options.precision != precision:
        return False
    their_beam = theirs.engine.options.beam_size
    return ours.engine.options.beam_size == their_beam or (ours is first and their_beam > 1)


def _differences(
    scores: tuple[Score, Score], baseline: tuple[Score, Score]
) -> tuple[Difference, Difference]:
    bleu, chrf = (
        Difference(found.score - other.score, found.p_value or 1.0)
        for found, other in zip(scores, baseline, strict=True)
    )
    return bleu, chrf
