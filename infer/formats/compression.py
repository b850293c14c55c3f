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


class _Codec(NamedTuple):
    signature: bytes  # a pattern
    open: Callable[[BufferedReader], BufferedIOBase]
    compress: Callable[[bytes], bytes]


_CODECS = {
    ".gz": _Codec(rb"\x1f\x8b", gzip.open, partial(gzip.compress, compresslevel=6, mtime=0)),
    ".bz2": _Codec(rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open, bz2.compress),
    ".xz": _Codec(rb"\xfd7zXZ\x00", lzma.open, partial(lzma.compress, preset=2)),
}


def decompressed(file: BufferedReader) -> BufferedIOBase:
    start = file.peek(10)
    codecs = (codec for codec in _CODECS.values() if re.match(codec.signature, start))
    return next((codec.open(file) for codec in codecs), file)


def compressor(path: Path | None) -> Callable[[bytes], bytes]:
    """Each call makes a whole stream. Streams in a row are one file, which can be cut between."""
    codec = path and _CODECS.get(path.suffix.lower())
    return codec.compress if codec else bytes


def content_suffix(path: Path) -> str:
    """.csv for both a.CSV and a.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in _CODECS else path).suffix.lower()
