"""Read a text file as it was downloaded: plain, compressed, or in an archive beside its notes."""

import logging
import tarfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import DAMAGE, decompressed
from sampan.infer.formats.lines import Lines, open_input

log = logging.getLogger(__name__)

_DAMAGE = (*DAMAGE, tarfile.TarError, zipfile.BadZipFile)


def published_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    with ExitStack() as stack:
        file = stack.enter_context(open_input(path))
        try:
            if path.suffix.lower() == ".zip":
                folder = stack.enter_context(zipfile.ZipFile(file))
                sizes = {member.filename: member.file_size for member in folder.infolist()}
                content: Any = stack.enter_context(folder.open(_largest(path, sizes)))
            elif {".tar", ".tgz"} & set(path.suffixes[-2:]):
                tar = stack.enter_context(tarfile.open(fileobj=file))
                sizes = {member.name: member.size for member in tar if member.isfile()}
                content = tar.extractfile(_largest(path, sizes))
            else:
                content = decompressed(file)
            yield from read_lines(content, str(path), encoding)
        except _DAMAGE as error:
            raise SampanError(
                f"{path} is damaged or cut short ({error}). Download it again."
            ) from error


def _largest(path: Path, sizes: Mapping[str, int]) -> str:
    if not sizes:
        raise SampanError(f"{path} holds no files.")
    name = max(sizes, key=sizes.__getitem__)
    log.info(f"Reading {name}, the largest file in {path}.")
    return name


def read_lines(file: BufferedIOBase, name: str, encoding: str = "utf-8") -> Iterator[str]:
    """The lines without their ends."""
    return (line.text for line in Lines(file, name, encoding))


def read_file(path: Path, encoding: str = "utf-8") -> list[str]:
    with open_input(path) as file:
        return list(read_lines(decompressed(file), str(path), encoding))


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
