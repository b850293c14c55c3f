"""`sampan bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sampan.cli.options import Encoding, Model, with_translator_options
from sampan.infer.errors import SampanError, needs_extra
from sampan.infer.files.lines import read_parallel


@with_translator_options
def bench(
    model: Model,
    input_file: Annotated[Path, Option("--input", "-i", help="The lines to translate.")],
    reference: Annotated[
        Path | None, Option("--reference", "-r", help="Their translations, for BLEU.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each engine.")] = 3,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> None:
    """Measure throughput and memory with --raw, beside eager PyTorch for Sampan's checkpoints."""
    with needs_extra("bench", "Benchmarking"):
        from sampan.bench.report import table
    from sampan.bench.throughput import engines_for, measure

    lines, *references = read_parallel([input_file, *filter(None, [reference])], encoding)
    if not lines:
        raise SampanError(f"{input_file} is empty. Give a file with lines to translate.")
    measurements = measure(model, engines_for(model, options), lines, repeats)
    print(table(measurements, references[0] if references else None))
