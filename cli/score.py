"""The `score` command."""

import sys
from functools import partial
from pathlib import Path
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
    data_option,
    job_on,
    open_translator,
    run_and_tell,
)
from sampan.cli.options import Encoding, RouteModels, file_option, with_translator_options
from sampan.infer import SampanError
from sampan.infer.jobs.plan import DATA_FORMATS

# A pair is scored whole and as it is written, with no search.
_FOR_TRANSLATING = (
    "raw",
    "protect",
    "ascii_punctuation",
    "beam_size",
    "n_best",
    "prune",
    "latency",
)


@partial(with_translator_options, without=_FOR_TRANSLATING)
def score(
    paths: Paths = None,
    models: RouteModels = None,
    inputs: Inputs = None,
    *,
    translations: Annotated[
        list[str],
        file_option(
            "--translation",
            metavar="FILE|NAME",
            help="The file of translations, a line for each of the input's. With --column, the "
            "column that has them; repeatable.",
        ),
    ],
    output: Output = None,
    format_name: Annotated[
        str | None,
        file_option(
            "--format",
            metavar="NAME",
            help=f"text, {', '.join(DATA_FORMATS)}. Default: by extension.",
        ),
    ] = None,
    encoding: Encoding = "utf-8",
    columns: Annotated[
        list[str] | None,
        data_option(
            "--column",
            metavar="NAME",
            help="The column of sources, or a path such as 'turns.*.text'. Give one for all "
            "translations, or one for each.",
        ),
    ] = None,
    include: Include = None,
    exclude: Exclude = None,
    follow_links: FollowLinks = False,
    report: ReportFile = None,
    on_error: OnError = "stop",
    restart: Restart = False,
    cluster: Cluster = None,
    **options: Any,
) -> None:
    """Score and flag translations that exist already.

    For two aligned files, it writes a line of JSON for each pair. A table gains two columns after
    the translations. A score is a mean log-probability, so higher is better. After an
    interruption, the same command resumes where it stopped.

    \b
    Examples:
      sampan score -i corpus.en --translation corpus.de --to de -o scores.jsonl
      sampan score -i pairs.tsv --column en --translation de --to de -o out.tsv
    """
    columns = columns or []
    if len(columns) == 1:
        columns *= len(translations)
    if len(translations) != (len(columns) or 1):
        raise SampanError(
            "Give one --translation for a file of them, or else one for each --column."
        )
    job = job_on(
        [*(paths or []), *(inputs or [])],
        output,
        report=report,
        format=format_name,
        columns=columns,
        translation_columns=translations if columns else [],
        translation_file=None if columns else Path(translations[0]),
        include=include or [],
        exclude=exclude or [],
        follow_links=follow_links,
        encoding=encoding,
        keep_broken=on_error == "keep",
        restart=restart,
    )
    if not run_and_tell(job, partial(open_translator, models, cluster, options)):
        sys.exit(1)
