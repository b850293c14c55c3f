"""The summary of a job."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import Untranslated
from sampan.infer.jobs.findings import Copied
from sampan.infer.jobs.folders import LeftOut
from sampan.infer.jobs.input import InputPosition
from sampan.infer.jobs.report import Report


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
