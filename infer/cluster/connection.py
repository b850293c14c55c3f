"""A Dask client whose waits are bounded, and whose failures are short messages."""

import gc
import platform
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from threading import Thread
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, wait

from sampan.infer.cluster import remote
from sampan.infer.engine.devices import Device, settle
from sampan.infer.errors import ClusterError
from sampan.infer.options import Options, SettledOptions

cloudpickle.register_pickle_by_value(remote)

_POLL_SECONDS = 1


class Connection:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        self.address, self.version = address, version("sampan")
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self.client = _connect(address, self._patience)

    def settle(self, options: Options) -> SettledOptions:
        """The options of a whole job: a GPU's precision and batch only if every worker has one."""
        threads = self.threads()
        self._require_our_python()
        arguments = self.version, options.device, options.precision
        found = self._call(partial(self.client.run, remote.worker_gpus, *arguments))
        for answer in found.values():
            if isinstance(answer, str):
                raise ClusterError(answer)
        device, precision = Device(min(found.values(), key=len, default=())), options.precision
        if precision == "auto":
            precision = "fp16" if device.gpus else "int8"
        return settle(replace(options, precision=precision, threads=threads), device)

    def threads(self) -> int:
        """The threads of the workers that Dask has not paused, after a wait for one."""
        return sum(self._threads_by_worker())

    def workers(self) -> int:
        """The number of those workers."""
        return len(self._threads_by_worker())

    def install(self, plugin: remote.BundlePlugin, name: str) -> None:
        """Put the plugin on every worker, for as long as this client lives."""
        for each in (remote.CleanupPlugin(self.client.id, name), plugin):
            self._call(partial(self.client.register_plugin, each, name=name))

    def submit(self, task: Callable[..., Any], *arguments: Any, priority: int) -> Future[Any]:
        """Send a task to the cluster."""

        def by_value(*given: Any) -> Any:  # Dask would pickle a module's function by name
            return task(*given)

        key = f"sampan-{uuid4()}"
        with self._explaining():
            future: Future[Any] = self.client.submit(
                by_value, *arguments, key=key, priority=priority
            )
        return future

    def is_done(self, future: Future[Any]) -> bool:
        """Whether the task is done, after a moment's wait."""
        with self._explaining(), suppress(TimeoutError), self.client.as_current():
            wait(future, timeout=_POLL_SECONDS)
        return bool(future.done())

    def result(self, future: Future[Any]) -> Any:
        """The task's result, or None if it was lost with its worker and is being computed again."""
        with self._explaining(), suppress(TimeoutError):
            if isinstance(found := future.result(timeout=self._patience), str):
                raise ClusterError(found)
            return found
        self._running_workers()  # or it is the scheduler that does not answer
        return None

    def close(self) -> None:
        """Close the client, which also removes its bundle from the workers."""
        with suppress(OSError):
            self.client.close(timeout=_POLL_SECONDS)

    def _threads_by_worker(self) -> list[int]:
        deadline = time.monotonic() + self._patience
        while not (running := self._running_workers()):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"{self.address} has had no worker for {self._patience:g} s. "
                    f"Start one (dask worker {self.address}), or give paused ones more memory."
                )
            time.sleep(_POLL_SECONDS / 10)
        return list(running.values())

    def _running_workers(self) -> Any:
        """The threads of each. A scheduler that does not answer this in time is lost."""
        with self._explaining():
            ask = self.client.scheduler.ncores_running
            return self.client.sync(ask, callback_timeout=self._patience)

    def _call(self, call: Callable[[], Any]) -> Any:
        """The result of a call that has no timeout, for as long as the scheduler answers."""
        answer = _on_a_thread(call)
        while not futures.wait([answer], _POLL_SECONDS).done:
            self._running_workers()
        with self._explaining():
            return answer.result()

    def _require_our_python(self) -> None:
        """What we send is bytecode."""
        found, ours = self._call(self.client.get_versions), platform.python_version_tuple()[:2]
        for place, versions in {self.address: found["scheduler"], **found["workers"]}.items():
            if tuple((theirs := versions["host"]["python"]).split(".")[:2]) != ours:
                raise ClusterError(
                    f"{place} runs Python {theirs}. Use {'.'.join(ours)} everywhere."
                )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError.format(
                "Several workers died on the same lines. Give them more memory, or lower "
                "{batch_tokens}."
            ) from error
        except ClusterError:
            raise
        except Exception as error:
            if self.client.status == "running" and not isinstance(
                error, OSError | futures.CancelledError
            ):
                raise
            raise ClusterError(
                f"Lost the cluster at {self.address}. Run the same command when it is back."
            ) from error


def _on_a_thread(call: Callable[[], Any]) -> futures.Future[Any]:
    """Start a call that may never return. Unlike an executor's, its thread lets the program end."""
    answer: futures.Future[Any] = futures.Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=run, daemon=True).start()
    return answer


def _connect(address: str, patience: float) -> Any:
    # Dask's own timeout does not cover a scheduler that takes the connection and says nothing.
    try:  # TLS comes from Dask's configuration
        return _on_a_thread(partial(Client, address, set_as_default=False)).result(2 * patience)
    except Exception as error:  # its kind depends on the protocol and on the mistake
        reason = " ".join(str(error).split()) or "nothing"
    gc.collect()  # a half-made client that lives until the program exits hangs there
    raise ClusterError(
        f"Cannot reach a Dask scheduler at {address}. Check the address, that it runs, and Dask's "
        f"TLS settings. Dask said: {reason}"
    )
