"""`sampan models`."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan.cli.options import Source, Target
from sampan.infer.errors import SampanError
from sampan.infer.writing.languages import ANY, Language

if TYPE_CHECKING:
    from sampan.models.inventory import Listed

log = logging.getLogger(__name__)

_HEADINGS = ("Model", "From", "To", "Size", "COMET", "Licence", "Cached")
_MOST_CODES_SHOWN = 3


def models(source: Source = None, target: Target = None) -> None:
    """List models: directions, sizes, licences, and what is cached.

    It shows Firefox's models, the shipped one, and others that have been used on this machine.
    No model is downloaded. COMET is Mozilla's own score for a model, on FLORES.
    """
    from sampan.models.inventory import firefox_models, other_models

    others = other_models()
    try:
        listed = [*firefox_models(), *others]
    except SampanError:
        _print_table([model for model in others if model.offers(source, target)])
        raise

    shown = [model for model in listed if model.offers(source, target)]
    if not shown and source and target:
        into_english = [model for model in listed if model.offers(source, "en")]
        from_english = [model for model in listed if model.offers("en", target)]
        if into_english and from_english:
            log.info(f"No model has {source} to {target}, so it goes through English.")
            shown = into_english + from_english
    if not shown:
        raise SampanError(
            "No listed model has these languages. Leave out --from and --to to see them all."
        )
    _print_table(shown)


def _print_table(shown: Sequence["Listed"]) -> None:
    rows = [_HEADINGS, *map(_cells, shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cells(model: "Listed") -> tuple[str, ...]:
    return (
        model.name,
        _codes(model.sources),
        _codes(model.targets),
        f"{model.size / 1e6:,.0f} MB",
        "" if model.score is None else f"{100 * model.score:.1f}",
        model.licence or "not stated",
        "yes" if model.is_here else "no",
    )


def _codes(languages: Sequence[Language]) -> str:
    codes = list(dict.fromkeys(language.code for language in languages))
    if codes == [ANY]:
        return "not stated"
    return " ".join(codes) if len(codes) <= _MOST_CODES_SHOWN else f"{len(codes)} languages"
