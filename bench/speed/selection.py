"""Select what to measure: the settings that a plan asks for, and each peer's best batch."""

import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, structs

from sampan.bench.speed.engines import Engine, Library, source_lengths
from sampan.bench.speed.processes import in_own_process
from sampan.export.bundle import new_folder
from sampan.export.marian.folder import find_files
from sampan.infer import Options, SampanError
from sampan.infer.engine.devices import choose_device, choose_precision, settle
from sampan.models import firefox
from sampan.models.cache import ModelSource, bundle_path, cache_root, writing_to_cache
from sampan.models.loading import bundle_for, with_bundles_precision
from sampan.models.names import find

# An untuned peer's batch in source tokens, or twice this in greedy search. Tuning starts here.
_CPU_BATCH, _GPU_BATCH = 1024, 16384
_LEAST_TOKENS = 64  # in a batch

# What users call each peer, and what it needs.
PEERS = {
    "ctranslate2": "a hub model in transformers' format, and a GPU if the precision is fp16",
    "fxtranslate": "a model in Firefox's int8 files, the CPU, int8 and a beam of 1",
    "eager": "a checkpoint, Marian's files or a hub model in transformers' format",
}


class BenchmarkPlan(Struct, frozen=True, kw_only=True):
    """What a benchmark measures, and how often."""

    seconds: int | None = 120  # which the sample is sized for; None takes the whole input
    lines: int | None = None  # the size of the sample, whatever the time
    repeats: int | None = None  # None is as many as fit the time, up to three
    tune: bool = False
    peers: Sequence[str] | None = None  # of `PEERS`; None is each compiled one that runs the model
    eager: bool | None = None  # None leaves it to `peers`, or measures it where it is the only one
    precisions: Sequence[str] = ()  # none means that of the options
    every_variant: bool = False  # also --no-prune, and fp32 at each beam if no precision is given
    agreement: bool = True  # without references, run the unpruned fp32 search to compare with
    beam_sizes: Sequence[int] = (1, 2, 4)
    throughput: bool = True  # or only latency
    latency_lines: int = 24
    concurrency: bool = False  # latency with several callers
    # These change one thing at a time, in the first precision and at the options' beam.
    batch_sizes: Sequence[int] = ()
    thread_counts: Sequence[int] = ()
    copies: int = 1  # above 1, Sampan also runs once on the input repeated so often


THOROUGH = BenchmarkPlan(
    seconds=None,
    repeats=3,
    tune=True,
    eager=True,
    every_variant=True,
    latency_lines=96,
    concurrency=True,
)
ONLY_LATENCY = BenchmarkPlan(throughput=False, seconds=None, latency_lines=96, concurrency=True)


class Entry(NamedTuple):
    """One row of a benchmark, before it is measured."""

    engine: Engine
    variation: str = ""  # the one thing that a sweep changed
    copies: int = 1
    once: bool = False  # whatever the plan's repeats


class Trial(Struct):
    """A peer's speed at one setting that tuning tried."""

    engine: Engine
    lines_per_second: float


def entries(model: str, options: Options, plan: BenchmarkPlan, has_references: bool) -> list[Entry]:
    """A model's rows, with Sampan's default first, and then its peers at the same setting."""
    default, *others = _sampan_engines(model, options, plan)
    beams = list(dict.fromkeys([options.beam_size, *sorted(plan.beam_sizes, reverse=True)]))
    peers = [peer for ours in (default, *others) for peer in _peers(ours, plan, beams)]
    engines = sorted([default, *others, *peers], key=lambda e: e.is_eager)
    rows = [
        Entry(engine.with_options(beam_size=beam))
        for beam in beams
        for engine in engines
        if _can_search(engine, beam)
    ]
    if plan.every_variant and options.beam_size > 1:
        rows.append(Entry(default.with_options(prune=False)))

    is_free = not plan.precisions and options.precision == "auto"
    if is_free if has_references else plan.agreement:
        precision = default.options.precision if isinstance(_find(model, options), Path) else "fp32"
        widest = max(beams)
        prune = options.prune and widest == 1
        exact = default.with_options(precision=precision, beam_size=widest, prune=prune)
        if Entry(exact) not in rows:
            rows.insert(len(engines), Entry(exact, once=True))

    for count in plan.thread_counts:
        if count != default.threads:
            label = f"{count} threads" if count > 1 else "1 thread"
            rivals = [peer for peer in peers if _can_search(peer, options.beam_size)]
            rows += [
                Entry(e.with_options(count, threads=count), label) for e in [default, *rivals[:1]]
            ]
    for size in plan.batch_sizes:
        rows.append(Entry(default.with_options(batch_tokens=size), f"batches of {size:,}"))
    if plan.copies > 1:
        rows.append(Entry(default, f"{plan.copies} copies of the input", plan.copies, once=True))
    return list(dict.fromkeys(rows))


