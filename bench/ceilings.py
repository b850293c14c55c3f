"""What limits a job when the model costs nothing: the host's share, and a cluster's client.

python -m sampan.bench.ceilings MODEL FILE [TARGET]
"""

import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Future, LocalCluster

from sampan.infer import Options, SampanError, Translation
from sampan.infer.cluster.connection import Connection
from sampan.infer.cluster.translator import ClusterTranslator
from sampan.infer.engine.devices import CPU, GPU_BATCH_TOKENS, settle
from sampan.infer.engine.runtime import OnnxBackend
from sampan.infer.jobs.job import Job, Summary, run_job
from sampan.infer.jobs.packing import WindowTranslator
from sampan.infer.loadable import Bundle
from sampan.infer.results import Pair
from sampan.infer.routes import Route
from sampan.infer.text.marked import Text
from sampan.models.loading import bundle_for, load

_WARM_UP_LINES = 50  # which load the languages' data, and compile the usual patterns


class HostShare(NamedTuple):
    """The speed of a job if its graphs took no time."""

    lines_per_second: float
    text_share: float  # of that time: reading, the text pipeline and writing
    rows_per_step: float
    seconds_per_step: float  # of the worker: search, layout and binding


class _OffTheClock:
    """An onnxruntime session that counts its runs and their processor time."""

    def __init__(self, session: Any) -> None:
        self._session, self.io_binding = session, session.io_binding
        self.runs, self.rows, self.seconds = 0, 0, 0.0

    def run_with_iobinding(self, binding: Any) -> None:
        started = time.thread_time()
        self._session.run_with_iobinding(binding)
        self.runs += 1
        self.rows += binding.get_outputs_as_ortvaluevector()[0].shape()[0]
        self.seconds += time.thread_time() - started


class _IdleWorkers(ClusterTranslator):
    def submit(self, lines: Sequence[Text | Pair], route: Route, priority: int) -> Future[Any]:
        return self.connection.submit(_echo, pickle.dumps(list(lines)), priority=priority)


def host_share(model: str, file: Path, raw: bool, target: str | None = None) -> HostShare:
    """The time of a job in a GPU's batches, without the time inside the graphs or for loading."""
    translator = load(
        model, target=target, device="cpu", threads=1, batch_tokens=GPU_BATCH_TOKENS, raw=raw
    )
    with file.open(encoding="utf-8", errors="replace") as text:
        translator.translate(islice(map(str.rstrip, text), _WARM_UP_LINES))
    backend = translator.backend
    assert isinstance(backend, OnnxBackend)
    sessions = backend.decoder, backend.encoder, backend.compactor
    for session in sessions:
        session.inner = _OffTheClock(session.inner)
    process, caller = time.process_time(), time.thread_time()
    lines = _job(file, lambda: translator).lines
    host = time.process_time() - process - sum(session.inner.seconds for session in sessions)
    on_text, steps = time.thread_time() - caller, backend.decoder.inner
    return HostShare(
        lines / host, on_text / host, steps.rows / steps.runs, (host - on_text) / steps.runs
    )


def client_ceiling(model: str, file: Path, target: str | None = None) -> float:
    """A cluster's lines a second, with its scheduler here and a worker that copies its input."""
    options = settle(Options(target=target, device="cpu", precision="int8"), CPU)
    folder = bundle_for(model, options)
    with LocalCluster(n_workers=1, threads_per_worker=4, dashboard_address=None) as cluster:
        connection = Connection(cluster.scheduler_address)
        summary = _job(file, partial(_IdleWorkers, connection, [Bundle(folder)], options))
    return summary.lines / summary.seconds


def _echo(pickled_lines: bytes) -> list[Translation]:
    return [Translation(line, -1.0) for line in pickle.loads(pickled_lines)]


def _job(
    file: Path, open_translator: Callable[[], AbstractContextManager[WindowTranslator]]
) -> Summary:
    with tempfile.TemporaryDirectory() as scratch:
        summary = run_job(Job(inputs=[file], output=Path(scratch, "out.txt")), open_translator)
    for error in summary.errors:
        raise error
    if not summary.lines:
        raise SampanError(f"{file} is empty. Give a file with lines to translate.")
    return summary


def main(model: str, file: Path, target: str | None = None) -> None:
    """Measure both ceilings, and print them."""
    for raw in (True, False):
        rate, text_share, rows, seconds = host_share(model, file, raw, target)
        print(
            f"Host{', --raw' if raw else ''}: {rate:,.0f} lines/s, {text_share:.0%} of it text; "
            f"{1000 * seconds:.2f} ms for a step of {rows:,.0f} rows"
        )
    print(f"Cluster's client: {client_ceiling(model, file, target):,.0f} lines/s")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    try:
        main(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
    except SampanError as error:
        sys.exit(str(error))
