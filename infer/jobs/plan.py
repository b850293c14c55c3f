"""Which input goes to which output, and the lock that keeps two jobs off one output."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.storage import is_direct, require_writable

STATE_FOLDER = ".sampan"


class Item(NamedTuple):
    source: Path | None  # None is standard input
    target: Path | None  # None is standard output
    stem: Path | None = None  # of its partial file and journal; None if it cannot be resumed
    name: str | None = None  # within the output folder, if the job has one


class Plan(NamedTuple):
    items: list[Item]
    folder: Path | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        stem = self.folder / STATE_FOLDER if self.folder else self.items[0].stem
        if stem is None:
            yield
            return
        import filelock

        *_, path = working_files(stem)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(path, blocking=False):
                try:
                    yield
                finally:
                    with suppress(OSError):  # Windows removes it on release
                        path.unlink()
        except filelock.Timeout as busy:
            if Path(busy.lock_file) != path:
                raise
            output = self.folder or self.items[0].target
            raise SampanError(
                f"Another job is writing {output}. Let it end, or choose another -o."
            ) from None


def working_files(stem: Path) -> list[Path]:
    """The partial file, the journal and the lock. A plain .lock could be a user's own file."""
    return [Path(f"{stem}.{end}") for end in ("partial", "sampan-journal", "sampan-lock")]


def make_plan(
    inputs: Sequence[Path], output: Path | None, report: Path | None, into_folder: bool = False
) -> Plan:
    """Several inputs, a folder, or an output that is a folder make a job of many files."""
    many = len(inputs) > 1 or any(path.is_dir() for path in inputs)
    if inputs and output and (many or into_folder or output.is_dir()):
        plan = Plan(list(_into_folder(inputs, output, report)), output)
    elif many:
        raise SampanError("Several files, or a folder, need a folder to go to: -o DIR.")
    elif into_folder:
        raise SampanError("Standard input has no name to give its output. Give -o a file.")
    elif output and not is_direct(output):
        require_writable(output)
        real = Path(os.path.realpath(output))
        plan = Plan([Item(next(iter(inputs), None), real if output.is_symlink() else output, real)])
    else:
        plan = Plan([Item(next(iter(inputs), None), output)])
    _refuse_overlaps(plan, report)
    return plan


def _into_folder(inputs: Sequence[Path], folder: Path, report: Path | None) -> Iterator[Item]:
    if folder.exists() and not folder.is_dir():
        raise SampanError(f"{folder} is a file. Several inputs need a folder: -o DIR.")
    ours = [path.resolve() for path in (folder, report) if path]
    for given in inputs:
        if given.resolve() == ours[0]:
            raise SampanError("The output is the input folder. Choose another path with -o.")
        names = {given: Path(given.name)}
        if given.is_dir():
            names = {path: path.relative_to(given) for path in _files_under(given, ours)}
        if not names:
            raise SampanError(f"{given} holds no files to translate.")
        for path, name in names.items():
            yield Item(path, folder / name, folder / STATE_FOLDER / name, name.as_posix())


def _files_under(folder: Path, excluded: Sequence[Path]) -> Iterator[Path]:
    """Links are followed, but not in a circle. An unreadable folder is an error."""
    excluded = [*excluded, folder.resolve()]
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.resolve() in excluded:
            continue
        if path.is_dir():
            yield from _files_under(path, excluded)
        elif path.is_file():
            yield path


def _refuse_overlaps(plan: Plan, report: Path | None) -> None:
    read = {_identity(item.source, 0) for item in plan.items} - {None}
    written = Counter(_identity(item.target, 1) for item in plan.items)
    for item in plan.items:
        own = _identity(item.target, 1)
        working = working_files(item.stem) if item.stem else []
        written.update(beside := [_identity(path, 1) for path in working])
        if read & {own, *beside}:
            raise SampanError("The output is the input file. Choose another path with -o.")
        if own and written[own] > 1:
            raise SampanError(f"Two inputs would both be written to {item.target}. Rename one.")
    if report and (own := _identity(report, 1)) and (own in read or own in written):
        raise SampanError(f"The report {report} would overwrite an input or an output.")


def _identity(path: Path | None, descriptor: int) -> object:
    """The same for all names of one file. None for a pipe or a device, which may be shared."""
    if path and not path.exists():
        return os.path.realpath(path)
    status = path.stat() if path else os.fstat(descriptor)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