def require_peers(plan: BenchmarkPlan, rows: Sequence[Entry]) -> None:
    """Refuse a plan that names a peer for which there is no row."""
    present = {_peer_name(row.engine) for row in rows}
    for name in plan.peers or ():
        if name not in PEERS:
            raise SampanError(f"Unknown peer '{name}'. Give some of {','.join(PEERS)}, or none.")
        if name not in present:
            raise SampanError(f"The peer {name} must be installed, and needs {PEERS[name]}.")


def _sampan_engines(model: str, options: Options, plan: BenchmarkPlan) -> list[Engine]:
    """Sampan in each precision, all on the first one's device."""
    asked = [replace(options, precision=each) for each in plan.precisions] or [options]
    first = with_bundles_precision(model, asked[0])
    device = choose_device(first.device, first.precision)
    if len(device.gpus) > 1:
        raise SampanError("A benchmark runs on one device. Give one, as in --device cuda:0.")
    if plan.every_variant and first.precision == "auto" and len(asked) == 1:
        asked.append(replace(options, precision="fp32"))
    threads, engines = settle(first, device).threads, []
    for each in asked:
        settled = replace(with_bundles_precision(model, each), device=str(device), threads=threads)
        settled = replace(settled, precision=choose_precision(settled), raw=True)
        if isinstance(_find(model, options), Path):
            bundle_for(
                model, settled
            )  # a bundle of another precision fails before anything is timed
        workers = 1 if options.latency else threads
        engines.append(Engine(model=model, library="Sampan", options=settled, workers=workers))
    return engines


def _peers(ours: Engine, plan: BenchmarkPlan, beams: Sequence[int]) -> list[Engine]:
    """The plan's peers for one of Sampan's engines."""
    able = [peer for peer in _able_peers(ours) if any(_can_search(peer, beam) for beam in beams)]
    usual = {_peer_name(peer) for peer in able if not peer.is_eager} or {"eager"}
    chosen = usual if plan.peers is None else set(plan.peers)
    if plan.eager is not None:
        chosen = chosen | {"eager"} if plan.eager else chosen - {"eager"}
    return [peer for peer in able if _peer_name(peer) in chosen]


def _able_peers(ours: Engine) -> Iterator[Engine]:
    """The installed libraries that can run the model, the fastest first, set as `ours` is."""

    def peer(library: Library, precision: str) -> Engine:
        changed = ours.with_options(ours.threads, precision=precision, batch_tokens=None)
        return structs.replace(changed, library=library)

    found, precision = _find(ours.model, ours.options), ours.options.precision
    if isinstance(found, Path):
        return
    on_cpu, floats = ours.options.device == "cpu", "fp16" if precision == "fp16" else "fp32"
    is_firefoxs = firefox.is_firefox(ours.model) or _int8_weights(ours.model)
    if is_firefoxs and on_cpu and precision == "int8" and _installed("fxtranslate"):
        yield peer("fxtranslate", precision)
    if found.for_eager and _installed("torch"):
        yield peer("Eager PyTorch", floats)
    if found.for_transformers and _installed("torch") and _installed("transformers"):
        if _installed("ctranslate2") and not (on_cpu and precision == "fp16"):
            yield peer("CTranslate2", precision)
        yield peer("transformers", floats)


def _peer_name(engine: Engine) -> str:
    return "eager" if engine.is_eager else engine.library.lower()


