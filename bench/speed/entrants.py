"""Which engines can run a model here, and each peer's best setting."""

import importlib.util
import logging
import statistics
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from sampan.bench.speed import runs
from sampan.bench.speed.engines import Engine, Library, source_lengths
from sampan.infer import Options, SampanError
from sampan.infer.engine.batching import BATCH_TOKENS
from sampan.infer.engine.bundle import WEIGHTS, read_manifest
from sampan.infer.engine.devices import CPU, choose_batch_tokens, choose_device, choose_threads
from sampan.models.loading import bundle_for
from sampan.models.names import checkpoint_folder, find

log = logging.getLogger(__name__)

_LEAST_BATCH_TOKENS, _LEAST_TRIAL_TOKENS = 128, 4096


class Trial(Struct):
    engine: Engine
    lines_per_second: float


def sampan_engines(model: str, options: Options) -> list[Engine]:
    """One for each precision that suits the device, the default first."""
    found = find(model)
    precision = options.precision
    if isinstance(found, Path) and precision == "auto":
        precision = read_manifest(found).precision
    device = choose_device(options.device, precision)
    if len(device.gpus) > 1:
        raise SampanError("A benchmark runs on one device. Give one, as in --device cuda:0.")
    threads = choose_threads(options.threads, device)
    engines = []
    for each in (
        ["int8" if device == CPU else "fp16", "fp32"] if precision == "auto" else [precision]
    ):
        own = replace(options, raw=True, device=str(device), precision=each, threads=threads)
        folder = bundle_for(model, own)
        tokens = choose_batch_tokens(own.batch_tokens, device, (folder / WEIGHTS).stat().st_size)
        engines.append(
            Engine(
                library="Sampan",
                weights=str(folder),
                bundle=str(folder),
                options=replace(own, batch_tokens=tokens),
                workers=1 if options.latency else threads,
            )
        )
    return engines


def peer_engines(model: str, ours: Engine, scratch: Path) -> list[Engine]:
    """Those that are installed, the fastest first. `ours` gives the settings."""

    def peer(library: Library, weights: str, precision: str, revision: str | None = None) -> Engine:
        options = replace(ours.options, precision=precision)
        return structs.replace(
            ours, library=library, weights=weights, revision=revision, options=options
        )

    source = find(model)
    if isinstance(source, Path) or not _installed("torch"):
        return []
    floats = "fp16" if ours.options.precision == "fp16" else "fp32"
    if checkpoint := checkpoint_folder(model):
        return [peer("Eager PyTorch", str(checkpoint), floats)]
    if not _installed("transformers"):
        return []
    revision = source.origin.revision
    weights = source.origin.name if revision else source.address
    peers = [peer("transformers", weights, floats, revision)]
    if _installed("ctranslate2") and (ours.options.device, floats) != ("cpu", "fp16"):
        from sampan.bench.speed.ctranslate2_peer import convert

        try:
            runs.in_own_process(convert, weights, revision, converted := scratch / "ctranslate2")
        except ValueError as error:
            log.warning(f"CTranslate2 is left out, since it cannot convert this model: {error}")
        else:
            peers.insert(0, peer("CTranslate2", str(converted), ours.options.precision))
    return peers


def with_options(engine: Engine, workers: int | None = None, **changes: Any) -> Engine:
    options = replace(engine.options, **changes)
    workers = min(workers or engine.workers, options.threads or 1)
    return structs.replace(engine, options=options, workers=workers)


def tune(peer: Engine, lines: Sequence[str]) -> list[Trial]:
    """Try each split of the threads, then double and halve the batch while it pays. Best first."""
    lengths = source_lengths(peer.codec(), lines)
    median = statistics.median(lengths)
    # Lines of one length, as a sorted batch of a long file holds.
    typical = sorted(range(len(lines)), key=lambda index: abs(lengths[index] - median))
    totals = list(accumulate(lengths[index] for index in typical))

    def attempt(engine: Engine) -> Trial:
        wanted = max(_LEAST_TRIAL_TOKENS, engine.workers * (engine.options.batch_tokens or 0))
        sample = [lines[i] for i, total in zip(typical, totals, strict=True) if total <= wanted]
        sample = sample or [lines[typical[0]]]
        log.info(f"Trying {engine.name}: {engine.split}, {engine.options.batch_tokens} tokens.")
        try:
            return Trial(engine, len(sample) / runs.throughput(engine, sample).seconds)
        except (MemoryError, RuntimeError, SampanError) as error:
            if "memory" not in repr(error).lower():
                raise
            return Trial(engine, 0.0)

    threads = peer.options.threads or 1
    splits = [workers for workers in range(threads, 0, -1) if threads % workers == 0]
    trials = [attempt(with_options(peer, workers)) for workers in splits]
    for factor in (2, 0.5):
        best = max(trials, key=lambda trial: trial.lines_per_second)
        while True:
            tokens = int((best.engine.options.batch_tokens or BATCH_TOKENS) * factor)
            engine = with_options(best.engine, batch_tokens=tokens)
            is_new = all(trial.engine != engine for trial in trials)
            if not (is_new and _LEAST_BATCH_TOKENS <= tokens <= totals[-1]):
                break
            trials.append(trial := attempt(engine))
            if trial.lines_per_second < best.lines_per_second:
                break
            best = trial
    return sorted(trials, key=lambda trial: -trial.lines_per_second)


def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None
