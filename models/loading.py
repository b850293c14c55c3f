"""Open or export a model by name."""

from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from sampan.infer import Options, SampanError, Translator
from sampan.infer.engine.devices import choose_precision
from sampan.infer.errors import DamagedError
from sampan.models.cache import bundle_path, export_into_cache
from sampan.models.names import find


def load(model: str | PathLike[str], **options: Any) -> Translator:
    """Open a model, exporting it on first use. Keywords are the fields of `Options`."""
    settings = Options(**options)
    precision = choose_precision(settings)
    source = find(fspath(model))
    if isinstance(source, Path):
        return Translator(source, **options)

    try:
        translator = Translator(bundle_path(source, precision), **options)
    except DamagedError:  # or not exported yet
        translator = None
    if translator is None:
        unexported = source.read()
        unexported.text.direction(settings.source, settings.target)  # fails before any download
        translator = Translator(export_into_cache(source, unexported, precision), **options)
    source.adopt()
    return translator


def export(
    model: str | PathLike[str],
    folder: str | PathLike[str],
    *,
    precision: str = "int8",
    source: str | None = None,
    target: str | None = None,
) -> None:
    """Write a bundle to a new folder. Languages given here need not be given again to use it."""
    from sampan.export.bundle import write_bundle

    chosen = choose_precision(Options(precision=precision))
    found = find(fspath(model))
    if isinstance(found, Path):
        raise SampanError(f"{found} is already a bundle. Export the model that it was made from.")
    whole = found.read()
    narrowed = replace(whole, text=whole.text.narrowed(source, target))
    write_bundle(narrowed, Path(folder), chosen, found.stamped_origin())
    found.adopt()
