"""Check all that needs a GPU, and write one report.

    python -m sampan.bench.gpu_check DEVICE REPORT

With cpu as the device, it leaves out the comparisons with the CPU, and uses fewer lines.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from sampan.bench.gpu_check import checks
from sampan.bench.gpu_check.checks import Outcome
from sampan.bench.random_model import write_random_firefox, write_random_model
from sampan.bench.samples import zh_en_sample
from sampan.bench.speed.benchmark import machine_facts
from sampan.bench.speed.processes import in_own_process
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import choose_device
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)

TINY = "zh-en-tiny"

_LEAST_SPEED_UP = 5.0  # over transformers, on a GPU
_PARITY_LINES = 16  # of a large network, which the CPU must translate too
_PROFILED_LINES = 512
_FIREFOX_SPREAD = 0.03  # of its weights: enough for a fault in any layer to show in the scores
_VERDICTS = {True: ": passed", False: ": FAILED", None: ""}


class _Subject(NamedTuple):
    """A model, and the lines that it is checked on."""

    title: str
    model: str
    sample: list[str]  # to compare with the CPU
    bulk: list[str]  # to time
    least_speed_up: float | None = None


def _subjects(on_gpu: bool, scratch: Path) -> list[_Subject]:
    sources, _ = zh_en_sample()
    short_lines = list(islice(cycle(sources), 16_000 if on_gpu else 200))
    opus, firefox = scratch / "random-opus-mt", scratch / "random-firefox"
    opus_lines = write_random_model(opus, 4096 if on_gpu else 4)
    firefox_lines = write_random_firefox(firefox, 4096 if on_gpu else 4, spread=_FIREFOX_SPREAD)
    least = _LEAST_SPEED_UP if on_gpu else None
    return [
        _Subject(TINY, TINY, sources, short_lines),
        _Subject("OPUS-MT's size", str(opus), opus_lines[:_PARITY_LINES], opus_lines, least),
        _Subject("Firefox's size", str(firefox), firefox_lines[:_PARITY_LINES], firefox_lines),
    ]


def _steps(device: str, scratch: Path) -> Iterator[tuple[str, partial[Outcome]]]:
    on_gpu = device != "cpu"
    subjects = _subjects(on_gpu, scratch)
    if on_gpu:  # these compare a device with the CPU
        for title, model, sample, *_ in subjects:
            yield f"{title}: self-check", partial(checks.check_probe, model, device)
            yield f"{title}: placement", partial(checks.check_placement, model, device, sample[:4])
            yield f"{title}: parity", partial(checks.check_parity, model, device, sample)
    yield f"{TINY}: fp16", partial(checks.check_fp16, TINY, device, *zh_en_sample())
    for title, model, _, bulk, least in subjects:
        batch = bulk[:_PROFILED_LINES]
        yield f"{title}: time by operator", partial(checks.time_operators, model, device, batch)
        yield f"{title}: speed", partial(checks.check_speed, model, device, bulk, least)


def main(request: str, path: Path) -> bool:
    """Run every step, writing the report as it goes, and say whether all passed."""
    if "," in request:
        raise SampanError("The checks run on one device. Give one, as in cuda:0.")
    device = str(choose_device(Options(device=request).device, "fp32"))
    require_writable(path)
    facts = "\n".join(f"- {name}: {value}" for name, value in machine_facts(device).items())
    parts, passed = [f"# Checks on {device}", facts], True
    with tempfile.TemporaryDirectory(prefix="sampan-check-") as scratch:
        os.environ["SAMPAN_CACHE"] = scratch  # the random networks' bundles are of no later use
        for title, step in _steps(device, Path(scratch)):
            try:
                outcome = in_own_process(step)  # which gives the GPU's memory back
            except SampanError as error:
                outcome = Outcome(False, str(error))
            log.info(heading := title + _VERDICTS[outcome.passed])
            parts += [f"## {heading}", outcome.text]
            passed &= outcome.passed is not False
            path.write_text("\n\n".join(parts) + "\n", "utf-8")
    return passed


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        sys.exit(0 if main(sys.argv[1], Path(sys.argv[2])) else f"See {sys.argv[2]}.")
    except SampanError as error:
        sys.exit(str(error))
