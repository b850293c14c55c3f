"""`sampan bench`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from msgspec import structs

from sampan.cli.options import (
    MODELS_HELP,
    Encoding,
    Precisions,
    file_option,
    model_option,
    numbers,
    topic,
    with_translator_options,
)
from sampan.infer import Options
from sampan.infer.errors import SampanError, needs_extra
from sampan.infer.storage import require_writable

log = logging.getLogger(__name__)

plan_option, sweep_option = topic("What to measure"), topic("Settings to compare")


@with_translator_options
def bench(
    input_file: Annotated[
        Path, file_option("--input", "-i", metavar="FILE", help="The lines to translate.")
    ],
    models: Annotated[
        list[str] | None,
        model_option("--model", "-m", metavar="MODEL", help=f"{MODELS_HELP} Default: firefox."),
    ] = None,
    reference: Annotated[
        Path | None,
        file_option(
            "--reference", "-r", metavar="FILE", help="Their translations, for BLEU and chrF."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        file_option(
            "--output", "-o", metavar="DIR", help="Write bench.md, bench.json and bench.png."
        ),
    ] = None,
    thorough: Annotated[
        bool,
        plan_option(
            "--thorough",
            help="Time the whole input three times, tune the other engines, and add fp32, eager "
            "PyTorch and concurrent callers.",
        ),
    ] = False,
    only_latency: Annotated[
        bool,
        plan_option("--only-latency", help="Measure only latency, with one caller and with many."),
    ] = False,
    seconds: Annotated[
        int | None,
        plan_option(
            min=1, metavar="N", help="Take a sample that needs about this long. Default: 120."
        ),
    ] = None,
    sample_lines: Annotated[
        int | None,
        plan_option(
            "--lines", min=1, metavar="N", help="Take a sample of this many lines instead."
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        plan_option(
            min=1, metavar="N", help="Timed runs of each setting. Default: as many as fit, up to 3."
        ),
    ] = None,
    tune: Annotated[
        bool | None, plan_option(help="Find the other engines' best batch size and use of threads.")
    ] = None,
    peers: Annotated[
        str | None,
        plan_option(
            metavar="LIST",
            help="The other engines: some of ctranslate2,fxtranslate,eager, or none. Default: the "
            "first two, where they can run the model.",
        ),
    ] = None,
    eager: Annotated[
        bool | None,
        plan_option(help="Add eager PyTorch. Default: if there is no other engine."),
    ] = None,
    latency_lines: Annotated[
        int | None,
        plan_option(min=0, metavar="N", help="Sentences to time one by one; 0 skips latency."),
    ] = None,
    sweep_beams: Annotated[
        str, sweep_option(metavar="LIST", help="The beams to measure beside --beam-size.")
    ] = "1,2,4",
    sweep_batches: Annotated[
        str, sweep_option(metavar="LIST", help="Also these batch sizes in tokens, as in 512,2048.")
    ] = "",
    sweep_threads: Annotated[
        str, sweep_option(metavar="LIST", help="Also these numbers of threads, as in 1,2.")
    ] = "",
    copies: Annotated[
        int,
        plan_option(
            min=1,
            metavar="N",
            help="Also run on N copies of the input, to see whether memory grows.",
        ),
    ] = 1,
    encoding: Encoding = "utf-8",
    precision: Precisions = None,
    **options: Any,
) -> None:
    """Measure speed, quality, latency and memory.

    It compares Sampan with CTranslate2, fxtranslate or eager PyTorch on a sample of your text, in
    about two minutes, and names the setting to use. It needs the bench extra:
    pip install '.[bench]'
    """
    with needs_extra("bench", "Benchmarking"):
        from sampan.bench.speed import report
        from sampan.bench.speed.benchmark import BenchmarkRun
        from sampan.bench.speed.selection import ONLY_LATENCY, THOROUGH, BenchmarkPlan
    from sampan.models import firefox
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
    if peers is not None:
        names = [name.strip().lower() for name in peers.split(",")]
        given["peers"] = [name for name in names if name != "none"]
        if eager is None:  # or --thorough would add it
            given["eager"] = "eager" in names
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

    models = models or [firefox.NAME]
    run = BenchmarkRun(models, lines, references[0] if references else None, settings, plan)
    try:
        run.measure()
    finally:  # whatever ends the run, what was measured is kept
        if benchmark := run.result():
            print(report.as_text(benchmark))
            if output:
                report.write(benchmark, output)
                log.info(f"The tables, their JSON and the plot are in {output}.")
