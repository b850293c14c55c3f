"""A Dask client whose waits are bounded, and whose failures are short messages."""

import gc
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, wait

from sampan.infer.cluster import remote
from sampan.infer.errors import SampanError
from sampan.infer.options import Options

cloudpickle.register_pickle_by_value(remote)

_POLL_SECONDS = 1


class Connection:
    def __init__(self, address: str) -> None:
        self.address, self.version = address, version("sampan")
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self.client = _connect(address)

    def settle(self, options: Options) -> Options:
        """One precision and one batch size for the whole job: fp16 only if all have CUDA."""
        self.threads()
        with self._explaining():
            found = self.client.run(remote.survey, self.version, options.device, options.precision)
        for address, answer in found.items():
            if isinstance(answer, str):
                raise SampanError(f"The worker {address} {answer}")
        precision = options.precision
        if precision == "auto":
            all_cuda = found and all(device != "cpu" for device, _ in found.values())
            precision = "fp16" if all_cuda else "int8"
        smallest = min((tokens for _, tokens in found.values()), default=None)
        return replace(options, precision=precision, batch_tokens=options.batch_tokens or smallest)

    def threads(self) -> int:
        """Of all workers, of which there is at least one."""
        with self._explaining():
            if threads := sum(self.client.nthreads().values()):
                return int(threads)
            try:
                self.client.wait_for_workers(1, timeout=self._patience)
            except TimeoutError:
                raise SampanError(
                    f"The cluster at {self.address} has had no worker for {self._patience:g} s. "
                    f"Start one with: dask worker {self.address}"
                ) from None
        return self.threads()

    def host(self, plugin: remote.Host, name: str) -> None:
        with self._explaining():
            self.client.register_plugin(remote.Janitor(self.client.id, name), name=name)
            self.client.register_plugin(plugin, name=name)

    def submit(self, task: Callable[..., Any], *arguments: Any, priority: int) -> Future[Any]:
        def by_value(*given: Any) -> Any:  # Dask would pickle a module's function by name
            return task(*given)

        key = f"sampan-{uuid4()}"
        with self._explaining():
            future: Future[Any] = self.client.submit(
                by_value, *arguments, key=key, priority=priority
            )
        return future

    def is_done(self, future: Future[Any]) -> bool:
        """Wait a moment for it."""
        with self._explaining(), suppress(TimeoutError), self.client.as_current():
            wait(future, timeout=_POLL_SECONDS)
        return bool(future.done())

    def result(self, future: Future[Any]) -> Any:
        """None if it was lost with its worker, and is being computed again."""
        with self._explaining(), suppress(TimeoutError):
            if isinstance(found := future.result(timeout=self._patience), str):
                raise SampanError(found)
            return found
        return None

    def close(self) -> None:
        with suppress(OSError):
            self.client.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise SampanError(
                "Several workers died on the same lines. Give them more memory, or lower "
                "--batch-tokens."
            ) from error
        except Exception as error:
            is_lost = isinstance(error, OSError | CancelledError) or self.client.status != "running"
            if isinstance(error, SampanError) or not is_lost:
                raise
            raise SampanError(
                f"Lost the cluster at {self.address}. Run the same command when it is back."
            ) from error


def _connect(address: str) -> Any:
    try:
        return Client(address, set_as_default=False)  # TLS comes from Dask's configuration
    except Exception as error:  # its kind depends on the protocol and on the mistake
        reason = " ".join(str(error).split()) or repr(error)
    gc.collect()  # a half-made client that lives until the program exits hangs there
    raise SampanError(
        f"Cannot reach a Dask scheduler at {address}. Check the address, that it runs, and Dask's "
        f"TLS settings. Dask said: {reason}"
    )
