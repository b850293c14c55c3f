"""The report of a job: its findings, counted for the summary and listed in a file."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import SpooledTemporaryFile

from sampan.infer.errors import Message, SampanError, Wording, worded
from sampan.infer.formats.compression import compressor, decompressed
from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import FormatFlag, dotted, to_json
from sampan.infer.jobs.extensions import require_json_lines
from sampan.infer.jobs.findings import Finding
from sampan.infer.results import Flag
from sampan.infer.storage import is_direct, remove_temporaries, replacing, require_writable

_MEANINGS: dict[str, str] = {flag.value: flag.meaning for flag in (*Flag, *FormatFlag)}
_BLOCK_BYTES = 1 << 20
_REPORT_START = re.compile(
    rb'\{("file": ".*", )?("line": \d+|"location": ".*"), ("(record|column|path)": .*)?"source": '
)


def meaning(flag: str) -> str:
    """What a flag of the report tells the user."""
    return _MEANINGS.get(flag, flag)


class Report:
    """Findings counted by flag and, if they are `listed`, their lines in a temporary file."""

    def __init__(self, listed: bool, wording: Wording) -> None:
        self.listed, self._wording = listed, wording
        self.counts: Counter[str] = Counter()
        self.flagged = 0  # texts and records, however many flags each has
        self.first_places: dict[str, str] = {}  # by flag: where it was first met, in words
        self._spool: SpooledTemporaryFile[bytes] | None = None

    def add(self, findings: Iterable[Finding], file: str | None) -> None:
        """Add findings. `file` is their file's name in a folder job."""
        for finding in findings:
            self.counts.update(finding.flagged.flags)
            self.flagged += 1
            for flag in finding.flagged.flags:
                self.first_places.setdefault(flag, _in_words(finding, file))
            if self.listed:
                entry = _entry(finding, file, self._wording)
                self._lines().write(f"{to_json(entry)}\n".encode())

    def extend(self, other: "Report") -> None:
        """Add the findings of another report after these."""
        self.counts += other.counts
        self.flagged += other.flagged
        self.first_places = other.first_places | self.first_places
        if other._spool:
            other._spool.seek(0)
            shutil.copyfileobj(other._spool, self._lines())

    def write(self, path: Path) -> None:
        """Replace the file with the list of findings."""
        lines, compress = self._lines(), compressor(path)
        lines.seek(0)
        remove_temporaries(path)
        with replacing(path) as file:
            file.write(compress(lines.read(_BLOCK_BYTES)))  # an empty archive still has a header
            while block := lines.read(_BLOCK_BYTES):
                file.write(compress(block))

    def close(self) -> None:
        """Drop the list. The counts stay."""
        if self._spool:
            self._spool.close()

    def _lines(self) -> "SpooledTemporaryFile[bytes]":
        self._spool = self._spool or SpooledTemporaryFile(_BLOCK_BYTES)  # noqa: SIM115
        return self._spool


def check_report_path(path: Path) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier report."""
    if path.exists() and not is_direct(path):
        with open_input(path) as file:
            start = decompressed(file).read(_BLOCK_BYTES)
        if start and not _REPORT_START.match(start):
            raise SampanError.format(
                "{} exists, and is not a report. Choose another {report}.", path
            )
    require_json_lines(path, "A report is", Message("{report}"))
    require_writable(path)


def _in_words(finding: Finding, file: str | None) -> str:
    place = finding.location or f"line {finding.flagged.line}"
    return f"{place} of {file}" if file else place


def _entry(finding: Finding, file: str | None, wording: Wording) -> dict[str, object]:
    flagged, path = finding.flagged, dotted(finding.path)
    start = {"location": finding.location} if finding.location else {"line": flagged.line}
    place = {"file": file, **start, "record": finding.row, "column": flagged.column}
    if path and path != flagged.column:
        place["path"] = path
    place["language"] = finding.language
    reason = "; ".join(map(meaning, flagged.flags))
    if finding.problem:
        reason += f": {worded(finding.problem, wording)}"
    return {name: value for name, value in place.items() if value is not None} | {
        "source": finding.source,
        "translation": finding.translation,
        "flags": flagged.flags,
        "reason": reason,
    }
