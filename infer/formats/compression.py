"""gzip, bzip2 and xz: known by content when read, and by name when written."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import NamedTuple

DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)  # what reading a bad archive raises


class _Compression(NamedTuple):
    """A kind of compression."""

    signature: bytes  # a pattern
    open: Callable[[BufferedReader], BufferedIOBase]
    compress: Callable[[bytes], bytes]


_BY_SUFFIX = {
    ".gz": _Compression(rb"\x1f\x8b", gzip.open, partial(gzip.compress, compresslevel=6, mtime=0)),
    ".bz2": _Compression(rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open, bz2.compress),
    ".xz": _Compression(rb"\xfd7zXZ\x00", lzma.open, partial(lzma.compress, preset=2)),
}


def decompressed(file: BufferedReader) -> BufferedIOBase:
    """The content of a file that may be compressed."""
    start = file.peek(10)
    kinds = (kind for kind in _BY_SUFFIX.values() if re.match(kind.signature, start))
    return next((kind.open(file) for kind in kinds), file)


def compressor(path: Path | None) -> Callable[[bytes], bytes]:
    """The function that compresses as the name asks. Its results in a row are one valid file."""
    kind = path and _BY_SUFFIX.get(path.suffix.lower())
    return kind.compress if kind else bytes


def content_suffix(path: Path) -> str:
    """The extension of the content: .csv for both a.CSV and a.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _BY_SUFFIX else path).suffix.lower()
