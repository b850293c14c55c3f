"""Orphans: the outputs in a folder whose inputs are gone, or have been renamed."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs import journal
from sampan.infer.jobs.input import InputFile
from sampan.infer.jobs.journal import Head, file_digest
from sampan.infer.jobs.outputs.copies import is_only_ours
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.plan import Readings
from sampan.infer.jobs.side_files import (
    JOURNAL_SUFFIX,
    LEDGER_SUFFIX,
    STATE_FOLDER,
    SideFiles,
    open_private,
)
from sampan.infer.jobs.summary import Updates
from sampan.infer.jobs.updates.blocks import Block, Hasher, blocks_of
from sampan.infer.jobs.updates.ledger import LedgerHead, read_entries, read_head

_SAMPLE_BLOCKS = 32  # of an input that may have been renamed and changed
_LEAST_SHARE = 0.5  # of those, that an orphan's source must have had


class Orphan:
    """An output that no input of the job has, with the head of its ledger or its journal."""

    def __init__(self, path: Path, side_files: SideFiles, head: Head, is_gone: bool) -> None:
        self.path, self.side_files, self.head = path, side_files, head
        # Whether its input is gone from the job's folders, and not left out, or another job's.
        self.is_gone = is_gone

    @cached_property
    def is_only_ours(self) -> bool:
        """Whether it holds nothing that a person wrote."""
        return self.path.exists() and is_only_ours(self.path, self.side_files)

    @cached_property
    def input_hash(self) -> str | None:
        """The hash of its input's content. A journal's is that only for a plain file in UTF-8."""
        if isinstance(self.head, LedgerHead):
            return self.head.input
        with open_private(self.side_files.journal, "rb") as entries:
            journal.read_head(entries)
            return next(
                (mark.digest for mark in journal.read_marks(entries) if mark.finished), None
            )

    @cached_property
    def _words(self) -> set[str]:
        return {entry.words for entry in read_entries(self.side_files.ledger)}

    def share_of(self, blocks: Sequence[Block]) -> float:
        """The share of some blocks that its source had, as its ledger says."""
        hasher = Hasher(self.head.salt)
        return sum(hasher.words(block) in self._words for block in blocks) / max(len(blocks), 1)

    def may_belong_to(self, pair: FilePair) -> bool:
        """Whether it can become a pair's output, or a person may have given it that name."""
        assert pair.output
        if self.path.suffix != pair.output.suffix:
            return False
        # A job on a subfolder has the same inputs, and must leave their outputs where they are.
        is_beside = self.path.parent == pair.output.parent
        if not (self.is_gone or (is_beside and self.head.has_input(pair.input, self.path))):
            return False
        if os.path.lexists(pair.output):
            return not os.path.lexists(self.path)
        return self.path.is_file()

    def move_to(self, pair: FilePair) -> None:
        """Make it the output of another input. At no moment is it without a side file."""
        assert pair.output
        old, new = self.side_files, pair.side_files()
        is_ledger = isinstance(self.head, LedgerHead)
        stored, moved = (old.ledger, new.ledger) if is_ledger else (old.journal, new.journal)
        self.head.set_input(pair.input, pair.output)
        for path in (moved, pair.output):
            path.parent.mkdir(parents=True, exist_ok=True)
        new.remove()
        journal.copy_with_head(stored, moved, self.head)
        if self.path.exists():
            self.path.rename(pair.output)
        old.remove()


def find_orphans(inputs: Sequence[Path], pairs: Collection[FilePair]) -> list[Orphan]:
    """The outputs in a job's folder that are not those of its pairs."""
    folder, roots = next(iter(pairs)).folder, [path for path in inputs if path.is_dir()]
    if not (folder and roots):
        return []
    orphans = []
    for path, side_files in _recorded_outputs(folder, but=pairs):
        with suppress(OSError, SampanError):  # what cannot be read is left alone
            head = read_head(side_files.ledger) or _journal_head(side_files)
            name = path.relative_to(folder)
            if head:
                is_gone = any(_is_gone(root / name, path, head) for root in roots)
                orphans.append(Orphan(path, side_files, head, is_gone))
    return orphans


