"""The checks. Each takes a device, so that it can be tried on the CPU too."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from sampan.bench.reporting import markdown
from sampan.bench.scoring import bleu
from sampan.bench.speed import report
from sampan.bench.speed.benchmark import BenchmarkPlan, run_benchmark
from sampan.infer import Options, Translation
from sampan.infer.engine import graphs
from sampan.infer.engine.devices import choose_device
from sampan.infer.engine.session import CUDA, Session
from sampan.models.loading import bundle_for, load

_MOST_BLEU_CHANGE, _MOST_SCORE_CHANGE = 0.3, 0.01


class Outcome(NamedTuple):
    passed: bool
    text: str


def check_placement(model: str, device: str, **languages: Any) -> Outcome:
    """Every node must run on the device, and the step graph must copy nothing to or from it."""
    gpu, rows, passed = next(iter(choose_device(device, "fp32").gpus), None), [], True
    for precision in ("fp16", "fp32"):
        folder = bundle_for(model, Options(device=device, precision=precision, **languages))
        for graph in (graphs.ENCODER, graphs.DECODER, graphs.STATE):
            with tempfile.TemporaryDirectory() as scratch:
                session = Session(folder / graph, gpu, optimised_copy=Path(scratch, graph))
                nodes = onnx.load(Path(scratch, graph), load_external_data=False).graph.node
            copies = sum(node.op_type.startswith("Memcpy") for node in nodes)
            placed = session.placement()
            strays = Counter(op for provider, op in placed if gpu is not None and provider != CUDA)
            passed &= bool(placed) and not strays and not (copies and graph == graphs.DECODER)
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
    found = run_benchmark(model, lines, None, options, BenchmarkPlan(repeats=2, latency_lines=0))
    eager = next((row for row in found.throughput if row.engine.is_eager), None)
    if not eager:
        return Outcome(False, f"PyTorch does not run on {device}. Install a build of it that does.")
    speed_up = found.throughput[0].lines_per_second / eager.lines_per_second
    return Outcome(speed_up >= least_speed_up, report.as_text(found))


def _run(model: str, device: str, precision: str, lines: Sequence[str]) -> list[Translation]:
    with load(model, device=device, precision=precision, raw=True) as translator:
        return translator.translate(lines)
