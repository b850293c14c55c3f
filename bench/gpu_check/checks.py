"""The checks of a device, and the measurements that go with them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan.bench.gpu_check.profiling import NodeRun, profile
from sampan.bench.speed import report
from sampan.bench.speed.benchmark import run_benchmark
from sampan.bench.speed.selection import BenchmarkPlan
from sampan.infer import Options, Translation
from sampan.infer.bundle import PROBE
from sampan.infer.engine.devices import choose_device
from sampan.infer.engine.probe import TOLERANCE, probe_error, read_probe
from sampan.infer.engine.session import CUDA
from sampan.models.loading import bundle_for, load
from sampan.train.bleu import bleu
from sampan.train.reporting import markdown

_MOST_BLEU_CHANGE, _MOST_SCORE_CHANGE = 0.3, 0.01
_OPERATORS_SHOWN = 20
_SPEED_PLAN = BenchmarkPlan(
    seconds=None, repeats=1, eager=True, beam_sizes=(), agreement=False, latency_lines=0
)


class Outcome(NamedTuple):
    """One section of the report."""

    passed: bool | None  # None for a measurement, which cannot fail
    text: str


def check_probe(model: str, device: str, **languages: Any) -> Outcome:
    """The self-check, with how near it came to failing."""
    lines, passed = [], True
    for precision, allowed in TOLERANCE.items():
        options = {"device": device, "precision": precision, "self_check": False, **languages}
        with load(folder := bundle_for(model, Options(**options)), **options) as translator:
            error = probe_error(translator.backend, read_probe(folder / PROBE))
        lines.append(f"{precision} strays from the CPU by {error:.4f}, where {allowed} is allowed.")
        passed &= error <= allowed
    return Outcome(passed, " ".join(lines))


def check_placement(model: str, device: str, lines: Sequence[str], **languages: Any) -> Outcome:
    """Every node must run on the GPU, and none may copy to or from it."""
    rows = []
    for precision in TOLERANCE:
        runs = _profile(model, lines, Options(device=device, precision=precision, **languages))
        nodes = {(run.graph, run.node): run for run in runs}.values()
        strays = [run for run in nodes if run.provider != CUDA or "Memcpy" in run.operator]
        named = ", ".join(f"{run.operator} in the {run.graph}" for run in strays)
        rows.append({"Precision": precision, "Nodes": str(len(nodes)), "Astray": named or "none"})
    return Outcome(all(row["Astray"] == "none" for row in rows), markdown(rows))


def time_operators(model: str, device: str, lines: Sequence[str]) -> Outcome:
    """Where the time of one batch goes. In a fresh process, each kernel is waited for."""
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"  # or a node's time would be only its launch
    runs = _profile(model, lines, Options(device=device))
    seconds, counts = defaultdict[tuple[str, str], float](float), Counter[tuple[str, str]]()
    for run in runs:
        seconds[run.graph, run.operator] += run.seconds
        counts[run.graph, run.operator] += 1
    total = sum(seconds.values())
    rows = [
        {
            "Graph": key[0],
            "Operator": key[1],
            "Share": f"{seconds[key] / total:.1%}",
            "Runs": f"{counts[key]:,}",
            "µs a run": f"{1e6 * seconds[key] / counts[key]:,.0f}",
        }
        for key in sorted(seconds, key=seconds.__getitem__, reverse=True)[:_OPERATORS_SHOWN]
    ]
    heading = f"One unpruned batch of {len(lines):,} lines spent {total:.2f} s in its nodes."
    return Outcome(None, f"{heading}\n\n{markdown(rows)}")


def check_parity(model: str, device: str, lines: Sequence[str]) -> Outcome:
    """fp32 must match the CPU. Scores decide, since a tie can turn either way on a GPU."""
    pairs = list(zip(*(_run(model, d, "fp32", lines) for d in ("cpu", device)), strict=True))
    equal = sum(ours.text == theirs.text for ours, theirs in pairs)
    changes = [abs((ours.score or 0) - (theirs.score or 0)) for ours, theirs in pairs]
    close = sum(change <= _MOST_SCORE_CHANGE for change in changes)
    return Outcome(
        close >= 0.99 * len(lines),
        f"Of {len(lines):,} lines in fp32, {equal:,} equal the CPU's, and {close:,} have a score "
        f"within {_MOST_SCORE_CHANGE} of it.",
    )


def check_fp16(model: str, device: str, lines: Sequence[str], references: Sequence[str]) -> Outcome:
    """fp16 must keep fp32's BLEU."""
    full, half = (
        bleu([result.text for result in _run(model, device, precision, lines)], references, "en")
        for precision in ("fp32", "fp16")
    )
    text = f"BLEU on {len(lines):,} lines is {full:.2f} in fp32 and {half:.2f} in fp16."
    return Outcome(abs(full - half) <= _MOST_BLEU_CHANGE, text)


def check_speed(
    model: str, device: str, lines: Sequence[str], least_speed_up: float | None
) -> Outcome:
    """The benchmark, which must show any given speed-up over eager PyTorch."""
    options = Options(device=device, precision="int8" if device == "cpu" else "fp16", prune=False)
    found = run_benchmark([model], lines, None, options, _SPEED_PLAN)
    eager = next((row for row in found.throughput if row.engine.is_eager), None)
    if not eager:
        return Outcome(False, f"PyTorch does not run on {device}. Install a build of it that does.")
    speed_up = found.throughput[0].lines_per_second / eager.lines_per_second
    return Outcome(speed_up >= least_speed_up if least_speed_up else None, report.as_text(found))


def _profile(model: str, lines: Sequence[str], options: Options) -> list[NodeRun]:
    gpu = next(iter(choose_device(options.device, options.precision).gpus), None)
    return profile(bundle_for(model, options), gpu, lines, options)


def _run(model: str, device: str, precision: str, lines: Sequence[str]) -> list[Translation]:
    with load(model, device=device, precision=precision, raw=True) as translator:
        return translator.translate(lines)
