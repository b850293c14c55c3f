"""The entry point: commands, messages and ways of ending."""

import io
import logging
import os
import signal
import sys
from types import FrameType

import typer

from sampan.cli.attention import attention
from sampan.cli.bench import bench
from sampan.cli.evaluate import evaluate
from sampan.cli.export import export
from sampan.cli.info import info
from sampan.cli.train import train
from sampan.cli.translate import translate
from sampan.infer import SampanError

app = typer.Typer(
    help="Translate large files fast, without PyTorch at run time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (translate, train, export, evaluate, attention, bench, info):
    app.command()(command)


def main() -> None:
    log = logging.getLogger("sampan")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # as every output is, whatever the locale
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, _exit_cleanly)
    try:
        app()  # typer itself ends quietly on Ctrl-C and on a closed pipe
    except SampanError as error:
        sys.exit(f"sampan: {error}")
    except OSError as error:
        # Python would try to flush a failed standard output once more, and report it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"sampan: {place}{error.strerror or error}.")


def _exit_cleanly(number: int, frame: FrameType | None) -> None:
    """Unwind, so that partial files are removed."""
    sys.exit(128 + number)
