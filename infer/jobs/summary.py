"""The summary of a job."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import Untranslated
from sampan.infer.jobs.findings import Copied
from sampan.infer.jobs.folders import LeftOut
from sampan.infer.jobs.input import InputPosition
from sampan.infer.jobs.report import Report


class Doubt(Enum):
    """Why an output was copied aside before it was replaced. Its value says so of the copies."""

    SUPERSEDED = "with corrections whose source has changed or gone"
    NOT_KEPT = "with changes that the update may not have kept"
    UNMATCHED = "that could not be matched with the source"
    FOREIGN = "that Sampan has no record of"
    RESTARTED = "that may have corrections, before starting over"


class BlockCounts(NamedTuple):
    """What became of the blocks of a document that was updated."""

    translated: int
    kept: int
    corrections: int  # that were kept
    superseded: int  # corrections whose source has changed or gone


@dataclass
class Updates:
    """What a job did with the outputs that were there before it."""

    documents: list[BlockCounts] = field(default_factory=list)
    causes: Counter[str] = field(default_factory=Counter)  # files redone, by the changed setting
    spared: int = 0  # edited files that were not redone for a changed setting
    copies: dict[Path, Doubt] = field(default_factory=dict)
    renamed: dict[Path, Path] = field(default_factory=dict)  # outputs, as their inputs were
    removed: list[Path] = field(default_factory=list)  # outputs whose inputs are gone
    orphans: list[Path] = field(default_factory=list)  # the same, but kept for their edits

    @property
    def blocks(self) -> BlockCounts:
        """The counts of all its documents together."""
        return BlockCounts(*map(sum, zip(BlockCounts(0, 0, 0, 0), *self.documents, strict=True)))


@dataclass
class Summary:
    """What came of a job. Its counts include the work of earlier runs."""

    report: Report
    left_out: Mapping[Path, LeftOut]
    lines: int = 0  # of the finished files
    records: int = 0  # those of the `lines` that are records, since they share a line
    seconds: float = 0.0
    finished: int = 0  # files, with the skipped
    skipped: int = 0  # files that an earlier run finished
    copied_files: Counter[str] = field(default_factory=Counter)  # by their extension
    untranslated: Counter[Untranslated] = field(default_factory=Counter)  # by the formats
    copied: Copied = field(default_factory=Copied)  # by the translator
    models: set[str] = field(default_factory=set)  # the names of those that were used
    updates: Updates = field(default_factory=Updates)
    errors: list[SampanError] = field(default_factory=list)  # one for each file that stopped

    def add_file(self, end: InputPosition, is_skipped: bool) -> None:
        """Count a finished file, given the position at its end."""
        self.finished += 1
        if is_skipped:
            self.skipped += 1
        self.lines += end.shown_lines
        if end.records > end.lines:
            self.records += end.records
        self.untranslated.update(end.untranslated)
