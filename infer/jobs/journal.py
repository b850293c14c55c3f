"""The record of an unfinished output: its settings, then a line for each window written.

It is only ever appended to, and each mark carries its window's checksum. So whatever a crash
leaves of the journal and the partial file, the marks that still hold can be told.
"""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from sampan.infer.errors import SampanError
from sampan.infer.jobs.report import Finding

FORMAT = 1

Settings = dict[str, Any]  # by the names that a message gives them


class Head(msgspec.Struct):
    format: int
    settings: Settings = {}
    source: str | None = None  # the input's path


class Mark(msgspec.Struct, omit_defaults=True):
    lines: int  # these three are of all input so far
    characters: int
    digest: str
    size: int  # these three are of this window's output
    checksum: int
    findings: list[Finding] = []
    finished: bool = False


def encode(entry: Head | Mark) -> bytes:
    return f"{json.dumps(msgspec.to_builtins(entry))}\n".encode()  # json takes lone surrogates


def read_head(journal: BinaryIO, path: Path) -> Head | None:
    journal.seek(0)
    head: Head | None = _decode(journal.readline(), Head)
    if head and head.format > FORMAT:
        raise SampanError(f"{path} is from a newer Sampan. Upgrade, or start over with --restart.")
    return head


def read_marks(journal: BinaryIO, output: BinaryIO | None = None) -> Iterator[Mark]:
    """The marks up to the first that is torn, or whose window `output` does not hold."""
    journal.seek(0)
    journal.readline()
    while mark := _decode(journal.readline(), Mark):
        if output:
            window = output.read(mark.size)
            if (len(window), zlib.crc32(window)) != (mark.size, mark.checksum):
                return
        yield mark


def _decode(line: bytes, kind: type) -> Any:
    try:
        return msgspec.convert(json.loads(line), kind) if line.endswith(b"\n") else None
    except (ValueError, msgspec.ValidationError):
        return None
