"""A benchmark's time: what each step should take, the sample that fits, and the time left."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm

from sampan.bench.speed.engines import Engine

# These rough figures only size the sample and move the bar. No result depends on them.
_SLOWNESS = {
    "Sampan": 1.0,
    "CTranslate2": 2.0,
    "fxtranslate": 10.0,
    "Eager PyTorch": 1.3,
    "transformers": 3.0,
}
_START_SECONDS = {"Eager PyTorch": 3.0, "transformers": 6.0}
_USUAL_START_SECONDS = 1.5
PREPARING_SECONDS = 6.0  # an export or a conversion
SCORING_SECONDS = 0.001  # for each line of each row
UNBATCHED = 4.0  # a sentence's time alone, against its share of a batch's
TRIALS, MOST_TRIAL_SECONDS = 4.5, 25.0

LEAST_LINES = 30


def relative_cost(engine: Engine) -> float:
    """The time that an engine is expected to take for a line, in arbitrary units."""
    options = engine.options
    cost = _SLOWNESS[engine.library] * (options.beam_size + 1.5) / engine.threads
    return cost * (2 if options.precision == "fp32" else 1) * (1.4 if engine.is_unpruned else 1)


def start_seconds(engine: Engine) -> float:
    """The time that an engine's process is expected to take to load and warm up."""
    return _START_SECONDS.get(engine.library, _USUAL_START_SECONDS)


def sample_size(available: int, fits: Callable[[int], bool]) -> int:
    """All the lines if they fit, or else the largest round number that does."""
    count = available
    while count > LEAST_LINES and not fits(count):
        step = 10 ** int(math.log10(count - 1)) // 2
        count = (count - 1) // step * step
    return count


class Progress:
    """The time left: what the remaining steps should take, scaled by what the others did."""

    def __init__(self, expected: float) -> None:
        self._total, self._done, self._spent = expected, 0.0, 0.0
        self._label, self._step, self._began = "", 0.0, time.monotonic()

    @contextmanager
    def step(self, label: str, expected: float) -> Iterator[None]:
        """Count a block as a step that should take so many seconds."""
        self._label, self._step, self._began = label, expected, time.monotonic()
        try:
            yield
        finally:
            self._done, self._step = self._done + expected, 0.0
            self._spent += time.monotonic() - self._began

    @property
    def left(self) -> str:
        """The time left, in words."""
        return f"about {tqdm.format_interval(self._seconds_left())} left"

    def _seconds_left(self) -> float:
        prior = self._total / 10  # so that one odd step does not decide the pace
        pace = (self._spent + prior) / (self._done + prior)
        running = min(time.monotonic() - self._began, pace * self._step)
        return max(0.0, pace * (self._total - self._done) - running)

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Keep a bar on a terminal during the block, below any message."""
        layout, ended = "{percentage:3.0f}%|{bar:20}| {desc}", Event()
        bar = tqdm(total=1, bar_format=layout, leave=False, disable=not sys.stderr.isatty())
        began, handlers = time.monotonic(), logging.getLogger("sampan").handlers

        def draw() -> None:
            while not ended.wait(0.5):
                spent = time.monotonic() - began
                bar.n = spent / (spent + self._seconds_left())
                bar.set_description_str(f"{self.left}: {self._label}")

        def make_room(record: logging.LogRecord) -> bool:
            bar.clear()
            return True

        for handler in handlers:
            handler.addFilter(make_room)
        (drawing := Thread(target=draw, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            drawing.join()
            bar.close()
            for handler in handlers:
                handler.removeFilter(make_room)
