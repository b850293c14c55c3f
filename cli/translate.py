"""The `translate` command."""

import logging
import sys
from functools import partial
from typing import Annotated, Any

from sampan.cli.jobs import (
    Cluster,
    Exclude,
    FollowLinks,
    Include,
    Inputs,
    OnError,
    Output,
    Paths,
    ReportFile,
    Restart,
    announced,
    data_option,
    job_on,
    open_translator,
    run_and_tell,
)
from sampan.cli.options import (
    Encoding,
    GlossaryFile,
    RouteModels,
    SourceOrAuto,
    file_option,
    model_option,
    text_option,
    with_translator_options,
)
from sampan.cli.prompt import prompt
from sampan.cli.targets import jobs_for, parse_targets
from sampan.infer.formats import FORMATS
from sampan.infer.formats.record import Wrapped
from sampan.infer.options import AUTO
from sampan.infer.writing.languages import language_name

log = logging.getLogger(__name__)


@with_translator_options
def translate(
    paths: Paths = None,
    models: RouteModels = None,
    source: SourceOrAuto = None,
    target: Annotated[
        list[str] | None,
        model_option(
            "--to",
            metavar="LANG",
            help="The target language, such as en, zh-Hant or German. For several, give de,fr or "
            "repeat it: {lang} stands for each in -o, --report and --glossary.",
        ),
    ] = None,
    inputs: Inputs = None,
    output: Output = None,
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
    include: Include = None,
    exclude: Exclude = None,
    follow_links: FollowLinks = False,
    report: ReportFile = None,
    on_error: OnError = "stop",
    restart: Restart = False,
    glossary: GlossaryFile = None,
    wrapped: Annotated[
        Wrapped,
        text_option(
            metavar="auto|yes|no",
            help="Whether to join sentences that run across lines or subtitle cues.",
        ),
    ] = "auto",
    cluster: Cluster = None,
    **options: Any,
) -> None:
    """Translate files, folders or standard input.

    Without -m, it uses Firefox's models, and downloads those that it needs. Without --from, it
    detects each file's language, and with --from auto each text's. On a terminal, with no input
    and no -o, it translates each line as you type it. After an interruption, the same command
    resumes where it stopped.

    \b
    Examples:
      sampan translate notes.md --to en -o notes.en.md
      sampan translate reviews.csv --column body --to English -o out.csv
      sampan translate docs/ --to de,fr -o 'site/{lang}/'
    """
    from sampan.models.loading import load_directed, load_for_job, require_targets

    job = job_on(
        [*(paths or []), *(inputs or [])],
        output,
        report=report,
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
    )
    options["source"] = source
    targets = parse_targets(target or [])
    if len(targets) > 1:
        require_targets(models or None, source, targets)
    jobs = jobs_for(job, targets, glossary)
    is_bare = not (job.inputs or job.output or report or format_name or cluster or columns)
    if is_bare and sys.stdin.isatty():
        settings = options | jobs[0].settings | {"latency": True}
        load = load_for_job if source == AUTO else load_directed
        with announced(load(models or None, **settings)) as translator:
            prompt(translator)
        return

    successes = []
    for each in jobs:
        if each.target and len(jobs) > 1:
            log.info(f"Translating into {language_name(each.target)}, in {each.job.output}.")
        opener = partial(open_translator, models, cluster, options | each.settings)
        successes.append(run_and_tell(each.job, opener))
    if not all(successes):
        sys.exit(1)
