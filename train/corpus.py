"""Read sentence pairs."""

import logging
import random
from collections.abc import Sequence
from pathlib import Path

from sampan.infer.errors import SampanError
from sampan.infer.files.lines import read_file

log = logging.getLogger(__name__)

Pair = tuple[str, str]

MAX_HELD_OUT = 1000


def read_pairs(paths: Sequence[Path], encoding: str = "utf-8") -> list[Pair]:
    """Read one TSV of source and target, or two parallel files. Blank rows are passed over."""
    if len(paths) not in (1, 2):
        raise SampanError("A corpus is one TSV file, or a source file and a target file.")
    names = " and ".join(map(str, paths))
    files = [read_file(path, encoding) for path in paths]
    if len(files) == 1:
        rows = [line.split("\t") for line in files[0]]
    elif len(files[0]) == len(files[1]):
        rows = [list(row) for row in zip(*files, strict=True)]
    else:
        raise SampanError(
            f"{names} must be parallel, but have {len(files[0]):,} and {len(files[1]):,} lines."
        )

    pairs, incomplete = [], []
    for number, row in enumerate(rows, 1):
        sides = [cell.strip() for cell in row[:2] if cell.strip()]
        if len(sides) == 2:
            pairs.append((sides[0], sides[1]))
        elif "".join(row).strip():
            incomplete.append(number)
    if not pairs:
        raise SampanError(
            f"No sentence pairs in {names}. Give a file of source<TAB>target lines, "
            "or two parallel files."
        )
    if incomplete:
        log.warning(
            f"{names}: dropped {len(incomplete):,} rows without both a source and a target, "
            f"the first at line {incomplete[0]}."
        )
    return pairs


def hold_out(pairs: Sequence[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Split off a dev set that shares no sentence with the rest, on either side."""
    dev = random.Random(seed).sample(pairs, min(MAX_HELD_OUT, len(pairs) // 20 + 1))
    sources, targets = map(set, zip(*dev, strict=True))
    rest = [pair for pair in pairs if pair[0] not in sources and pair[1] not in targets]
    if not rest:
        raise SampanError("The corpus is too small to hold out a dev set. Give one with --dev.")
    return rest, dev
