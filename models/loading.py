"""Open or export a model by name."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sampan.infer import Options, SampanError, Translator
from sampan.infer.bundle import read_manifest, verify
from sampan.infer.engine.devices import choose_precision
from sampan.infer.errors import DamagedError, needs_extra
from sampan.infer.text.spec import TextSpec
from sampan.models.cache import cached_bundle, export_into_cache
from sampan.models.names import find

if TYPE_CHECKING:
    from sampan.infer.cluster.translator import ClusterTranslator

T = TypeVar("T")


def load(model: str | PathLike[str], **options: Any) -> Translator:
    """Open a model, exporting it on first use. Keywords are the fields of `Options`."""
    opening = partial(Translator, **options)
    return _with_bundle(model, Options(**options), opening, TextSpec.narrowed)


def load_directed(model: str | PathLike[str], **options: Any) -> Translator:
    """Like `load`, for work in one direction: it fails at once if the options leave that open."""
    asked = Options(**options)

    def opening(folder: Path) -> Translator:
        read_manifest(folder).text.direction(asked.source, asked.target)
        return Translator(folder, **options)

    return _with_bundle(model, asked, opening)


def load_on_cluster(
    model: str | PathLike[str], address: str, **options: Any
) -> "ClusterTranslator":
    """Like `load`, for the workers of the Dask scheduler at an address."""
    with needs_extra("cluster", "--cluster"):
        from sampan.infer.cluster.connection import Connection
        from sampan.infer.cluster.translator import ClusterTranslator

    asked = with_bundles_precision(model, Options(**options))
    if not address.strip():
        raise SampanError("--cluster needs a scheduler's address, as in tcp://10.0.0.1:8786.")
    if asked.threads:
        raise SampanError("On a cluster, set the threads with dask worker --nthreads.")
    connection = Connection(address)
    try:
        settings = connection.settle(asked)
        folder = bundle_for(model, replace(settings, device="cpu"))  # this machine needs no GPU
        return ClusterTranslator(connection, folder, settings)
    except BaseException:
        connection.close()
        raise


def with_bundles_precision(model: str | PathLike[str], options: Options) -> Options:
    """The options, with a precision of `auto` settled if the model is already a bundle."""
    if isinstance(source := find(fspath(model)), Path) and options.precision == "auto":
        return replace(options, precision=read_manifest(source).precision)
    return options


def bundle_for(model: str | PathLike[str], options: Options) -> Path:
    """The folder of the bundle that `load` would open."""

    def verified(folder: Path) -> Path:
        verify(folder, options.precision)
        return folder

    return _with_bundle(model, options, verified)


def export(
    model: str | PathLike[str],
    folder: str | PathLike[str],
    *,
    precision: str = "int8",
    source: str | None = None,
    target: str | None = None,
    standalone: bool = False,
) -> None:
    """Write a bundle, or a standalone graph, to a new folder.

    Languages given here need not be given again to use it.
    """
    chosen = choose_precision(Options(precision=precision, device="cpu"))
    found = find(fspath(model))
    if isinstance(found, Path):
        raise SampanError(f"{found} is already a bundle. Export the model that it was made from.")
    whole, origin = found.read(), found.stamped_origin()
    if standalone:
        from sampan.export.standalone.folder import write_standalone

        write_standalone(whole, Path(folder), chosen, origin, whole.text.direction(source, target))
    else:
        from sampan.export.bundle import write_bundle

        narrowed = replace(whole, text=whole.text.narrowed(source, target))
        write_bundle(narrowed, Path(folder), chosen, origin)
    found.remember()


def _with_bundle(
    model: str | PathLike[str],
    options: Options,
    use: Callable[[Path], T],
    check_languages: Callable[[TextSpec, str | None, str | None], object] = TextSpec.direction,
) -> T:
    """`use` verifies the bundle that it is given."""
    source = find(fspath(model))
    if isinstance(source, Path):
        return use(source)

    precision = choose_precision(options)
    result = None
    if folder := cached_bundle(source, precision):
        with suppress(DamagedError):
            result = use(folder)
    if result is None:
        unexported = source.read()
        check_languages(unexported.text, options.source, options.target)  # before any download
        result = use(export_into_cache(source, unexported, precision))
    source.remember()
    return result
