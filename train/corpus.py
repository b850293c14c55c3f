"""Read sentence pairs from corpora as they are published."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, Struct, structs

from sampan.infer.errors import SampanError
from sampan.train.archives import published_lines, same_length

log = logging.getLogger(__name__)

Pair = tuple[str, str]
Column = Annotated[int, Meta(ge=1)]

_MOST_LINES_NAMED = 5


class Corpus(Struct, frozen=True, forbid_unknown_fields=True):
    files: list[str]  # one TSV, or a source file and a target file
    columns: tuple[Column, Column] = (1, 2)  # of the source and the target in a TSV
    encoding: str = "utf-8"

    def within(self, folder: Path) -> Self:
        return structs.replace(self, files=[str(folder / name) for name in self.files])


def read_corpora(corpora: Iterable[Corpus]) -> list[Pair]:
    return [pair for corpus in corpora for pair in read_pairs(corpus)]


def read_pairs(corpus: Corpus) -> list[Pair]:
    """Blank rows are passed over, and rows that lack a side are reported."""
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


def _rows(corpus: Corpus) -> Iterable[Sequence[str]]:
    if len(corpus.files) not in (1, 2):
        raise SampanError(
            "A corpus is one TSV file, or a source file and a target file. "
            "List several corpora in the recipe, each under [[corpus]]."
        )
    files = [list(published_lines(Path(name), corpus.encoding)) for name in corpus.files]
    if len(files) == 1:
        return (line.split("\t") for line in files[0])
    return zip(*same_length(files, corpus.files), strict=True)
