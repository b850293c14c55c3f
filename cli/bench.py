"""`sampan bench`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from msgspec import structs
from typer import Option

from sampan.cli.options import MODEL_HELP, Encoding, Precisions, numbers, with_translator_options
from sampan.infer import Options
from sampan.infer.errors import SampanError, needs_extra
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)


@with_translator_options
def bench(
    models: Annotated[
        list[str], Option("--model", "-m", help=f"{MODEL_HELP} Repeat it to compare.")
    ],
    input_file: Annotated[Path, Option("--input", "-i", help="The lines to translate.")],
    reference: Annotated[
        Path | None, Option("--reference", "-r", help="Their translations, for BLEU and chrF.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Write bench.md, bench.json and bench.png."),
    ] = None,
    thorough: Annotated[
        bool,
        Option(
            "--thorough",
            help="The whole input, three times, with tuned peers, fp32, eager PyTorch and "
            "concurrent callers.",
        ),
    ] = False,
    only_latency: Annotated[
        bool, Option("--only-latency", help="Measure only latency, with one caller and with many.")
    ] = False,
    seconds: Annotated[
        int | None, Option(min=1, help="Take a sample that needs about this long. Default: 120.")
    ] = None,
    sample_lines: Annotated[
        int | None, Option("--lines", min=1, help="Take a sample of this many lines instead.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, help="Timed runs of each setting. Default: 1 to 3, as fit.")
    ] = None,
    tune: Annotated[
        bool | None, Option(help="Find each peer's best batch and split of threads, at each beam.")
    ] = None,
    eager: Annotated[
        bool | None, Option(help="Measure eager PyTorch. Default: if there is no other peer.")
    ] = None,
    latency_lines: Annotated[
        int | None, Option(min=0, help="Sentences to time one by one; 0 skips latency.")
    ] = None,
    sweep_beams: Annotated[
        str, Option(metavar="LIST", help="The beams to measure beside --beam-size.")
    ] = "1,2,4",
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
    precision: Precisions = None,
    **options: Any,
) -> None:
    """Measure speed against quality, latency and memory, beside CTranslate2 or eager PyTorch."""
    with needs_extra("bench", "Benchmarking"):
        from sampan.bench.speed import report
        from sampan.bench.speed.benchmark import BenchmarkRun
        from sampan.bench.speed.selection import ONLY_LATENCY, THOROUGH, BenchmarkPlan
    from sampan.train.corpus import read_parallel

    settings = Options(**options)
    if settings.n_best:
        raise SampanError("A benchmark times one translation a line. Leave out --n-best.")
    if only_latency and latency_lines == 0:
        raise SampanError("--only-latency with --latency-lines 0 leaves nothing to measure.")
    given: dict[str, Any] = {
        "seconds": seconds,
        "lines": sample_lines,
        "repeats": repeats,
        "tune": tune,
        "eager": eager,
        "latency_lines": latency_lines,
    }
    plan = structs.replace(
        ONLY_LATENCY if only_latency else THOROUGH if thorough else BenchmarkPlan(),
        **{name: value for name, value in given.items() if value is not None},
        precisions=precision or [],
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

    run = BenchmarkRun(models, lines, references[0] if references else None, settings, plan)
    try:
        run.measure()
    finally:  # whatever ends the run, what was measured is kept
        if benchmark := run.result():
            print(report.as_text(benchmark))
            if output:
                report.write(benchmark, output)
                log.info(f"The tables, their JSON and the plot are in {output}.")
