"""Read corpora as they are published: plain, compressed, or in an archive beside their notes."""

import logging
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta, Struct, structs

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import DAMAGE, decompressed
from sampan.infer.formats.lines import Lines, open_input

log = logging.getLogger(__name__)


Pair = tuple[str, str]
Column = Annotated[int, Meta(ge=1)]

_MOST_LINES_NAMED = 5
_DAMAGE = (*DAMAGE, tarfile.TarError, zipfile.BadZipFile)


class Corpus(Struct, frozen=True, forbid_unknown_fields=True):
    """The files of one corpus, and how to read them."""

    files: list[str]  # one TSV, or a source file and a target file
    columns: tuple[Column, Column] = (1, 2)  # of the source and the target in a TSV
    encoding: str = "utf-8"

    def within(self, folder: Path) -> Self:
        """The corpus with its relative paths taken from a folder."""
        return structs.replace(self, files=[str(folder / name) for name in self.files])


def read_corpora(corpora: Iterable[Corpus]) -> list[Pair]:
    """The sentence pairs of several corpora, one after another."""
    return [pair for corpus in corpora for pair in read_pairs(corpus)]


def read_pairs(corpus: Corpus) -> list[Pair]:
    """A corpus's sentence pairs. Rows that lack a side are dropped, with a warning."""
    names = " and ".join(corpus.files)
    pairs, incomplete = [], []
    columns = corpus.columns if len(corpus.files) == 1 else (1, 2)
    for number, row in enumerate(_rows(corpus), 1):
        source, target = (row[at - 1].strip() if at <= len(row) else "" for at in columns)
        if source and target:
            pairs.append((source, target))
        elif "".join(row).strip():
            incomplete.append(number)
    if not pairs:
        raise SampanError(
            f"No sentence pairs in {names}. Give two parallel files, or one with tabs between "
            f"its columns and text in columns {columns[0]} and {columns[1]}."
        )
    if incomplete:
        shown = ", ".join(map(str, incomplete[:_MOST_LINES_NAMED]))
        log.warning(
            f"{names}: dropped {len(incomplete):,} of the rows, for lack of a source or a target: "
            f"line {shown}{' and more' if incomplete[_MOST_LINES_NAMED:] else ''}."
        )
    return pairs


def read_parallel(paths: Sequence[Path], encoding: str = "utf-8") -> list[list[str]]:
    """Read files whose lines correspond. Blank lines past the end of the shortest do not count."""
    files = [list(read_lines(path, encoding)) for path in paths]
    length, shortest = min(zip(map(len, files), paths, strict=True))
    for lines, path in zip(files, paths, strict=True):
        if "".join(lines[length:]).strip():
            raise SampanError(
                f"{path} has {len(lines):,} lines and {shortest} has {length:,}. "
                "They must match line for line."
            )
    return [lines[:length] for lines in files]


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """A file's lines without their ends; for an archive, those of its largest file."""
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
            yield from (line.text for line in Lines(content, str(path), encoding))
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


def _rows(corpus: Corpus) -> Iterable[Sequence[str]]:
    paths = [*map(Path, corpus.files)]
    if len(paths) == 1:
        return (line.split("\t") for line in read_lines(paths[0], corpus.encoding))
    if len(paths) == 2:
        return zip(*read_parallel(paths, corpus.encoding), strict=True)
    raise SampanError(
        "A corpus is one TSV file, or a source file and a target file. "
        "List several corpora in the recipe, each under [[corpus]]."
    )