def follow_renames(
    orphans: list[Orphan], readings: Readings, target: str, updates: Updates
) -> None:
    """Give each input that has no known output the orphan that was made from it, if any."""
    for pair, reading in readings.items():
        if not (orphans and pair.input and pair.output):
            continue
        if os.path.lexists(pair.output) and pair.side_files().exist():
            continue
        candidates = [
            orphan
            for orphan in orphans
            if orphan.head.settings.get("target language") == target and orphan.may_belong_to(pair)
        ]
        with suppress(OSError, SampanError):  # translating it will say what is wrong
            if candidates and (orphan := _made_from(pair.input, reading, candidates)):
                orphan.move_to(pair)
                orphans.remove(orphan)
                updates.renamed[orphan.path] = pair.output
                _remove_empty_folders(orphan)


def remove_orphans(orphans: Sequence[Orphan], updates: Updates) -> None:
    """Of those whose input is gone, remove each that is as it was written, and name the others."""
    for orphan in orphans:
        # If the input of an unfinished one comes back, the work goes on.
        is_unfinished = orphan.side_files.partial.exists() and not orphan.path.exists()
        if is_unfinished or not orphan.is_gone:
            continue
        with suppress(OSError):
            if orphan.is_only_ours:
                orphan.path.unlink()
                updates.removed.append(orphan.path)
            if not orphan.path.exists():
                orphan.side_files.remove()
                _remove_empty_folders(orphan)
        if orphan.path.exists():
            updates.orphans.append(orphan.path)


def _recorded_outputs(folder: Path, but: Collection[FilePair]) -> Iterator[tuple[Path, SideFiles]]:
    state, known = folder / STATE_FOLDER, {pair.side_files().journal for pair in but}
    stored = (path for path in state.rglob("*") if path.suffix in (JOURNAL_SUFFIX, LEDGER_SUFFIX))
    for journal_path in sorted({path.with_suffix(JOURNAL_SUFFIX) for path in stored} - known):
        output = folder / journal_path.relative_to(state).with_suffix("")
        # A very long name is shortened in its side files.
        siblings = [] if os.path.lexists(output) else sorted(output.parent.glob("*"))
        for path in [*siblings, output]:
            side_files = SideFiles.in_folder(folder, str(path.relative_to(folder)))
            if side_files.journal == journal_path:
                yield path, side_files
                break


def _journal_head(side_files: SideFiles) -> Head | None:
    with open_private(side_files.journal, "rb") as entries:
        return journal.read_head(entries)


def _is_gone(namesake: Path, output: Path, head: Head) -> bool:
    """Whether an output's input is gone from the folder where a file of its name would be."""
    is_from_there = head.folder == head.hash_folder(namesake.parent, output)
    if os.path.lexists(namesake) or not (is_from_there or head.has_input(namesake, output)):
        return False
    try:  # the input may have another name than its output, as Show.en.srt has
        return all(head.hash(path.name) != head.name for path in namesake.parent.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return True


def _made_from(source: Path, reading: FormatOptions, orphans: Sequence[Orphan]) -> Orphan | None:
    """The orphan whose input had the same content; or else the edited one that had most of it."""
    by_name = sorted(orphans, key=lambda orphan: orphan.path.name != source.name)
    digest = file_digest(source)
    if same := [orphan for orphan in by_name if orphan.input_hash == orphan.head.hash(digest)]:
        return same[0]
    documents = [orphan for orphan in by_name if isinstance(orphan.head, LedgerHead)]
    if not (edited := [orphan for orphan in documents if not orphan.is_only_ours]):
        return None
    with closing(InputFile(source, reading)) as file:
        blocks = blocks_of(file.read_whole(), reading._replace(replace=True))[1:]
    sample = blocks[:: len(blocks) // _SAMPLE_BLOCKS + 1]
    best = max(edited, key=lambda orphan: orphan.share_of(sample))
    return best if best.share_of(sample) >= _LEAST_SHARE else None


def _remove_empty_folders(orphan: Orphan) -> None:
    """Remove the folders that it leaves empty, below the output folder and its state folder."""
    for path in (orphan.path, orphan.side_files.journal):
        for parent in path.parents:
            if parent.name == STATE_FOLDER or (parent / STATE_FOLDER).exists():
                break
            with suppress(OSError):
                parent.rmdir()
