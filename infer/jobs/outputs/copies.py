"""Giving up an output: the copy that is kept if a person may have worked on it, and restarting."""

import filecmp
import shutil
import stat
from itertools import count
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.jobs import journal
from sampan.infer.jobs.journal import JournalHead
from sampan.infer.jobs.outputs.history import read_history
from sampan.infer.jobs.outputs.states import State
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.side_files import SideFiles, copy_path
from sampan.infer.jobs.summary import Doubt, Updates
from sampan.infer.jobs.updates.ledger import read_head
from sampan.infer.storage import PRIVATE, remove_temporaries, replacing, set_mode


def keep_copy(output: Path) -> Path:
    """Copy an output to the first free name beside it, unless an earlier copy is the same."""
    for number in count(1):
        copy = copy_path(output, number)
        if not (copy.exists() or copy.is_symlink()):
            break
        if copy.is_file() and filecmp.cmp(copy, output, shallow=False):
            return copy
    remove_temporaries(copy)
    with replacing(copy) as file, output.open("rb") as earlier:
        set_mode(Path(file.name), stat.S_IMODE(output.stat().st_mode))
        shutil.copyfileobj(earlier, file)
    return copy


def is_only_ours(output: Path, side_files: SideFiles) -> bool:
    """Whether an output is known to hold nothing that a person wrote."""
    try:
        if ledger := read_head(side_files.ledger):
            return not ledger.has_corrections and ledger.output == ledger.hash_file(output)
        return read_history(output, side_files).state is State.FINISHED
    except SampanError:  # a side file from a newer release
        return False


def restart(pair: FilePair, is_document: bool, updates: Updates) -> None:
    """Discard the work of earlier runs, and allow the output as it is now to be replaced."""
    if not (pair.is_resumable and pair.output):
        return
    paths, head = pair.side_files(), JournalHead()
    is_document = is_document or paths.ledger.exists()
    if pair.output.exists():
        head.allow_replacing(pair.output)
        if is_document and not is_only_ours(pair.output, paths):
            updates.copies[keep_copy(pair.output)] = Doubt.RESTARTED
    paths.remove()
    if head.replaces:
        paths.journal.parent.mkdir(parents=True, exist_ok=True)
        with replacing(paths.journal) as entries:
            set_mode(Path(entries.name), PRIVATE)
            entries.write(journal.encode(head))
