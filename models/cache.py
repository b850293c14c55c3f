"""The cache of bundles: a model is exported once, and again when it or the exporter changes."""

import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeVar, get_args

import msgspec
import platformdirs
from msgspec import structs

import sampan.export
import sampan.infer
from sampan.export.model import Model
from sampan.infer import bundle
from sampan.infer.errors import DamagedError, SampanError
from sampan.infer.options import Precision
from sampan.infer.storage import write_stored

log = logging.getLogger(__name__)

T = TypeVar("T")

# The bundles that other versions of Sampan keep, for one model in one precision.
_MOST_OTHER_VERSIONS, _MOST_UNUSED_SECONDS = 3, 30 * 24 * 3600


class ModelSource(NamedTuple):
    """A model that is not yet a bundle: where it is from, and how to read it."""

    origin: bundle.Origin
    address: str  # where it lives; a new export from here supersedes the cached one
    version: Callable[[], str]  # changes whenever the model does
    read: Callable[[], Model]
    remember: Callable[[], None] = lambda: None  # once it works: the name now means this version
    for_transformers: bool = False  # that library reads its files too
    for_eager: bool = False  # Sampan's own PyTorch networks can run it
    download: Callable[[], object] = lambda: None  # the part of `read` that waits on the network

    def stamped_origin(self) -> bundle.Origin:
        """The origin with the model's version, as a bundle records it."""
        return structs.replace(self.origin, digest=self.version())


def digest(paths: Iterable[Path]) -> str:
    """A short hash of the files' names and contents."""
    total = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            total.update(bytes(Path(path.name)) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def short_hash(text: str) -> str:
    """A hash of the text that suits a folder's name."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def cache_root() -> Path:
    """The cache's folder."""
    return Path(os.environ.get("SAMPAN_CACHE") or platformdirs.user_cache_dir("sampan"))


def bundle_path(source: ModelSource, precision: Precision) -> Path:
    """Where the bundle is, or will be: bundles/MODEL/PRECISION-EXPORTER/WEIGHTS."""
    label = re.sub(r"[^\w.-]+", "-", source.origin.name, flags=re.ASCII)[-60:]
    home = cache_root() / "bundles" / f"{label}-{short_hash(source.address)}"
    return home / f"{precision}-{_exporter_version()}" / short_hash(source.version())


def cached_bundle(source: ModelSource, precision: Precision) -> Path | None:
    """The model's bundle, if its manifest is as it was exported. That vouches for the rest."""
    path = bundle_path(source, precision)
    with suppress(OSError):
        if path.with_suffix(".digest").read_bytes() == _manifest_digest(path):
            with suppress(OSError):  # a read-only cache is still of use
                os.utime(path.parent)  # the last use, for eviction
            return path
    return None


def cached_bundles() -> list[Path]:
    """Every finished bundle in the cache, whichever version of Sampan exported it."""
    return [path.with_suffix("") for path in cache_root().glob("bundles/*/*/*.digest")]


def export_into_cache(source: ModelSource, model: Model, precision: Precision) -> Path:
    """Export the model, unless another process does so first, and evict what is outdated."""
    import filelock

    from sampan.export.bundle import write_bundle

    path = bundle_path(source, precision)
    with writing_to_cache():
        (home := path.parents[1]).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / f"{precision}.lock"):
            if cached_bundle(source, precision) == path:
                with suppress(DamagedError):
                    bundle.verify(path)
                    return path
            # Anything here is superseded, damaged, or left by an export that was killed.
            shutil.rmtree(path.parent, ignore_errors=True)
            _evict_other_versions()
            log.info(f"Exporting {source.origin.name} in {precision}. This happens once.")
            write_bundle(model, path, precision, source.stamped_origin())
            if bundle_path(source, precision) != path:
                shutil.rmtree(path)
                raise SampanError(f"{source.origin.name} changed during its export. Try again.")
            path.with_suffix(".digest").write_bytes(_manifest_digest(path))
    return path


@contextmanager
def writing_to_cache() -> Iterator[None]:
    """Explain a failure to write as a fault of the cache's folder."""
    try:
        yield
    except OSError as error:
        raise SampanError(
            f"Cannot write to the cache in {cache_root()}: {error.strerror}. "
            "Set SAMPAN_CACHE to a writable folder with room."
        ) from error


def recall(path: Path, kind: type[T]) -> T | None:
    """A record that the cache keeps, unless it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def keep(path: Path, record: msgspec.Struct) -> None:
    """Write a record into the cache, for later runs."""
    with writing_to_cache():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_stored(path, record)


def _manifest_digest(folder: Path) -> bytes:
    return digest([folder / bundle.MANIFEST]).encode()


def _evict_other_versions() -> None:
    """For every model, keep only the few that were used last, and none that is long unused."""
    for home, precision in product(cache_root().glob("bundles/*"), get_args(Precision)):
        with suppress(OSError):  # another process is evicting too
            current = home / f"{precision}-{_exporter_version()}"
            others = set(home.glob(f"{precision}*/")) - {current}
            by_age = sorted((time.time() - folder.stat().st_mtime, folder) for folder in others)
            for rank, (unused, folder) in enumerate(by_age):
                if rank >= _MOST_OTHER_VERSIONS or unused > _MOST_UNUSED_SECONDS:
                    shutil.rmtree(folder)


@cache
def _exporter_version() -> str:
    """The code itself, so that no change to it can forget to raise a number."""
    folders = (*sampan.export.__path__, *sampan.infer.__path__)
    return digest(path for folder in folders for path in Path(folder).rglob("*.py"))
