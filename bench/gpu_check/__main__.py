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

from sampan.bench.gpu_check import checks
from sampan.bench.gpu_check.checks import Outcome
from sampan.bench.random_model import write_random_model
from sampan.bench.samples import zh_en_sample
from sampan.bench.speed.benchmark import machine_facts
from sampan.bench.speed.runs import in_own_process
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import choose_device
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)

TINY, LARGE = "zh-en-tiny", "OPUS-MT's size"

_LEAST_SPEED_UP = 5.0  # over transformers, on a GPU
_PARITY_LINES = 16  # of the large network, which the CPU must translate too
_PROFILED_LINES = 512
_VERDICTS = {True: ": passed", False: ": FAILED", None: ""}


def _steps(device: str, scratch: Path) -> Iterator[tuple[str, partial[Outcome]]]:
    on_gpu, (sources, references) = device != "cpu", zh_en_sample()
    large = str(scratch / "random-opus-mt")
    lines = write_random_model(Path(large), 4096 if on_gpu else 4)
    bulk = list(islice(cycle(sources), 40_000 if on_gpu else 200))
    for name, model, sample in ((TINY, TINY, sources), (LARGE, large, lines[:_PARITY_LINES])):
        if on_gpu:  # these compare a device with the CPU
            yield f"{name}: self-check", partial(checks.check_probe, model, device)
            yield f"{name}: placement", partial(checks.check_placement, model, device, sample[:4])
            yield f"{name}: parity", partial(checks.check_parity, model, device, sample)
    yield f"{TINY}: fp16", partial(checks.check_fp16, TINY, device, sources, references)
    for name, model, text, least in (
        (TINY, TINY, bulk, None),
        (LARGE, large, lines, _LEAST_SPEED_UP if on_gpu else None),
    ):
        batch = text[:_PROFILED_LINES]
        yield f"{name}: time by operator", partial(checks.time_operators, model, device, batch)
        yield f"{name}: speed", partial(checks.check_speed, model, device, text, least)


def main(request: str, path: Path) -> bool:
    """Run every step, writing the report as it goes, and say whether all passed."""
    if "," in request:
        raise SampanError("The checks run on one device. Give one, as in cuda:0.")
    device = str(choose_device(Options(device=request).device, "fp32"))
    require_writable(path)
    facts = "\n".join(f"- {name}: {value}" for name, value in machine_facts(device).items())
    parts, passed = [f"# Checks on {device}", facts], True
    with tempfile.TemporaryDirectory(prefix="sampan-check-") as scratch:
        os.environ["SAMPAN_CACHE"] = scratch  # the random network's bundles are of no later use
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
