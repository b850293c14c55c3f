"""`sampan export`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from sampan.cli.options import MODEL_HELP, Source, Target, topic

log = logging.getLogger(__name__)

output_option = topic("Output")


def export(
    model: Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[
        Path, output_option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ],
    source: Source = None,
    target: Target = None,
    precision: Annotated[
        str,
        output_option(metavar="TYPE", help="int8 for the CPU, fp16 for CUDA, or fp32 for either."),
    ] = "int8",
    standalone: Annotated[
        bool,
        output_option(
            "--standalone",
            help="Write one ONNX file with the search inside, to run without Python.",
        ),
    ] = False,
) -> None:
    """Export a model as a bundle, or as one ONNX file.

    A bundle is a folder that Sampan runs as it is, with no cache and no network.
    """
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
