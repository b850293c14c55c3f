"""Check all that needs a GPU, and write one report.

    python -m sampan.bench.gpu_check DEVICE REPORT

With cpu as the device, the same steps run on fewer lines.
"""

import logging
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import onnx

from sampan.bench.random_model import write_random_model
from sampan.bench.samples import zh_en_sample
from sampan.bench.speed import report
from sampan.bench.speed.benchmark import Plan, run_benchmark
from sampan.bench.speed.machine import machine_facts
from sampan.bench.speed.runs import in_own_process
from sampan.infer import Options, SampanError, Translation
from sampan.infer.engine import bundle
from sampan.infer.engine.devices import choose_device
from sampan.infer.engine.session import CUDA, Session
from sampan.infer.files.output import require_writable
from sampan.models.loading import bundle_for, load
from sampan.train.scoring import bleu
from sampan.train.tables import markdown

log = logging.getLogger(__name__)

TINY = "zh-en-tiny"

_MOST_BLEU_CHANGE, _MOST_SCORE_CHANGE, _LEAST_SPEED_UP = 0.3, 0.01, 5.0
_PARITY_LINES = 32  # of the large network, which the CPU must translate too


class Outcome(NamedTuple):
    passed: bool
    text: str


def check_placement(model: str, device: str) -> Outcome:
    """Every node must run on the device, and the step graph must copy nothing to or from it."""
    gpu, rows, passed = next(iter(choose_device(device, "fp32").gpus), None), [], True
    for precision in ("fp16", "fp32"):
        folder = bundle_for(model, Options(device=device, precision=precision))
        for graph in (bundle.ENCODER, bundle.DECODER, bundle.STATE):
            with tempfile.TemporaryDirectory() as scratch:
                session = Session(folder / graph, gpu, optimised_copy=Path(scratch, graph))
                nodes = onnx.load(Path(scratch, graph), load_external_data=False).graph.node
            copies = sum(node.op_type.startswith("Memcpy") for node in nodes)
            placed = session.placement()
            strays = Counter(op for provider, op in placed if gpu is not None and provider != CUDA)
            passed &= bool(placed) and not strays and not (copies and graph == bundle.DECODER)
            rows.append(
                {
                    "Graph": f"{graph}, {precision}",
                    "Provider": session.provider,
                    "Nodes": str(len(placed)),
                    "Left on the CPU": ", ".join(f"{n} {op}" for op, n in strays.items()) or "0",
                    "Memcpy": str(copies),
                }
            )
    return Outcome(passed, markdown(rows))


def check_parity(model: str, device: str, lines: Sequence[str]) -> Outcome:
    """Scores decide, since a tie can turn either way on a GPU."""
    pairs = list(zip(*(_run(model, d, "fp32", lines) for d in ("cpu", device)), strict=True))
    equal = sum(ours.text == theirs.text for ours, theirs in pairs)
    close = sum(abs(ours.score - theirs.score) <= _MOST_SCORE_CHANGE for ours, theirs in pairs)
    return Outcome(
        close >= 0.99 * len(lines),
        f"Of {len(lines):,} lines in fp32, {equal:,} equal the CPU's, and {close:,} have a score "
        f"within {_MOST_SCORE_CHANGE} of it.",
    )


def check_fp16(model: str, device: str, lines: Sequence[str], references: Sequence[str]) -> Outcome:
    full, half = (
        bleu([result.text for result in _run(model, device, precision, lines)], references, "en")
        for precision in ("fp32", "fp16")
    )
    text = f"BLEU on {len(lines):,} lines is {full:.2f} in fp32 and {half:.2f} in fp16."
    return Outcome(abs(full - half) <= _MOST_BLEU_CHANGE, text)


def check_speed(model: str, device: str, lines: Sequence[str], least_speed_up: float) -> Outcome:
    options = Options(device=device, precision="int8" if device == "cpu" else "fp16", prune=False)
    found = run_benchmark(model, lines, None, options, Plan(repeats=2, latency_lines=0))
    eager = next(row for row in found.throughput if row.engine.is_eager)
    speed_up = found.throughput[0].lines_per_second / eager.lines_per_second
    return Outcome(speed_up >= least_speed_up, report.as_text(found))


def _run(model: str, device: str, precision: str, lines: Sequence[str]) -> list[Translation]:
    with load(model, device=device, precision=precision, raw=True) as translator:
        return translator.translate(lines)


def _steps(device: str, scratch: Path) -> Iterator[tuple[str, partial[Outcome]]]:
    on_gpu, (sources, references) = device != "cpu", zh_en_sample()
    large = str(scratch / "random-opus-mt")
    lines = write_random_model(Path(large), 8192 if on_gpu else _PARITY_LINES)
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
    device = str(choose_device(request, "fp32"))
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
