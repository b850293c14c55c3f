"""What the command says when a job has ended."""

import logging
from collections.abc import Sequence

from sampan.infer.errors import Message
from sampan.infer.formats.record import FormatFlag
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.folders import LeftOut
from sampan.infer.jobs.plan import OFTEN_ASSETS
from sampan.infer.jobs.report import meaning
from sampan.infer.jobs.summary import Doubt, Summary, Updates

log = logging.getLogger(__name__)

_MOST_LISTED = 10
_DEMONSTRATION = "zh-en-tiny"
_MANY_FLAGGED = 0.2  # flagged texts for each line


def print_summary(summary: Summary, job: Job) -> None:
    """Say what was translated, all that was not, and what is doubtful."""
    _print_translated(summary, job)
    _print_updates(summary.updates)
    _print_orphans(summary.updates)
    _print_untranslated(summary, job)
    _print_left_out(summary)
    _print_flags(summary, job)


def _print_translated(summary: Summary, job: Job) -> None:
    counts = {"line": summary.lines - summary.records, "record": summary.records}
    done = " and ".join(_counted(count, unit) for unit, count in counts.items() if count)
    verb = "Scored" if job.is_scoring else "Translated"
    skipped = _counted(summary.skipped, "file")
    if summary.skipped and summary.skipped == summary.finished:
        log.info(f"Skipped {skipped}, finished earlier.")
        return
    log.info(f"{verb} {done or '0 lines'}; this run took {summary.seconds:.1f} s.")
    if summary.skipped:
        log.info(f"That includes {skipped} that an earlier run finished.")


def _print_updates(updates: Updates) -> None:
    blocks = updates.blocks
    if updates.documents:
        log.info(
            f"Updated {_counted(len(updates.documents), 'file')}: translated "
            f"{_counted(blocks.translated, 'block')}, and kept {blocks.kept:,}, with "
            f"{_counted(blocks.corrections, 'correction')}."
        )
    for label, count in updates.causes.items():
        files = _counted(count, "file")
        log.info(Message("Translated text in {} again, as the {} has changed.", files, label))
    if updates.spared:
        files = _counted(updates.spared, "edited file")
        log.warning(f"A setting has changed, but {files} stayed. Remove one to have it redone.")
    if blocks.superseded:
        corrected = _counted(blocks.superseded, "corrected block")
        log.warning(f"The source of {corrected} has changed or gone.")
    for doubt in Doubt:
        if copies := [str(path) for path, cause in updates.copies.items() if cause is doubt]:
            files = _counted(len(copies), "earlier file")
            log.warning(f"Kept {files} {doubt.value}: {_listed(copies)}.")


def _print_orphans(updates: Updates) -> None:
    if renamed := [f"{old} to {new}" for old, new in updates.renamed.items()]:
        log.info(f"Renamed {_counted(len(renamed), 'output')} with the input: {_listed(renamed)}.")
    if removed := list(map(str, updates.removed)):
        outputs = _counted(len(removed), "output")
        log.info(f"Removed {outputs} whose input is gone: {_listed(removed)}.")
    if orphans := list(map(str, updates.orphans)):
        outputs = _counted(len(orphans), "edited output")
        log.warning(f"Left {outputs} whose input is gone: {_listed(orphans)}.")


def _print_untranslated(summary: Summary, job: Job) -> None:
    counts = [kind.counted(count) for kind, count in summary.untranslated.most_common()]
    if summary.copied.lines:
        lines = _counted(summary.copied.lines, "line")
        counts.append(f"{lines} taken for code, a comment or another language")
    if counts:
        log.warning(
            f"Left {'unscored' if job.is_scoring else 'untranslated'}: {'; '.join(counts)}."
        )
    if summary.copied.texts and not job.is_scoring:
        log.info(f"Copied {_counted(summary.copied.texts, 'text')} unchanged.")
    if files := summary.copied_files:
        kinds = _listed([f"{count:,} {kind}" for kind, count in files.most_common()])
        log.info(f"Copied {_counted(files.total(), 'file')} unchanged: {kinds}.")
    tables = [kind for kind in files if kind.removeprefix(".") in OFTEN_ASSETS]
    if tables and not job.columns:
        log.warning(f"To translate the {' and '.join(tables)} files too, give --column.")


def _print_left_out(summary: Summary) -> None:
    paths: dict[LeftOut, list[str]] = {reason: [] for reason in LeftOut}
    for path, reason in summary.left_out.items():
        paths[reason].append(str(path))
    if unchosen := paths[LeftOut.UNCHOSEN]:
        log.info(f"Left out {_counted(len(unchosen), 'file')} by --include or --exclude.")
    if hidden := paths[LeftOut.HIDDEN]:
        log.info(
            f"Left out {_counted(len(hidden), 'hidden path')}: {_listed(hidden)}. "
            "To take one with the other files, give --include '*' --include NAME."
        )
    if outputs := paths[LeftOut.OUTPUT]:
        log.info(
            f"Left out {_counted(len(outputs), 'path')} that earlier jobs wrote: "
            f"{_listed(outputs)}. To translate one, give it to -i."
        )
    if indexes := paths[LeftOut.INDEX]:
        log.info(f"Left out what describes only the input's Parquet files: {_listed(indexes)}.")
    if links := paths[LeftOut.LINK]:
        log.warning(
            f"Did not follow {_counted(len(links), 'link')} to what is outside the input, or "
            f"left out of it: {_listed(links)}. --follow-links would read and copy that."
        )


def _print_flags(summary: Summary, job: Job) -> None:
    report = summary.report
    for flag, count in report.counts.most_common():
        place = report.first_places[flag]
        unit = "record" if flag == FormatFlag.BROKEN else "text"  # a line may hold many texts
        log.warning(f"{meaning(flag)}: {_counted(count, unit)}, first at {place}.")
    if report.counts and job.report:
        log.info(f"They are listed in {job.report}.")
    elif report.counts:
        log.info("--report FILE would list them.")
    if report.flagged > _MANY_FLAGGED * summary.lines and _DEMONSTRATION in summary.models:
        log.warning(
            f"{_DEMONSTRATION} is only a demonstration, which knows short everyday sentences. "
            "For real text, leave out -m and give --to, to use Firefox's models."
        )


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_LISTED])
    return f"{shown}, ..." if len(names) > _MOST_LISTED else shown
