"""`sampan attention`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.infer.errors import needs_extra

log = logging.getLogger(__name__)


def attention(
    sentence: Annotated[str, Argument(help="The sentence to translate.")],
    model: Annotated[str, Option("--model", "-m", help="zh-en-tiny, or a checkpoint's folder.")],
    output: Annotated[Path, Option("--output", "-o", help="A .png, .svg or .pdf file.")],
) -> None:
    """Translate one sentence, and draw the model's attention as a heat map."""
    with needs_extra("train", "Drawing attention"):
        from sampan.bench.alignment import align, draw_attention
    from sampan.models.names import require_checkpoint

    translation, alignment = align(require_checkpoint(model), sentence)
    draw_attention(alignment, output)
    print(translation)
    log.info(f"Wrote {output}.")
