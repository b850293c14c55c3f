"""The lock that keeps other jobs from an output, and the tidying that only its holder may do."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.jobs import journal
from sampan.infer.jobs.journal import JournalHead
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.side_files import (
    JOURNAL_SUFFIX,
    STATE_FOLDER,
    SideFiles,
    lock_file,
    open_private,
)
from sampan.infer.storage import PRIVATE, is_temporary, remove_temporaries, replacing


@contextmanager
def locked(pair: FilePair) -> Iterator[None]:
    """Keep other jobs away from an output, and from the rest of its folder."""
    if not (pair.is_resumable and pair.output):
        yield
        return

    import filelock

    side_files, lock_path = pair.side_files(), lock_file(pair.output, pair.folder)
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_path, blocking=False, mode=PRIVATE).acquire()
    except filelock.Timeout:
        raise SampanError.format(
            "Another job is writing {}. Let it end, or change {output}.", pair.folder or pair.output
        ) from None
    with lock:
        try:
            if pair.folder:
                _tidy_folder(pair.folder)
            else:
                remove_temporaries(*side_files)
                _upgrade_journal(pair.output, side_files)
                settle_ledger(side_files)
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                lock_path.unlink()


def _tidy_folder(folder: Path) -> None:
    """Tidy the side files of all of a folder's outputs, whether or not they are in this job."""
    state = folder / STATE_FOLDER
    paths = list(state.rglob("*"))
    for path in paths:
        if path.suffix == JOURNAL_SUFFIX:
            name = str(path.relative_to(state).with_suffix(""))
            side_files = SideFiles.in_folder(folder, name)
            _upgrade_journal(folder / name, side_files)
            settle_ledger(side_files)
        elif is_temporary(path) and not path.with_suffix(JOURNAL_SUFFIX).exists():
            with suppress(OSError):
                path.unlink()


def settle_ledger(side_files: SideFiles) -> None:
    """Make a document's next ledger its ledger, if the assembled file has become the output.

    The two cannot take their names at once. So whatever a kill left between them, and whatever a
    person has done to the output since, the file that is still there tells which ledger is true.
    """
    if not side_files.next_ledger.exists():
        return
    if side_files.assembled.exists():
        side_files.next_ledger.unlink()
    else:
        side_files.partial.unlink(missing_ok=True)
        side_files.next_ledger.replace(side_files.ledger)
        side_files.journal.unlink(missing_ok=True)


def _upgrade_journal(output: Path, side_files: SideFiles) -> None:
    """Rewrite a journal of format 1, which held the flagged texts and the input's path.

    A failure is passed over, since the run that needs this journal will say what is wrong.
    """
    with suppress(OSError, SampanError), open_private(side_files.journal, "rb") as entries:
        old, head = journal.read_head(entries), JournalHead()
        if old and old.format == journal.FORMAT:
            return
        if side_files.partial.exists():
            for path in (side_files.partial, side_files.journal):
                open_private(path, "ab").close()
            # That format did not say which output may go. One that is newer has been edited.
            written_at = side_files.journal.stat().st_mtime_ns
            if output.is_file() and output.stat().st_mtime_ns <= written_at:
                head.allow_replacing(output)
        with replacing(side_files.journal) as file:
            file.writelines(journal.upgrade(old, entries, head))
