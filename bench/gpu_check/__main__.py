"""Check all that needs a GPU, and write one report.

    python -m sampan.bench.gpu_check DEVICE REPORT

With cpu as the device, the same steps run on fewer lines.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from sampan.bench.gpu_check.steps import (
    Outcome,
    check_fp16,
    check_parity,
    check_placement,
    check_speed,
)
from sampan.bench.random_model import write_random_model
from sampan.bench.samples import zh_en_sample
from sampan.bench.speed.benchmark import machine_facts
from sampan.bench.speed.runs import in_own_process
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import choose_device
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)

TINY = "zh-en-tiny"

_LEAST_SPEED_UP = 5.0  # over transformers, on a GPU
_PARITY_LINES = 16  # of the large network, which the CPU must translate too


def _steps(device: str, scratch: Path) -> Iterator[tuple[str, partial[Outcome]]]:
    on_gpu, (sources, references) = device != "cpu", zh_en_sample()
    large = str(scratch / "random-opus-mt")
    lines = write_random_model(Path(large), 4096 if on_gpu else 4)
    bulk = list(islice(cycle(sources), 40_000 if on_gpu else 200))
    for name, model, sample in (
        (TINY, TINY, sources),
        ("OPUS-MT's size", large, lines[:_PARITY_LINES]),
    ):
        yield f"{name}: placement", partial(check_placement, model, device)
        yield f"{name}: parity", partial(check_parity, model, device, sample)
    yield f"{TINY}: fp16", partial(check_fp16, TINY, device, sources, references)
    yield f"{TINY}: speed", partial(check_speed, TINY, device, bulk, 0.0)
    yield (
        "OPUS-MT's size: speed",
        partial(check_speed, large, device, lines, _LEAST_SPEED_UP * on_gpu),
    )


def main(request: str, path: Path) -> bool:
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
            log.info(heading := f"{title}: {'passed' if outcome.passed else 'FAILED'}")
            parts += [f"## {heading}", outcome.text]
            passed &= outcome.passed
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
