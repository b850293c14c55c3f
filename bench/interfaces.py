"""Time each interface and each format, on one line and on a whole file. It needs the dev extra.

python -m sampan.bench.interfaces FILE MODEL... [--from LANG] [--to LANG] [--no-formats]

Two models that meet in English time a pivot.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from distributed import LocalCluster

from sampan.bench.sample_files import COLUMN, WITH_COLUMN, WRITERS
from sampan.infer import SampanError, Translator
from sampan.infer.engine.devices import usable_cores
from sampan.infer.jobs.job import Job, run_job
from sampan.models import load
from sampan.train.reporting import markdown

_LINES_PER_FILE = 20  # of a folder
_WARM_UP_LINES = 100

# Makes whatever input it needs in an empty folder, and returns the work to time.
Setup = Callable[[Sequence[str], Path], Callable[[], object]]


def library_calls(translator: Translator) -> dict[str, Setup]:
    """Python's interfaces."""

    def score(lines: Sequence[str], _: Path) -> Callable[[], object]:
        translations = [result.text for result in translator.translate(lines)]
        return partial(translator.score, lines, translations)

    return {
        "`translate`": lambda lines, _: lambda: translator.translate(lines),
        "`stream`": lambda lines, _: lambda: list(translator.stream(lines)),
        "`translate_async`": lambda lines, _: (
            lambda: asyncio.run(translator.translate_async(lines))
        ),
        "`score`": score,
    }


def commands(arguments: Sequence[str], cluster: str) -> dict[str, Setup]:
    """The command's interfaces. Their times include its start."""

    def run(folder: Path, *more: str, stdin: str = "") -> None:
        command = [sys.executable, "-m", "sampan.cli", "translate", *arguments, *more]
        ended = subprocess.run(command, cwd=folder, input=stdin.encode(), capture_output=True)
        if ended.returncode:
            raise SampanError(ended.stderr.decode())

    def file(lines: Sequence[str], folder: Path, *more: str) -> Callable[[], object]:
        WRITERS["txt"](folder / "in.txt", lines)
        return partial(run, folder, "in.txt", "-o", "out.txt", *more)

    def pages(lines: Sequence[str], folder: Path) -> Callable[[], object]:
        (folder / "in").mkdir()
        for start in range(0, len(lines), _LINES_PER_FILE):
            WRITERS["md"](folder / "in" / f"{start}.md", lines[start : start + _LINES_PER_FILE])
        return partial(run, folder, "in", "-o", "out")

    return {
        "The command, a file": file,
        "A pipe": lambda lines, folder: partial(run, folder, stdin="\n".join(lines)),
        f"A folder of Markdown, {_LINES_PER_FILE} lines a file": pages,
        "A cluster": lambda lines, folder: file(lines, folder, "--cluster", cluster),
    }


def formats(translator: Translator) -> dict[str, Setup]:
    """A job for each format, on a model that is open already."""

    def job(extension: str, lines: Sequence[str], folder: Path) -> Callable[[], object]:
        WRITERS[extension](path := folder / f"in.{extension}", lines)
        columns = [COLUMN] if extension in WITH_COLUMN else []
        described = Job(inputs=[path], output=path.with_stem("out"), columns=columns)

        def run() -> None:
            for error in run_job(described, lambda: nullcontext(translator)).errors:
                raise error

        return run

    return {f".{extension}": partial(job, extension) for extension in WRITERS}


def rows(heading: str, setups: dict[str, Setup], lines: Sequence[str]) -> Iterator[dict[str, str]]:
    """The seconds of each, on one line after a warm-up and on all, against those of the first."""
    first = 0.0
    for name, setup in setups.items():
        _, one, whole = (_seconds(setup, given) for given in (lines[:1], lines[:1], lines))
        first = first or whole
        yield {
            heading: name,
            "One line": f"{one:.3f}",
            f"{len(lines):,} lines": f"{whole:.2f}",
            "Against the first": f"{whole / first:.2f} x",
        }


def _seconds(setup: Setup, lines: Sequence[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        work = setup(lines, Path(folder))
        started = time.perf_counter()
        work()
        return time.perf_counter() - started


def main() -> None:
    """Print the tables. The cluster is on loopback, with a worker of one thread for each core."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("models", metavar="MODEL", nargs="+")
    parser.add_argument("--from", dest="source", metavar="LANG")
    parser.add_argument("--to", dest="target", metavar="LANG")
    parser.add_argument("--no-formats", action="store_true")
    given = parser.parse_args()
    lines = [line for line in given.file.read_text("utf-8").splitlines() if line.strip()]
    options = [("--device", "cpu"), ("--from", given.source), ("--to", given.target)]
    options += [("--model", model) for model in given.models]
    arguments = [f"{name}={value}" for name, value in options if value]

    with load(given.models, device="cpu", source=given.source, target=given.target) as translator:
        translator.translate(lines[:_WARM_UP_LINES])
        with LocalCluster(
            n_workers=usable_cores(), threads_per_worker=1, dashboard_address=None
        ) as cluster:
            setups = library_calls(translator) | commands(arguments, cluster.scheduler_address)
            print(markdown(list(rows("Seconds", setups, lines))), flush=True)
        if not given.no_formats:
            print(f"\n{markdown(list(rows('Format', formats(translator), lines)))}")


if __name__ == "__main__":
    try:
        main()
    except SampanError as error:
        sys.exit(str(error))
