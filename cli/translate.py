"""The `translate` command."""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

from sampan.cli.options import (
    Encoding,
    GlossaryFile,
    RouteModels,
    device_option,
    file_option,
    text_option,
    topic,
    with_translator_options,
)
from sampan.cli.prompt import prompt
from sampan.cli.summary import print_summary
from sampan.cli.wording import on_command_line
from sampan.infer import Translator
from sampan.infer.errors import Message
from sampan.infer.formats import FORMATS
from sampan.infer.formats.glossary import read_glossary
from sampan.infer.formats.record import Wrapped
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.jobs.packing import WindowTranslator

log = logging.getLogger(__name__)

data_option, folder_option, job_option = (
    topic("Columns"),
    topic("Folders"),
    topic("Checks and resuming"),
)


@with_translator_options
def translate(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Files or folders. Default: standard input."),
    ] = None,
    models: RouteModels = None,
    inputs: Annotated[
        list[Path] | None,
        file_option(
            "--input",
            "-i",
            metavar="PATH",
            help="A file or a folder, like an argument; repeatable.",
        ),
    ] = None,
    output: Annotated[
        str | None,  # a Path would lose its last slash
        file_option(
            "--output", "-o", metavar="PATH", help="A file or a folder. Default: standard output."
        ),
    ] = None,
    format_name: Annotated[
        str | None,
        file_option(
            "--format", metavar="NAME", help=f"{', '.join(FORMATS)}. Default: by extension."
        ),
    ] = None,
    encoding: Encoding = "utf-8",
    bilingual: Annotated[
        bool,
        file_option("--bilingual", help="Write each paragraph or cue in both languages."),
    ] = False,
    columns: Annotated[
        list[str] | None,
        data_option(
            "--column",
            metavar="NAME",
            help="A column to translate, or a path such as 'turns.*.text'; repeatable.",
        ),
    ] = None,
    replace: Annotated[
        bool, data_option("--replace", help="Overwrite the column, and add no new one.")
    ] = False,
    scores: Annotated[
        bool, data_option("--scores", help="Add columns for each translation's score and flags.")
    ] = False,
    include: Annotated[
        list[str] | None,
        folder_option(metavar="GLOB", help="Take only the files that match; repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        folder_option(metavar="GLOB", help="Leave out the files that match; repeatable."),
    ] = None,
    follow_links: Annotated[
        bool, folder_option("--follow-links", help="Follow even links that lead out of the input.")
    ] = False,
    report: Annotated[
        Path | None, job_option(metavar="FILE", help="List the doubtful records, as JSON Lines.")
    ] = None,
    on_error: Annotated[
        Literal["stop", "keep"],
        job_option(metavar="stop|keep", help="Stop at a broken record, or copy it and go on."),
    ] = "stop",
    language_check: Annotated[
        bool, job_option(help="Stop a file that is mostly not in the source language.")
    ] = True,
    restart: Annotated[
        bool, job_option("--restart", help="Start over, and replace any earlier output.")
    ] = False,
    glossary: GlossaryFile = None,
    wrapped: Annotated[
        Wrapped,
        text_option(
            metavar="auto|yes|no",
            help="Whether to join sentences that run across lines or subtitle cues.",
        ),
    ] = "auto",
    cluster: Annotated[
        str | None,
        device_option(metavar="ADDRESS", help="Translate on the workers of this Dask scheduler."),
    ] = None,
    **options: Any,
) -> None:
    """Translate files, folders or standard input.

    Without -m, it uses Firefox's models, and downloads those that it needs. Without --from, it
    detects each file's language. On a terminal, with no input and no -o, it translates each line
    as you type it. After an interruption, the same command resumes where it stopped.

    \b
    Examples:
      sampan translate notes.md --to en -o notes.en.md
      sampan translate reviews.csv --column body --to English -o out.csv
      sampan translate docs/ -m google-t5/t5-small --to de -o de/
    """
    from sampan.models.loading import load_directed, load_for_job, load_on_cluster

    options["glossary"] = glossary and read_glossary(glossary)
    models, inputs = models or None, [*(paths or []), *(inputs or [])]

    def open_translator(load: Callable[..., Translator] = load_for_job) -> Translator:
        translator = load(models, **options)
        device, threads = translator.device, translator.options.threads
        log.info(f"Running on {device} in {translator.precision}, threads: {threads}.")
        return translator

    def open_cluster() -> AbstractContextManager[WindowTranslator]:
        # Dask logs retries and lost connections with tracebacks. We say what came of them.
        loggers = ("asyncio", "distributed", "distributed.client", "tornado.application")
        os.environ.setdefault("DASK_LOGGING", repr(dict.fromkeys(loggers, "critical")))
        warnings.filterwarnings("ignore", module="distributed")
        translator = load_on_cluster(models, str(cluster), **options)
        precision, threads = translator.options.precision, translator.connection.threads()
        log.info(f"Running on {cluster} in {precision}, threads: {threads}.")
        return translator

    job = Job(
        inputs=[] if inputs == [Path("-")] else inputs,
        output=None if output is None or output == "-" else Path(output),
        into_folder=output is not None and output.endswith(("/", os.sep)),
        report=report,
        wording=on_command_line,
        format=format_name,
        columns=columns or [],
        replace=replace,
        scores=scores,
        include=include or [],
        exclude=exclude or [],
        follow_links=follow_links,
        encoding=encoding,
        keep_broken=on_error == "keep",
        wrapped=wrapped,
        bilingual=bilingual,
        restart=restart,
        language_check=language_check,
    )
    if not (job.inputs or job.output or report or format_name or cluster) and sys.stdin.isatty():
        options["latency"] = True
        with open_translator(load_directed) as translator:
            prompt(translator)
        return
    summary = run_job(job, open_translator if cluster is None else open_cluster)
    if summary.lines or not summary.errors:
        print_summary(summary, job)
    for error in summary.errors:
        log.error(Message("sampan: {}", error))
    if summary.errors:
        sys.exit(1)
