"""Measurements as a Markdown table."""

from collections.abc import Sequence

from sampan.bench.throughput import Measurement
from sampan.train.scoring import bleu
from sampan.train.tables import markdown


def table(measurements: Sequence[Measurement], references: Sequence[str] | None) -> str:
    eager = [measurement for measurement in measurements if measurement.engine.checkpoint]
    baseline = max(eager, key=lambda measurement: measurement.rate, default=None)
    rows = []
    for measurement in measurements:
        run, rates = measurement.runs[0], measurement.rates
        row = {
            "Engine": measurement.engine.name,
            "Lines/s": f"{measurement.rate:,.1f}",
            "Range": f"{min(rates):,.1f} to {max(rates):,.1f}",
        }
        if peak := max(run.peak_bytes or 0 for run in measurement.runs):
            row["Peak MB"] = f"{peak / 1e6:,.0f}"
        if baseline:
            same = sum(map(str.__eq__, run.texts, baseline.runs[0].texts))
            row["Against eager"] = f"{measurement.rate / baseline.rate:.2f} x"
            row["Equal to eager"] = f"{same / len(run.texts):.1%}"
        if references:
            row["BLEU"] = f"{bleu(run.texts, references, run.language):.2f}"
        rows.append(row)
    return markdown(rows)
