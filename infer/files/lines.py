"""Read the lines of a text file."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import webencodings

from sampan.infer.errors import SampanError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_CHUNK_BYTES = 1 << 16


def open_input(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise SampanError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_lines(file: BinaryIO, name: str, encoding: str = "utf-8") -> Iterator[str]:
    """Return the lines without their ends, which are only LF and CRLF. A BOM beats `encoding`."""
    if webencodings.lookup(encoding) is None:
        raise SampanError(f"Unknown encoding '{encoding}'. Try utf-8, gb18030, big5 or shift_jis.")
    return _lines(file, name, encoding)


def _lines(file: BinaryIO, name: str, encoding: str) -> Iterator[str]:
    chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
    number, rest = 1, ""
    try:
        texts, _ = webencodings.iter_decode(chunks, encoding, errors="strict")
        for text in texts:
            *lines, rest = (rest + text).split("\n")
            if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
                raise SampanError(
                    f"{name}, line {number}: more than {MAX_LINE_CHARACTERS:,} characters. "
                    "Break it into shorter lines."
                )
            number += len(lines)
            yield from (line.removesuffix("\r") for line in lines)
    except UnicodeDecodeError as error:
        number += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise SampanError(
            f"{name}, line {number}: not valid {encoding}. Save it as UTF-8, or name its "
            "encoding, as in --encoding gb18030."
        ) from error
    if number == 1 and "\r" in rest.strip():
        log.warning(f"{name} is read as one line: it has CR line ends. Save it with LF or CRLF.")
    if rest:
        yield rest


def read_file(path: Path, encoding: str = "utf-8") -> list[str]:
    with open_input(path) as file:
        return list(read_lines(file, str(path), encoding))


def read_parallel(paths: Sequence[Path], encoding: str = "utf-8") -> list[list[str]]:
    """Read files whose lines correspond. Blank lines past the end of the shortest do not count."""
    return same_length([read_file(path, encoding) for path in paths], [*map(str, paths)])


def same_length(files: Sequence[list[str]], names: Sequence[str]) -> list[list[str]]:
    length, shortest = min(zip(map(len, files), names, strict=True))
    for lines, name in zip(files, names, strict=True):
        if "".join(lines[length:]).strip():
            raise SampanError(
                f"{name} has {len(lines):,} lines and {shortest} has {length:,}. "
                "They must match line for line."
            )
    return [lines[:length] for lines in files]
