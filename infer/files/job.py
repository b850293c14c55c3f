"""Translate one file into another."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from sampan.infer.errors import SampanError
from sampan.infer.files.lines import open_input, read_lines
from sampan.infer.files.output import replacing
from sampan.infer.pipeline import Pipeline
from sampan.infer.progress import progress_bar
from sampan.infer.text.assembly import Flag


@dataclass
class Summary:
    lines: int = 0
    seconds: float = 0.0
    flag_counts: Counter[Flag] = field(default_factory=Counter)
    first_flagged: dict[Flag, int] = field(default_factory=dict)  # line numbers


def translate_file(
    open_translator: Callable[[], Pipeline],
    source: Path | None,
    target: Path | None,
    encoding: str = "utf-8",
) -> Summary:
    """`None` is standard input or output. The files open first, as a model may take minutes."""
    with ExitStack() as stack:
        reader = stack.enter_context(open_input(source)) if source else sys.stdin.buffer
        lines = read_lines(reader, str(source or "Standard input"), encoding)
        _refuse_same_file(reader, target)
        writer = stack.enter_context(replacing(target)) if target else sys.stdout.buffer
        translator = stack.enter_context(open_translator())
        tick = stack.enter_context(progress_bar("Translating", "lines", hide=writer.isatty()))

        summary, started = Summary(), monotonic()
        for result in stack.enter_context(closing(translator.stream(lines))):
            writer.write(result.text.encode() + b"\n")
            tick()
            summary.lines += 1
            for flag in result.flags:
                summary.flag_counts[flag] += 1
                summary.first_flagged.setdefault(flag, summary.lines)
        writer.flush()
        summary.seconds = monotonic() - started
        return summary


def _refuse_same_file(reader: BinaryIO, target: Path | None) -> None:
    if target and not target.exists():
        return
    written = target.stat() if target else os.fstat(sys.stdout.fileno())
    if stat.S_ISREG(written.st_mode) and os.path.samestat(os.fstat(reader.fileno()), written):
        raise SampanError("The output is the input file. Choose another path with -o.")
