"""What runs on the workers and the scheduler.

It is sent by value and imports Sampan only when called, so that a process with no Sampan, or
another version, can still say so. A refusal comes back as a string, which any side can read.
"""

import pickle
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from distributed import Scheduler, SchedulerPlugin, Worker, WorkerPlugin, get_worker

T = TypeVar("T")


class BundlePlugin(WorkerPlugin):
    """A plugin that brings a route's bundles to every worker, present or future, to open there."""

    def __init__(self, bundles: Sequence[Mapping[str, bytes]], options: Mapping[str, Any]) -> None:
        self.bundles, self.options = [dict(files) for files in bundles], options

    def setup(self, worker: Worker) -> None:
        self._threads = worker.state.nthreads
        self._folder = tempfile.TemporaryDirectory(dir=worker.local_directory)
        self._lock = threading.Lock()
        self._translator: Any = None

    def teardown(self, worker: Worker) -> None:
        # On a thread, since this is the worker's event loop and a batch may be running.
        threading.Thread(target=self._close).start()

    def translate(self, lines: Sequence[Any]) -> Any:
        """A window's translations, or the error that the model met in one of its texts.

        The first window opens the bundles. A failure in that is the worker's own, and is raised.
        """
        from sampan.infer import SampanError, Translator
        from sampan.infer.engine.devices import choose_device

        with self._lock:
            if self._translator is None:
                folders = [Path(self._folder.name, str(n)) for n in range(len(self.bundles))]
                for folder, files in zip(folders, self.bundles, strict=True):
                    folder.mkdir(exist_ok=True)
                    for name in list(files):
                        (folder / name).write_bytes(files[name])
                        del files[name]
                # A GPU takes the batches that suit it, however many threads feed it.
                on_gpu = choose_device(self.options["device"], self.options["precision"]).gpus
                threads = None if on_gpu else self._threads
                self._translator = Translator(folders, **self.options, threads=threads)
        route = self._translator.router.route()
        try:
            (results,) = self._translator.by_window([lines], route)
        except SampanError as error:
            return SampanError(error.message)  # without its traceback
        return results

    def _close(self) -> None:
        with self._lock:
            if self._translator:
                self._translator.close()
            self._folder.cleanup()


class CleanupPlugin(SchedulerPlugin):
    """A plugin that removes a job's `BundlePlugin` when its client goes or is killed."""

    def __init__(self, client: str, name: str) -> None:
        self.client, self.name = client, name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def worker_gpus(
    version: str, device: str, precision: str, dask_worker: Worker
) -> tuple[int, ...] | str:
    """The GPUs that this worker would use, or its refusal. Dask fills in the last argument."""

    def look() -> tuple[int, ...]:
        from sampan.infer.engine.devices import choose_device

        return choose_device(device, precision).gpus

    return _guarded(dask_worker, version, look)


def translate_window(version: str, plugin: str, pickled_lines: bytes) -> Any:
    """The task of one window: its translations, the error in its texts, or the worker's refusal."""
    lines = pickle.loads(pickled_lines)
    worker: Any = get_worker()
    return _guarded(worker, version, lambda: worker.plugins[plugin].translate(lines))


def _guarded(worker: Worker, version: str, work: Callable[[], T]) -> T | str:
    """The result of some work, or why this worker can do none."""
    who = f"The worker {worker.address}"
    try:
        if (installed := metadata.version("sampan")) != version:
            return f"{who} has Sampan {installed}. Install {version} there."
        from sampan.infer.errors import Message, SampanError
    except ImportError as error:
        return f"{who} cannot import Sampan ({error}). Install Sampan {version} there."
    try:
        return work()
    except (SampanError, OSError) as error:
        return Message("{} failed, so mend it or stop it. {}", who, error)
