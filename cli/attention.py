"""`sampan attention`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from sampan.cli.options import MODEL_HELP, Source, Target, model_option, topic
from sampan.infer.errors import needs_extra

log = logging.getLogger(__name__)

output_option = topic("Output")


def attention(
    sentence: Annotated[str, Argument(metavar="SENTENCE", help="The sentence to translate.")],
    model: Annotated[str, model_option("--model", "-m", metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[
        Path, output_option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ],
    source: Source = None,
    target: Target = None,
) -> None:
    """Draw a model's attention for one sentence as a heat map.

    It needs the evaluate extra: pip install '.[evaluate]'
    """
    with needs_extra("evaluate", "Drawing attention"):
        from sampan.bench.alignment import align, draw_attention
    from sampan.models.loading import load_directed

    with load_directed(model, source=source, target=target) as translator:
        translation, weights = align(translator, sentence)
    draw_attention(weights, output)
    print(translation)
    log.info(f"Wrote {output}.")
