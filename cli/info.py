"""`sampan info`."""

import textwrap
from typing import Annotated

from typer import Argument

from sampan.cli.options import MODEL_HELP

_LABEL_WIDTH = 14


def info(model: Annotated[str | None, Argument(metavar="MODEL", help=MODEL_HELP)] = None) -> None:
    """Describe a model, or this installation.

    No weights are downloaded, except those of a model in CTranslate2's format.
    """
    from sampan.models.facts import installation_facts, model_facts

    for label, value in (model_facts(model) if model else installation_facts()).items():
        is_list = label in ("From", "To", "Downloaded")
        lines = (
            textwrap.wrap(value, 100 - _LABEL_WIDTH, break_on_hyphens=False) if is_list else [value]
        )
        print(label.ljust(_LABEL_WIDTH) + f"\n{' ' * _LABEL_WIDTH}".join(lines))
