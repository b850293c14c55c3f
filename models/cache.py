"""Export a model once, into the user's cache."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

import sampan.export
import sampan.infer
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.options import Precision
from sampan.models.source import Source, digest

log = logging.getLogger(__name__)


def cache_root() -> Path:
    return Path(os.environ.get("SAMPAN_CACHE") or platformdirs.user_cache_dir("sampan"))


def bundle_path(source: Source, precision: Precision) -> Path:
    """Where the bundle is, or will be. New weights or a new exporter give a new path."""
    label = re.sub(r"[^\w.-]+", "-", source.origin.name, flags=re.ASCII)[-60:]
    home = cache_root() / "bundles" / f"{label}-{_short_hash(source.address)}"
    return home / precision / _short_hash(source.version() + _exporter_version())


def export_into_cache(source: Source, model: Model, precision: Precision) -> Path:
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
