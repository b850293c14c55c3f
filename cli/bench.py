"""`sampan bench`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sampan.cli.options import Encoding, Model, numbers, with_translator_options
from sampan.infer import Options
from sampan.infer.errors import SampanError, needs_extra
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)


@with_translator_options
def bench(
    model: Model,
    input_file: Annotated[Path, Option("--input", "-i", help="The lines to translate.")],
    reference: Annotated[
        Path | None, Option("--reference", "-r", help="Their translations, for BLEU.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Write bench.md, bench.json and bench.png."),
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Timed runs of each engine.")] = 3,
    latency_lines: Annotated[
        int, Option(min=0, help="Sentences to time one by one; 0 skips latency.")
    ] = 96,
    eager: Annotated[bool, Option(help="Measure eager PyTorch, which is the slowest.")] = True,
    sweep_beams: Annotated[
        str, Option(metavar="LIST", help="Also measure these beams, as in 1,8.")
    ] = "",
    sweep_batches: Annotated[
        str, Option(metavar="LIST", help="Also these batch sizes in tokens, as in 512,2048.")
    ] = "",
    sweep_threads: Annotated[
        str, Option(metavar="LIST", help="Also these numbers of threads, as in 1,2.")
    ] = "",
    copies: Annotated[
        int, Option(min=1, help="Also run on the input repeated so often, to see memory grow.")
    ] = 1,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> None:
    """Measure speed, latency and memory with --raw, beside eager PyTorch and CTranslate2."""
    with needs_extra("bench", "Benchmarking"):
        from sampan.bench.speed import report
        from sampan.bench.speed.benchmark import BenchmarkPlan, run_benchmark
    from sampan.train.corpus import read_parallel

    settings = Options(**options)
    if settings.n_best:
        raise SampanError("A benchmark times one translation a line. Leave out --n-best.")
    plan = BenchmarkPlan(
        repeats=repeats,
        latency_lines=latency_lines,
        eager=eager,
        copies=copies,
        beam_sizes=numbers(sweep_beams, int),
        batch_sizes=numbers(sweep_batches, int),
        thread_counts=numbers(sweep_threads, int),
    )
    lines, *references = read_parallel([input_file, *filter(None, [reference])], encoding)
    if not "".join(lines).strip():
        raise SampanError(f"{input_file} is empty. Give a file with lines to translate.")
    if output:
        output.mkdir(parents=True, exist_ok=True)
        for name in report.FILES:
            require_writable(output / name)

    benchmark = run_benchmark(model, lines, references[0] if references else None, settings, plan)
    print(report.as_text(benchmark))
    if output:
        report.write(benchmark, output)
        log.info(f"The tables, their JSON and the plot are in {output}.")
