"""Write a model as a bundle."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import structs

from sampan.export.calibration import arbitrary_sources, calibrate
from sampan.export.graphs.networks import write_graphs
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.engine import graphs, probe
from sampan.infer.engine.devices import usable_cores
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.engine.session import SessionSettings
from sampan.infer.errors import SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import write_stored


def write_bundle(model: Model, folder: Path, precision: Precision, origin: bundle.Origin) -> None:
    """Write a model into a new folder, in one precision."""
    for tokenizer in {model.text.source_tokenizer, model.text.target_tokenizer}:
        tokenizer.open(model.tokenizer_files.__getitem__)  # a damaged one stops the export
    with new_folder(folder) as partial:
        for name, content in model.tokenizer_files.items():
            (partial / name).write_bytes(content)

        spec = write_graphs(calibrate(model, precision, partial), partial, precision)
        manifest = bundle.Manifest(
            origin=origin,
            architecture=model.architecture,
            parameters=model.network.parameters,
            precision=precision,
            source_vocabulary_size=spec.source_vocabulary_size,
            vocabulary_size=spec.vocabulary_size,
            states=spec.states,
            alignment=spec.alignment,
            widths=spec.widths,
            text=model.text,
            checksums={},
        )
        if precision in probe.TOLERANCE:
            _write_probe(model, partial, spec)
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


def _write_probe(model: Model, folder: Path, spec: graphs.GraphSpec) -> None:
    """Decode some sources of arbitrary tokens on the CPU provider, and store its answers."""
    backend = OnnxBackend(folder, spec, SessionSettings(threads=usable_cores(), brief=True))
    sources = arbitrary_sources(model, probe.SOURCE_LENGTHS)
    found = probe.record_probe(backend, sources, model.text.start_id)
    (folder / bundle.PROBE).write_bytes(msgspec.json.encode(found))
