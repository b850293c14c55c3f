"""`sampan attention`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from sampan.cli.options import model_option, topic
from sampan.infer.errors import needs_extra

log = logging.getLogger(__name__)

output_option = topic("Output")


def attention(
    sentence: Annotated[str, Argument(metavar="SENTENCE", help="The sentence to translate.")],
    model: Annotated[
        str,
        model_option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A checkpoint's folder, or zh-en-tiny, a demonstration.",
        ),
    ],
    output: Annotated[
        Path, output_option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ],
) -> None:
    """Draw a model's attention for one sentence as a heat map.

    It needs the train extra: pip install '.[train]'
    """
    with needs_extra("train", "Drawing attention"):
        from sampan.bench.alignment import align, draw_attention
    from sampan.models.names import require_checkpoint

    translation, alignment = align(require_checkpoint(model), sentence)
    draw_attention(alignment, output)
    print(translation)
    log.info(f"Wrote {output}.")