def _can_search(engine: Engine, beam_size: int) -> bool:
    return beam_size == 1 or engine.library != "fxtranslate"


def _int8_weights(model: str | Path) -> Path | None:
    """The file of Firefox's int8 weights that a path is, or is the folder of."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises on an unknown user)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return next((file for file in files if file.match("model*.intgemm*.bin")), None)


def prepared(engine: Engine, bundle: str = "") -> Engine:
    """The engine with its weights, exported or converted if need be. A peer needs a `bundle`."""
    if engine.library == "Sampan":
        bundle = str(bundle_for(engine.model, engine.options))
        return structs.replace(engine, weights=bundle, bundle=bundle)
    source = _find(engine.model, engine.options)
    assert isinstance(source, ModelSource)
    if engine.library == "fxtranslate":
        return structs.replace(engine, files=_firefox_files(engine.model, source), bundle=bundle)
    revision = source.origin.revision
    weights = source.origin.name if revision else source.address
    if engine.library == "CTranslate2":
        weights = str(_converted(source, weights, engine.options))
    return structs.replace(engine, weights=weights, revision=revision, bundle=bundle)


def _firefox_files(model: str, source: ModelSource) -> tuple[str, ...]:
    """The int8 weights and the vocabularies, of a local model or of one from the registry."""
    if firefox.is_firefox(model):
        (release,) = firefox.releases(source.origin.name)
        model = str(firefox.downloaded(release))
    weights = _int8_weights(model)
    assert weights
    return tuple(map(str, find_files(weights)))


def _converted(source: ModelSource, weights: str, options: Options) -> Path:
    """CTranslate2's copy of a model, which is cached as ctranslate2/MODEL/PRECISION/VERSIONS."""
    from sampan.bench.speed.ctranslate2_peer import convert

    precision = choose_precision(options)
    *_, label, _, version = bundle_path(source, precision).parts
    home = cache_root() / "ctranslate2" / label / precision
    folder = home / f"{metadata.version('ctranslate2')}-{version}"
    if not folder.exists():
        shutil.rmtree(home, ignore_errors=True)
        with writing_to_cache(), new_folder(folder) as partial:
            in_own_process(convert, weights, source.origin.revision, precision, partial)
    return folder


def with_usual_batch(peer: Engine, lines: Sequence[str]) -> Engine:
    """The peer with a batch that is usually near its best, and leaves some for each worker."""
    usual = _CPU_BATCH if peer.options.device == "cpu" else _GPU_BATCH
    usual *= 2 if peer.options.beam_size == 1 else 1
    share = sum(source_lengths(peer.codec(), lines)) // (2 * peer.workers)
    return peer.with_options(batch_tokens=max(_LEAST_TOKENS, min(usual, share)))


def tune(start: Engine, lines: Sequence[str], rate: Callable[[Engine], float]) -> list[Trial]:
    """Double or halve a peer's batch while it pays, and try each split of the threads.

    `rate` times an engine on the lines. The best trial comes first.
    """
    total, trials = sum(source_lengths(start.codec(), lines)), dict[Engine, float]()

    def attempt(engine: Engine) -> float:
        if engine not in trials:
            try:
                trials[engine] = rate(engine)
            except SampanError as error:
                if "memory" not in str(error).lower():
                    raise
                trials[engine] = 0.0
        return trials[engine]

    def climb(best: Engine) -> Engine:
        attempt(best)
        for factor in (2, 0.5):
            while (tokens := int((best.options.batch_tokens or 0) * factor)) >= _LEAST_TOKENS:
                other, fits = best.with_options(batch_tokens=tokens), attempt(best) > 0
                if factor > 1 and (tokens > 2 * total or not fits):
                    break
                if attempt(other) <= attempt(best) and fits:
                    break
                best = other
        return best

    best, threads = climb(start), start.threads
    splits = (best.with_options(count) for count in range(threads, 0, -1) if threads % count == 0)
    climb(max(splits, key=attempt))
    return [Trial(*pair) for pair in sorted(trials.items(), key=lambda pair: -pair[1])]


def _find(model: str, options: Options) -> ModelSource | Path:
    return find(model, options.source, options.target)


def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None
