"""The entry point: commands, messages and ways of ending."""

import errno
import gc
import io
import logging
import os
import re
import signal
import sys
from types import FrameType
from typing import Annotated, TextIO

import typer

from sampan.cli.attention import attention
from sampan.cli.bench import bench
from sampan.cli.evaluate import evaluate
from sampan.cli.export import export
from sampan.cli.info import info
from sampan.cli.models import models
from sampan.cli.options import Command
from sampan.cli.score import score
from sampan.cli.serve import serve
from sampan.cli.train import train
from sampan.cli.translate import translate
from sampan.cli.wording import on_command_line
from sampan.infer.errors import Message, SampanError, worded

# What a terminal would obey: controls other than the tab and LF, and changes of direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

app = typer.Typer(
    help="Translate large files fast, without PyTorch at run time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (translate, score, serve, train, export, evaluate, attention, bench, models, info):
    app.command(cls=Command)(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"sampan {version('sampan')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


class _Messages(logging.StreamHandler[TextIO]):
    """Prints every message on standard error. One may quote a file's name or its content."""

    def format(self, record: logging.LogRecord) -> str:
        record.msg = worded(record.msg, on_command_line)
        return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        _discard(self.stream)  # nobody is listening, which is no reason to stop the work


def main() -> None:
    """Run the command line, and turn each failure that a user can mend into a short message."""
    gc.freeze()  # what the imports made lasts to the end
    _reserve_closed_streams()
    log = logging.getLogger("sampan")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # UTF-8 as every output is, whatever the locale; and a failed write fails now, not at exit.
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, _exit_cleanly)
    try:
        app()  # typer itself ends quietly on Ctrl-C and on a closed pipe
    except SampanError as error:
        log.error(Message("sampan: {}", error))
    except OSError as error:
        _discard(sys.stdout)
        if error.errno == errno.EBADF and sys.__stdout__ is None:
            log.error("sampan: Standard output is closed, so the result has nowhere to go.")
        else:
            place = f"{error.filename}: " if error.filename else ""
            log.error(f"sampan: {place}{error.strerror or error}.")
    sys.exit(1)


def _reserve_closed_streams() -> None:
    """Fill the descriptors of closed streams, or the next file opened would get their writes.

    Standard input and output are opened the wrong way round, so that using them still fails.
    """
    streams = {"stdin": os.O_WRONLY, "stdout": os.O_RDONLY, "stderr": os.O_WRONLY}
    for name, flags in streams.items():
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, flags)  # the lowest that is free
            mode = "r" if name == "stdin" else "w"
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace"))


def _discard(stream: TextIO) -> None:
    """Send a failed stream to nowhere, or Python would flush it at exit and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _exit_cleanly(number: int, frame: FrameType | None) -> None:
    """Unwind, so that partial files are removed."""
    sys.exit(128 + number)
