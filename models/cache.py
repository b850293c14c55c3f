"""The cache of bundles: a model is exported once, and again when it or the exporter changes."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs
from msgspec import structs

import sampan.export
import sampan.infer
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.bundle import Origin
from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.options import Precision

log = logging.getLogger(__name__)


class ModelSource(NamedTuple):
    origin: Origin
    address: str  # where it lives; a new export from here supersedes the cached one
    version: Callable[[], str]  # changes whenever the model does
    read: Callable[[], Model]
    pin_revision: Callable[[], None] = lambda: (
        None
    )  # once it works: the name now means this version

    def stamped_origin(self) -> Origin:
        return structs.replace(self.origin, digest=self.version())


def digest(paths: Iterable[Path]) -> str:
    """A short hash of the files' names and contents."""
    total = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            total.update(bytes(Path(path.name)) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def cache_root() -> Path:
    return Path(os.environ.get("SAMPAN_CACHE") or platformdirs.user_cache_dir("sampan"))


def bundle_path(source: ModelSource, precision: Precision) -> Path:
    """Where the bundle is, or will be. New weights or a new exporter give a new path."""
    label = re.sub(r"[^\w.-]+", "-", source.origin.name, flags=re.ASCII)[-60:]
    home = cache_root() / "bundles" / f"{label}-{_short_hash(source.address)}"
    return home / precision / _short_hash(source.version() + _exporter_version())


def export_into_cache(source: ModelSource, model: Model, precision: Precision) -> Path:
    import filelock

    from sampan.export.bundle import write_bundle

    path = bundle_path(source, precision)
    with writing_to_cache():
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.parent.with_suffix(".lock")):
            if _is_sound(path):  # another process exported it while this one waited
                return path
            # Anything here is superseded, damaged, or left by an export that was killed.
            for old in path.parent.iterdir():
                shutil.rmtree(old, ignore_errors=True)
            log.info(f"Exporting {source.origin.name} in {precision}. This happens once.")
            write_bundle(model, path, precision, source.stamped_origin())
            if bundle_path(source, precision) != path:
                shutil.rmtree(path)
                raise SampanError(f"{source.origin.name} changed during its export. Try again.")
    return path


@contextmanager
def writing_to_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SampanError(
            f"Cannot write to the cache in {cache_root()}: {error.strerror}. "
            "Set SAMPAN_CACHE to a writable folder with room."
        ) from error


def _is_sound(path: Path) -> bool:
    try:
        bundle.verify(path)
    except DamagedError:
        return False
    return True


@cache
def _exporter_version() -> str:
    """The code itself, so that no change to it can forget to raise a number."""
    folders = (*sampan.export.__path__, *sampan.infer.__path__)
    return digest(path for folder in folders for path in Path(folder).rglob("*.py"))


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
