"""Call functions in a process of their own, which keeps its memory and its failures apart."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from sampan.infer import SampanError

T = TypeVar("T")


class OwnProcess:
    """A process that runs functions, and can be stopped in the middle of one.

    It begins at the first call, and again after it has died.
    """

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, task: Callable[..., T], *arguments: Any) -> T:
        """Call a function there. Whatever stops it becomes a `SampanError`."""
        _, pipe = self._running or self._start()
        try:
            pipe.send((task, arguments))
            result: T | SampanError = pipe.recv()
        except (EOFError, ConnectionError) as error:
            self.close()
            raise SampanError("An engine's process died, perhaps for lack of memory.") from error
        if isinstance(result, SampanError):
            raise result
        return result

    def close(self) -> None:
        """End the process."""
        if self._running:
            (process, pipe), self._running = self._running, None
            process.terminate()
            process.join()
            pipe.close()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        with closing(theirs), _holding_ctrl_c():
            process.start()
            self._running = process, ours
        return process, ours


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Put off Ctrl-C in this thread. A child inherits that, and so leaves it to its parent."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # whose first start would undo the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection) -> None:
    with suppress(EOFError, ConnectionError):  # the parent is gone
        while True:
            task, arguments = pipe.recv()
            try:
                result = task(*arguments)
            except SampanError as error:
                result = error
            except Exception as error:  # each library has its own kinds
                result = SampanError(f"{type(error).__name__}: {error}")
            pipe.send(result)


def in_own_process(task: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a fresh process."""
    with closing(OwnProcess()) as process:
        return process.call(task, *arguments)


def peak_memory() -> int | None:
    """This process's peak resident bytes, on Linux. `getrusage` would count its parent's too."""
    if sys.platform != "linux":
        return None
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
