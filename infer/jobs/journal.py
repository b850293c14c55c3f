"""The journal of a resumable output: a head with its settings, then a mark for each window.

Marks are only ever appended, and each has its window's checksum. So whatever a crash leaves of
the journal and the partial file, the marks that still hold can be told. A journal may be shared
with its output folder, so it holds no text and no path, only salted hashes of them.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from sampan.infer.errors import SampanError
from sampan.infer.jobs.side_files import open_private
from sampan.infer.storage import replacing, set_mode

FORMAT = 2


class Head(msgspec.Struct):
    """What a side file's first line says of its output: the settings, and which input it has."""

    format: int
    salt: str = msgspec.field(default_factory=lambda: secrets.token_hex(16))
    settings: dict[str, Any] = {}  # as `settings.py` names them
    source: str | None = None  # the hash of the input's path
    folder: str | None = None  # of the way from the output to its folder, which a clone shares
    name: str | None = None  # of its name

    def hash(self, text: str) -> str:
        """The salted SHA-256 of a path, or of a digest."""
        return hashlib.sha256(f"{self.salt}{text}".encode(errors="surrogatepass")).hexdigest()

    def hash_file(self, path: Path) -> str:
        """The salted hash of a file's content."""
        return self.hash(file_digest(path))

    def hash_folder(self, folder: Path, output: Path) -> str:
        """The salted hash of the way from an output to a folder."""
        way = os.path.realpath(folder)
        with suppress(ValueError):  # Windows has none to another drive
            way = os.path.relpath(way, os.path.realpath(output.parent))
        return self.hash(way.replace(os.sep, "/"))

    def set_input(self, path: Path | None, output: Path) -> None:
        """Note where the output's input is. Standard input is nowhere."""
        self.source = self.folder = self.name = None
        if path:
            self.source, self.name = self.hash(os.path.realpath(path)), self.hash(path.name)
            self.folder = self.hash_folder(path.parent, output)

    def has_input(self, path: Path | None, output: Path) -> bool:
        """Whether the output was made from the file at this path, here or in another clone."""
        if path is None:
            return self.source is None
        if self.name == self.hash(path.name) and self.folder == self.hash_folder(
            path.parent, output
        ):
            return True
        return self.source == self.hash(os.path.realpath(path))


class JournalHead(Head):
    """A journal's first line."""

    format: int = FORMAT
    replaces: str | None = None  # the hash of an older output that may be overwritten

    def allow_replacing(self, output: Path) -> None:
        """Note that the output may be overwritten, for as long as it stays as it is now."""
        if not output.is_file():
            raise SampanError(f"Cannot replace {output}, which is not a file. Move it.")
        self.replaces = self.hash_file(output)

    def may_replace(self, output: Path) -> bool:
        """Whether the output is still the one that may be overwritten."""
        return bool(self.replaces) and output.is_file() and self.replaces == self.hash_file(output)


class FlaggedText(msgspec.Struct, omit_defaults=True):
    """The place of a doubtful text, and its flags."""

    line: int  # its record's first
    flags: list[str]
    column: str | None = None
    index: int | None = None  # among its record's texts; None is the whole record
    later: int = 0  # the records of its window that begin after it on the same line


class Trace(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """The hashes of a block in a translated document, by which it is found again."""

    words: str
    whole: str  # with its markup, but not what a formatter may change of that
    sketch: str  # a bit for each word, in hexadecimal


Traces = tuple[Trace, ...]


class Mark(msgspec.Struct, omit_defaults=True):
    """A window that has been written. A copied file is one window, with no lines or digest."""

    lines: int  # these three are of all input so far
    characters: int
    digest: str
    size: int  # these three are of this window's output
    checksum: int
    findings: list[FlaggedText] = []
    finished: bool = False
    copied: int = 0  # texts that came out as they went in
    assembled: str | None = None  # the hash of the output, if it was made from the partial file
    copied_lines: int = 0  # that the pipeline left untranslated, as it does code
    traces: list[Traces] = []  # in a document: what each block should have left


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content, which is salted before it is stored."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_known_format(head: Head, newest: int, path: Path | str) -> None:
    """Refuse a side file that a later release wrote."""
    if head.format > newest:
        raise SampanError.format(
            "{} is from a newer Sampan. Upgrade, or start over with {restart}.", path
        )


def encode(entry: Head | Mark) -> bytes:
    """An entry's line."""
    return f"{json.dumps(msgspec.to_builtins(entry))}\n".encode()  # json takes lone surrogates


def read_head(journal: BinaryIO) -> JournalHead | None:
    """The head of a journal that has just been opened, or None if it is torn."""
    head: JournalHead | None = _decode(journal.readline(), JournalHead)
    if head:
        require_known_format(head, FORMAT, journal.name)
    return head


def copy_with_head(stored: Path, copy: Path, head: Head) -> None:
    """Copy a journal or a ledger, with another head. The copy may take its own place."""
    with replacing(copy) as file, open_private(stored, "rb") as lines:
        set_mode(Path(file.name), stored.stat().st_mode)
        lines.readline()
        file.writelines([encode(head), *lines])


def read_marks(journal: BinaryIO) -> Iterator[Mark]:
    """The marks after the head, up to the first that is torn."""
    while mark := _decode(journal.readline(), Mark):
        yield mark


def upgrade(old: JournalHead | None, journal: BinaryIO, head: JournalHead) -> Iterator[bytes]:
    """The lines of a journal of format 1 under a new head, without their texts and path."""
    if old:
        head.settings, head.source = old.settings, old.source and head.hash(old.source)
    yield encode(head)
    for mark in read_marks(journal) if old else ():  # decoding drops the findings' texts
        yield encode(msgspec.structs.replace(mark, digest=head.hash(mark.digest)))


def _decode(line: bytes, kind: type) -> Any:
    try:
        return msgspec.convert(json.loads(line), kind) if line.endswith(b"\n") else None
    except ValueError:
        return None
