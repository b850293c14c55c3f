"""Write a model as a bundle."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sampan.export.graphs.builder import Graph, WeightFile
from sampan.export.graphs.cache import AppendOnlyCache, build_state_graph
from sampan.export.graphs.networks import add_encoder, add_step
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.engine import graphs
from sampan.infer.errors import SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import write_stored


def write_bundle(model: Model, folder: Path, precision: Precision, origin: bundle.Origin) -> None:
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
            text=model.text,
            checksums={path.name: bundle.checksum(path) for path in sorted(partial.iterdir())},
        )
        write_stored(partial / bundle.MANIFEST, manifest)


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
