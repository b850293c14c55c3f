"""A job: one or many files through one model, with one report."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from sampan.infer.errors import ClusterError, SampanError
from sampan.infer.formats import WITH_COLUMNS, choose_format
from sampan.infer.formats.lines import check_encoding
from sampan.infer.formats.record import Wanted
from sampan.infer.jobs.plan import Item, make_plan
from sampan.infer.jobs.resume import start_over
from sampan.infer.jobs.runner import Runner, Summary
from sampan.infer.jobs.source import Source
from sampan.infer.jobs.translating import Translating
from sampan.infer.progress import JobProgress


@dataclass(frozen=True, kw_only=True)
class Job:
    inputs: Sequence[Path] = ()  # none is standard input
    output: Path | None = None  # None is standard output
    into_folder: bool = False  # even for one input, and a folder that does not exist yet
    report: Path | None = None
    format: str | None = None
    columns: Sequence[str] = ()
    encoding: str = "utf-8"
    keep_broken: bool = False
    restart: bool = False

    def source(self, item: Item) -> Source:
        chosen = choose_format(self.format, item.source or item.target)
        return Source(item.source, chosen, self.encoding, self.keep_broken)

    def columns_of(self, source: Source) -> Sequence[str]:
        return list(dict.fromkeys(self.columns)) if source.format in WITH_COLUMNS else []


def run_job(
    job: Job, open_translator: Callable[[], AbstractContextManager[Translating]]
) -> Summary:
    """All that can fail without the model is tried first, as a model may take minutes to open."""
    check_encoding(job.encoding)
    plan, summary = make_plan(job.inputs, job.output, job.report, job.into_folder), Summary()
    sources = [job.source(item) for item in plan.items]
    if job.columns and not any(map(job.columns_of, sources)):
        raise SampanError(
            f"--column is for {', '.join(WITH_COLUMNS)}, and {sources[0].name} is read as "
            f"{sources[0].format}. Name its format with --format."
        )
    if not plan.folder:
        sources[0].check(Wanted(job.columns_of(sources[0])))

    sizes = [source.size for source in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    hidden = job.output is None and sys.stdout.isatty()
    with plan.locked():
        with (
            summary.report.written_to(job.report),
            open_translator() as translator,
            JobProgress(total, hidden) as bar,
        ):
            if job.restart:  # all at once, so that this run too can be resumed
                for stem in filter(None, (item.stem for item in plan.items)):
                    start_over(stem)
            runner, started = Runner(translator, summary, bar), monotonic()
            any_finished = False
            for item, source in zip(plan.items, sources, strict=True):
                try:
                    runner.translate(item, source, job.columns_of(source))
                    any_finished = True
                except SampanError as error:
                    summary.errors.append(SampanError(str(error)))  # a traceback holds a batch
                    if isinstance(error, ClusterError):
                        break
            summary.seconds = monotonic() - started
            if not any_finished:
                summary.report.spare_earlier()  # it describes the outputs that are still there
        runner.tidy()
    return summary
