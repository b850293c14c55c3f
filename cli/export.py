"""`sampan export`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.cli.options import MODEL_HELP, Source, Target

log = logging.getLogger(__name__)


def export(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    source: Source = None,
    target: Target = None,
    precision: Annotated[
        str, Option(help="int8 for the CPU, fp16 for CUDA, or fp32 for either.")
    ] = "int8",
    standalone: Annotated[
        bool,
        Option(
            "--standalone", help="Write one ONNX file with the search inside, for any language."
        ),
    ] = False,
) -> None:
    """Write a model as a bundle, which runs with no cache, no network and no onnx."""
    from sampan import models

    models.export(
        model, output, precision=precision, source=source, target=target, standalone=standalone
    )
    use = (
        "Its translator.onnx runs on any onnxruntime."
        if standalone
        else f"Use it: sampan translate -m {output}"
    )
    log.info(f"Wrote {output}. {use}")
