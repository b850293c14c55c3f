"""Select what to measure: the engines that can run a model here, and each peer's best setting."""

import importlib.util
import logging
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from sampan.bench.speed import runs
from sampan.bench.speed.engines import Engine, Library, source_lengths
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import CPU, choose_device, settle
from sampan.models.loading import bundle_for, with_bundles_precision
from sampan.models.names import checkpoint_folder, find

log = logging.getLogger(__name__)

_LEAST_TOKENS = 128  # in a batch
_TRIAL_TOKENS = 4096  # or one batch for each worker, if that is more


class Trial(Struct):
    """A peer's speed on a few lines, at one setting that tuning tried."""

    engine: Engine
    lines_per_second: float


def sampan_engines(model: str, options: Options) -> list[Engine]:
    """Sampan in each precision that suits the device, the default first."""
    precision = with_bundles_precision(model, options).precision
    device = choose_device(options.device, precision)
    if len(device.gpus) > 1:
        raise SampanError("A benchmark runs on one device. Give one, as in --device cuda:0.")
    settled = settle(options, device)
    engines = []
    usual = ["int8" if device == CPU else "fp16", "fp32"]
    for each in usual if precision == "auto" else [precision]:
        own = replace(settled, raw=True, device=str(device), precision=each)
        folder = bundle_for(model, own)
        engines.append(
            Engine(
                library="Sampan",
                weights=str(folder),
                bundle=str(folder),
                options=own,
                workers=1 if options.latency else own.threads,
            )
        )
    return engines


def peer_engines(model: str, ours: Engine, scratch: Path) -> list[Engine]:
    """The installed peers that can run the model, the fastest first, set as `ours` is."""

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

        precision, converted = ours.options.precision, scratch / "ctranslate2"
        try:
            runs.in_own_process(convert, weights, revision, precision, converted)
        except SampanError as error:
            log.warning(f"CTranslate2 is left out, since it cannot convert this model. {error}")
        else:
            peers.insert(0, peer("CTranslate2", str(converted), precision))
    return peers


def with_options(engine: Engine, workers: int | None = None, **changes: Any) -> Engine:
    """The engine with other options, or another number of workers."""
    options = replace(engine.options, **changes)
    workers = min(workers or engine.workers, options.threads or 1)
    return structs.replace(engine, options=options, workers=workers)


def tune(peer: Engine, lines: Sequence[str]) -> list[Trial]:
    """Try each split of the threads, then double and halve the batch while it pays."""
    lengths = source_lengths(peer.codec(), lines)
    median = statistics.median(filter(None, lengths))
    # Lines of one length, as a sorted batch of a long file holds.
    typical = sorted(range(len(lines)), key=lambda index: abs(lengths[index] - median))
    trials: dict[Engine, float] = {}

    def attempt(engine: Engine) -> float:
        if engine not in trials:
            tokens = engine.options.batch_tokens
            count = engine.workers * max(1, _TRIAL_TOKENS // (engine.workers * tokens))
            longest = max(lengths[i] for i in typical[: int(count * tokens / median) + 1])
            whole_batches = typical[: count * max(1, tokens // max(1, longest))]
            log.info(f"Trying {engine.name}: {engine.split}, {tokens} tokens.")
            trials[engine] = _rate(engine, [lines[index] for index in whole_batches])
        return trials[engine]

    threads = peer.options.threads or 1
    splits = (with_options(peer, count) for count in range(threads, 0, -1) if threads % count == 0)
    start = max(splits, key=attempt)
    for factor in (2, 0.5):
        # A quick peer is also tried past its first loss, which may be noise.
        tokens, losses_left = start.options.batch_tokens, 1 if peer.is_eager else 2
        while losses_left and (tokens < sum(lengths) if factor > 1 else tokens > _LEAST_TOKENS):
            tokens, best = int(tokens * factor), max(trials.values())
            if tokens < 2 * sum(lengths):  # or it would still be the same single batch
                losses_left -= attempt(with_options(start, batch_tokens=tokens)) < best
    return [Trial(*pair) for pair in trials.items()]


def best_settings(trials: Sequence[Trial]) -> list[Engine]:
    """A peer's best setting, and for a quick peer two more, as trials are short and noisy.

    Those are the best of another split, and the first that was tried: a worker for each thread.
    """
    best, *others = sorted(trials, key=lambda trial: -trial.lines_per_second)
    rivals = [trial for trial in others if trial.engine.workers != best.engine.workers]
    spares = [] if best.engine.is_eager else [*rivals[:1], trials[0]]
    return [best.engine, *(trial.engine for trial in spares if trial.lines_per_second)]


def _rate(engine: Engine, lines: Sequence[str]) -> float:
    try:
        return len(lines) / runs.throughput(engine, lines).seconds
    except SampanError as error:
        if "memory" not in str(error).lower():
            raise
        return 0.0


def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None
