"""The doubtful records of a job: counted for its summary, and listed for `--report`."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import compressor, decompressed
from sampan.infer.formats.lines import open_input
from sampan.infer.formats.record import Record, to_json
from sampan.infer.storage import is_direct, replacing, require_writable
from sampan.infer.text.results import Translation

BROKEN, BROKEN_MEANING = "broken", "Broken, so copied through"

_CHUNK_BYTES = 1 << 20
_REPORT_START = re.compile(rb'\{("file": ".*", )?"line": \d+, ("column": .*)?"source": ')


class Finding(msgspec.Struct, kw_only=True, omit_defaults=True):
    line: int
    column: str | None = None
    source: str
    translation: str
    flags: list[str]
    reason: str


def findings(record: Record, translations: Sequence[Translation]) -> Iterator[Finding]:
    if record.problem:
        text = record.raw.rstrip("\r\n")
        reason = f"{BROKEN_MEANING}: {record.problem}"
        yield Finding(
            line=record.line, source=text, translation=text, flags=[BROKEN], reason=reason
        )
    for index, translation in enumerate(translations):
        if translation.flags:
            yield Finding(
                line=record.line,
                column=record.columns[index] if record.columns else None,
                source=record.texts[index],
                translation=translation.text,
                flags=[flag.value for flag in translation.flags],
                reason="; ".join(flag.meaning for flag in translation.flags),
            )


class Report:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # by flag
        self.firsts: dict[str, tuple[str | None, int]] = {}  # by flag: a file's name, and a line
        self._spool: BinaryIO | None = None
        self._may_replace = True

    @contextmanager
    def written_to(self, path: Path | None) -> Iterator[None]:
        """List the findings in the file, when the block ends without an exception."""
        if path is None:
            yield
            return
        _refuse_other_content(path)
        require_writable(path)
        with tempfile.TemporaryFile() as self._spool:
            yield
            if not self._may_replace and path.is_file():
                return
            self._spool.seek(0)
            with replacing(path) as file:
                compress = compressor(path)
                file.write(compress(self._spool.read(_CHUNK_BYTES)))
                while chunk := self._spool.read(_CHUNK_BYTES):
                    file.write(compress(chunk))

    def spare_earlier(self) -> None:
        self._may_replace = False

    def add(self, found: Iterable[Finding], file: str | None) -> None:
        for finding in found:
            self.counts.update(finding.flags)
            for flag in finding.flags:
                self.firsts.setdefault(flag, (file, finding.line))
            if self._spool:
                fields = {"file": file, **msgspec.structs.asdict(finding)}
                stated = {name: value for name, value in fields.items() if value is not None}
                self._spool.write(f"{to_json(stated)}\n".encode())


def _refuse_other_content(path: Path) -> None:
    """Only an earlier report may be replaced."""
    if is_direct(path) or not path.exists():
        return
    with open_input(path) as file:
        start = decompressed(file).read(_CHUNK_BYTES)
    if start and not _REPORT_START.match(start):
        raise SampanError(f"{path} exists, and is not a report. Choose another --report.")
