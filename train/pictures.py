"""Pictures of a run, a grid search and a sentence's attention."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from sampan.train.alignment import Alignment
from sampan.train.plan import Settings, describe
from sampan.train.plotting import picture
from sampan.train.record import Record


def draw_run(record: Record, path: Path) -> None:
    passes = list(accumulate(epoch.pairs / record.data.pairs for epoch in record.epochs))
    with picture(path, 9, 3.5) as figure:
        loss, score = figure.subplots(1, 2)
        loss.plot(passes, [epoch.loss for epoch in record.epochs], ".-")
        loss.set(xlabel="Epochs", ylabel="Training loss")
        score.plot(passes, [epoch.dev_bleu for epoch in record.epochs], ".-", color="C1")
        score.set(xlabel="Epochs", ylabel="Dev BLEU, greedy")


def draw_grid(scores: Sequence[tuple[Settings, float]], path: Path) -> None:
    """A panel for each setting, with a line for each combination of the others."""
    keys = list(scores[0][0])
    with picture(path, 5 * len(keys), 4) as figure:
        panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        for key, panel in zip(keys, panels, strict=True):
            lines = defaultdict(list)
            for choices, score in scores:
                others = {name: value for name, value in choices.items() if name != key}
                lines[describe(others)].append((str(choices[key]), score))
            for label, points in lines.items():
                panel.plot(*zip(*points, strict=True), "o-", label=label)
            panel.set(xlabel=key)
            if len(keys) > 1:
                panel.legend(fontsize="small")
        panels[0].set(ylabel="Dev BLEU, greedy")


def draw_attention(alignment: Alignment, path: Path) -> None:
    source, target, weights = alignment
    with picture(path, 2.5 + 0.4 * len(source), 1.5 + 0.35 * len(target)) as figure:
        panel = figure.subplots()
        image = panel.imshow(weights, cmap="Blues", vmin=0, vmax=1)
        slant = 60 if any(len(token) > 4 for token in source) else 0
        panel.set_xticks(range(len(source)), source, rotation=slant)
        panel.set_yticks(range(len(target)), target)
        panel.xaxis.tick_top()
        panel.grid(False)
        figure.colorbar(image, label="Attention", shrink=0.8)
