"""The ledger of a translated document: a head, and then an entry for each block of its source.

It tells a later run which blocks of the source have changed, and which of the output a person has.
Users commit it with the output, so it holds no text and no path, only salted hashes of them.
"""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from sampan.infer.jobs.journal import FlaggedText, Head, Traces, require_known_format
from sampan.infer.jobs.side_files import open_private
from sampan.infer.storage import replacing, set_mode

FORMAT = 1


class Totals(msgspec.Struct, omit_defaults=True):
    """What a job's summary says of a document, so that one that is skipped need not be parsed."""

    lines: int = 0
    characters: int = 0
    records: int = 0
    untranslated: dict[str, int] = {}  # by the name of the kind
    copied_lines: int = 0
    copied_texts: int = 0
    findings: list[FlaggedText] = []


class LedgerHead(Head, kw_only=True):
    """A ledger's first line."""

    format: int = FORMAT
    input: str | None = None  # the hash of its content, unless it came through a pipe
    output: str | None = None  # the same of the output, as the run left it
    rest: str | None = None  # of all in the output that no entry accounts for; None is unknown
    has_corrections: bool = False
    totals: Totals = msgspec.field(default_factory=Totals)


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A block of the source, and what the output has for it."""

    # The hashes of the source:
    key: str
    words: str
    form: str  # of its markup, and of what makes it a heading, an item or the like
    layout: str  # of all up to the next block
    markup: tuple[str, ...] = ()  # one for each span
    terms: str = ""  # of the glossary's entries that it holds
    # The output:
    written: Traces = ()  # several if it is split or bilingual, none if deleted or joined
    added: Traces = ()  # the blocks that a person added after it
    written_layout: str = ""  # the hash of what followed it, before any person changed that
    is_joined: bool = False  # to the entry before, whose blocks stand for both
    is_corrected: bool = False
    flags: dict[int, list[str]] = {}  # by the index of the text


def read_head(path: Path) -> LedgerHead | None:
    """A ledger's head, or None if the ledger is missing or damaged."""
    try:
        with open_private(path, "rb") as file:
            line = file.readline()
        require_known_format(msgspec.json.decode(line, type=Head), FORMAT, path)
        return msgspec.json.decode(line, type=LedgerHead)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def read_entries(path: Path) -> list[Entry]:
    """A ledger's entries. One that is damaged, as by a conflict in a merge, has none."""
    with open_private(path, "rb") as file:
        file.readline()
        try:
            return msgspec.json.Decoder(Entry).decode_lines(file.read())
        except (msgspec.DecodeError, UnicodeDecodeError):
            return []


def write_ledger(path: Path, head: LedgerHead, entries: Iterable[Entry], mode: int) -> None:
    """Write a ledger, whole or not at all."""
    with replacing(path) as file:
        set_mode(Path(file.name), mode)
        file.writelines(msgspec.json.encode(line) + b"\n" for line in (head, *entries))
