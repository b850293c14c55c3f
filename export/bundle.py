"""Write a model as a bundle."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

import msgspec
from msgspec import structs

from sampan.export.description import Network, Recurrent
from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.cache import AppendOnlyCache, build_state_graph
from sampan.export.graphs.networks import add_encoder, add_step
from sampan.export.graphs.precisions import choose_arithmetic
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.engine import graphs, probe
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.session import SessionSettings
from sampan.infer.errors import SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import write_stored

_COMMON_TOKENS = 2000  # vocabularies put them first


def write_bundle(model: Model, folder: Path, precision: Precision, origin: bundle.Origin) -> None:
    """Write a model into a new folder, in one precision."""
    for tokenizer in {model.text.source_tokenizer, model.text.target_tokenizer}:
        tokenizer.open(model.tokenizer_files.__getitem__)  # a damaged one stops the export
    with new_folder(folder) as partial:
        for name, content in model.tokenizer_files.items():
            (partial / name).write_bytes(content)

        with (partial / graphs.WEIGHTS).open("wb") as file:
            weights = WeightFile(file)
            encoder, decoder = Graph(), Graph()
            states = add_encoder(encoder, model, weights, precision, AppendOnlyCache)
            add_step(decoder, model, weights, precision, AppendOnlyCache)
        encoder.save(partial / graphs.ENCODER)
        decoder.save(partial / graphs.DECODER)
        build_state_graph(states).save(partial / graphs.STATE)

        manifest = bundle.Manifest(
            origin=origin,
            architecture=model.architecture,
            parameters=model.network.parameters,
            precision=precision,
            source_vocabulary_size=model.network.source_vocabulary,
            vocabulary_size=model.network.target_vocabulary,
            states={state.name: state.kind for state in states},
            alignment=choose_arithmetic(precision, model.network).alignment,
            widths=_widths(model.network),
            text=model.text,
            checksums={},
        )
        if precision in probe.TOLERANCE:
            _write_probe(partial, manifest)
        checksums = {path.name: bundle.checksum(path) for path in sorted(partial.iterdir())}
        write_stored(partial / bundle.MANIFEST, structs.replace(manifest, checksums=checksums))


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` if the block succeeds."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SampanError(f"{folder} already exists. Remove it, or choose a new or empty folder.")
    folder = folder.resolve()
    # A folder that exists is filled, not replaced: it may be a mount, or the shell's own.
    existed = folder.exists()
    partial = (folder if existed else folder.parent) / f".{secrets.token_hex(4)}.partial"
    partial.mkdir(parents=True)
    try:
        yield partial
        if existed:
            for path in sorted(partial.iterdir(), key=lambda path: path.name == bundle.MANIFEST):
                path.rename(folder / path.name)
        else:
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _widths(network: Network) -> graphs.Widths:
    if isinstance(network, Recurrent):
        gates = 4 * max(network.width, network.memory_width)
        hidden = max(gates, network.source_embedding, network.decoder_input_width)
        return graphs.Widths(hidden, heads=0, scorer=max(1, network.attention_width))
    hidden = max(network.width, network.feed_forward, 3 * network.heads * network.head_width)
    return graphs.Widths(hidden, network.heads, scorer=network.heads)


def _write_probe(folder: Path, manifest: bundle.Manifest) -> None:
    """Search some sources of arbitrary tokens on the CPU provider, and store its answers."""
    text, size = manifest.text, min(manifest.source_vocabulary_size, _COMMON_TOKENS)
    prefix, suffix = text.source_framing(text.source_languages[0], text.target_languages[0])
    tokens = (97 * number % size for number in count(1))
    sources = [
        [*prefix, *islice(tokens, length), *suffix][: text.max_source_length]
        for length in probe.SOURCE_LENGTHS
    ]
    settings = SessionSettings(threads=usable_cores(), brief=True)
    backend = OnnxBackend(folder, manifest.graphs, settings)
    found = probe.record_probe(backend, sources, text.start_id)
    (folder / bundle.PROBE).write_bytes(msgspec.json.encode(found))
