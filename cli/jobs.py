"""What `translate` and `score` share: the options of a job, its translator, and how it ends."""

import logging
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument

from sampan.cli.options import device_option, file_option, topic
from sampan.cli.summary import print_summary
from sampan.cli.wording import on_command_line
from sampan.infer import Translator
from sampan.infer.errors import Message
from sampan.infer.jobs.job import Job, run_job
from sampan.infer.jobs.packing import WindowTranslator

log = logging.getLogger(__name__)

data_option, folder_option = topic("Columns"), topic("Folders")
job_option = topic("Checks and resuming")

Paths = Annotated[
    list[Path] | None,
    Argument(metavar="[PATH]...", help="Files or folders. Default: standard input."),
]
Inputs = Annotated[
    list[Path] | None,
    file_option(
        "--input", "-i", metavar="PATH", help="A file or a folder, like an argument; repeatable."
    ),
]
Output = Annotated[
    str | None,  # a Path would lose its last slash
    file_option(
        "--output", "-o", metavar="PATH", help="A file or a folder. Default: standard output."
    ),
]
Include = Annotated[
    list[str] | None,
    folder_option(metavar="GLOB", help="Take only the files that match; repeatable."),
]
Exclude = Annotated[
    list[str] | None,
    folder_option(metavar="GLOB", help="Leave out the files that match; repeatable."),
]
FollowLinks = Annotated[
    bool, folder_option("--follow-links", help="Follow even links that lead out of the input.")
]
ReportFile = Annotated[
    Path | None, job_option(metavar="FILE", help="List the doubtful records, as JSON Lines.")
]
OnError = Annotated[
    Literal["stop", "keep"],
    job_option(metavar="stop|keep", help="Stop at a broken record, or copy it and go on."),
]
Restart = Annotated[
    bool, job_option("--restart", help="Start over, and replace any earlier output.")
]
Cluster = Annotated[
    str | None,
    device_option(metavar="ADDRESS", help="Do the work on the workers of this Dask scheduler."),
]


def job_on(inputs: Sequence[Path], output: str | None, **settings: Any) -> Job:
    """The job for some paths as the user typed them, where - is a standard stream."""
    return Job(
        inputs=[] if inputs == [Path("-")] else inputs,
        output=None if output is None or output == "-" else Path(output),
        into_folder=output is not None and output.endswith(("/", os.sep)),
        wording=on_command_line,
        **settings,
    )


def announced(translator: Translator) -> Translator:
    """The translator, once the user has been told where it runs."""
    device, threads = translator.device, translator.options.threads
    log.info(f"Running on {device} in {translator.precision}, threads: {threads}.")
    return translator


def open_translator(
    models: Sequence[str] | None, cluster: str | None, options: dict[str, Any]
) -> AbstractContextManager[WindowTranslator]:
    """A job's translator, here or on a cluster."""
    from sampan.models.loading import load_for_job, load_on_cluster

    if cluster is None:
        return announced(load_for_job(models or None, **options))
    # Dask logs retries and lost connections with tracebacks. We say what came of them.
    loggers = ("asyncio", "distributed", "distributed.client", "tornado.application")
    os.environ.setdefault("DASK_LOGGING", repr(dict.fromkeys(loggers, "critical")))
    warnings.filterwarnings("ignore", module="distributed")
    translator = load_on_cluster(models or None, cluster, **options)
    precision, threads = translator.options.precision, translator.connection.threads()
    log.info(f"Running on {cluster} in {precision}, threads: {threads}.")
    return translator


def run_and_tell(job: Job, opener: Callable[[], AbstractContextManager[WindowTranslator]]) -> bool:
    """Run a job, print its summary and its errors, and return whether it had none."""
    summary = run_job(job, opener)
    if summary.lines or not summary.errors:
        print_summary(summary, job)
    for error in summary.errors:
        log.error(Message("sampan: {}", error))
    return not summary.errors
