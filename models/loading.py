"""Open or export a model by name."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sampan.infer import Options, SampanError, Translator
from sampan.infer.bundle import read_manifest, verify
from sampan.infer.engine.devices import choose_precision
from sampan.infer.errors import needs_extra
from sampan.infer.loadable import exported_precision
from sampan.infer.options import AUTO
from sampan.infer.routes import Router
from sampan.infer.text import identifier
from sampan.models import firefox
from sampan.models.cache import cache_root
from sampan.models.loadables import find_loadable
from sampan.models.names import find

if TYPE_CHECKING:
    from sampan.infer.cluster.translator import ClusterTranslator

Name = str | PathLike[str]
Names = Name | Sequence[Name] | None  # None is Firefox's models


def load(model: Names = None, **options: Any) -> Translator:
    """Open a model, a list of them, or by default Firefox's. Keywords are the fields of `Options`.

    A model is downloaded and exported when it is first needed.
    """
    return Translator(_router(model, Options(**options)).models, **options)


def load_directed(model: Names, **options: Any) -> Translator:
    """Like `load`, for work in one direction: it fails at once if the options leave that open."""
    router = _router(model, Options(**options))
    router.route()
    return Translator(router.models, **options)


def load_for_job(model: Names, **options: Any) -> Translator:
    """Like `load_directed`, but the source may be left open, as a job can detect it."""
    router = _router(model, Options(**options))
    router.only_target()
    return Translator(router.models, **options)


def require_targets(model: Names, source: str | None, targets: Sequence[str]) -> None:
    """Refuse a target that the models do not write, before any is opened."""
    for target in targets:
        _router(model, Options(source=source, target=target))


def load_on_cluster(model: Names, address: str, **options: Any) -> "ClusterTranslator":
    """Like `load_for_job`, for the workers of the Dask scheduler at an address."""
    with needs_extra("cluster", "A cluster"):
        from sampan.infer.cluster.connection import Connection
        from sampan.infer.cluster.translator import ClusterTranslator

    asked = Options(**options)
    if not address.strip():
        raise SampanError.format("Give {cluster} a scheduler's address, as in tcp://10.0.0.1:8786.")
    if asked.threads:
        raise SampanError("On a cluster, set the threads with dask worker --nthreads.")
    router = _router(model, asked)
    router.only_target()
    if asked.precision == "auto":
        asked = replace(asked, precision=exported_precision(router.models) or "auto")
    connection = Connection(address)
    try:
        return ClusterTranslator(connection, router.models, connection.settle(asked))
    except BaseException:
        connection.close()
        raise


def with_bundles_precision(model: Name, options: Options) -> Options:
    """The options, with a precision of `auto` settled if the model is already a bundle."""
    source = find(fspath(model), options.source, options.target)
    if isinstance(source, Path) and options.precision == "auto":
        return replace(options, precision=read_manifest(source).precision)
    return options


def bundle_for(model: Name, options: Options) -> Path:
    """The folder of the bundle that `load` would open, for a direction that needs only one."""

    def verified(folder: Path) -> Path:
        verify(folder, options.precision)
        return folder

    route = _router(model, options).route()
    if len(route.legs) > 1:
        raise SampanError(f"This takes one model, and the route is {route}. Take each in turn.")
    return route.legs[0].model.with_bundle(options, verified)


def export(
    model: Name,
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
    found = find(fspath(model), source, target)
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


def _router(model: Names, options: Options) -> Router:
    """The routes among the named models. A wrong language is refused before any download."""
    identifier.use_cache(cache_root() / "py3langid")
    given = firefox.NAME if model is None else model
    names = [given] if isinstance(given, str | PathLike) else given
    distinct = dict.fromkeys(fspath(name) for name in names)
    source = None if options.source == AUTO else options.source
    languages = (source, options.target) if len(distinct) == 1 else ()
    models = [find_loadable(name, *languages) for name in distinct]
    return Router(models, options.source, options.target)
