"""What the server tells of its work: Prometheus's metrics, and the access log.

Neither holds anything that a client wrote. So no text or key leaks, and labels stay few.
"""

import logging
import time
from collections.abc import Collection, Iterable, Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sampan.cli.server.admission import Queue, client_of
from sampan.infer import Flag, Translation
from sampan.infer.open_models import OpenModels

log = logging.getLogger(__name__)

_SECONDS = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300


class Metrics(Collector):
    """One server's metrics, in `registry`."""

    def __init__(self, queue: Queue, models: OpenModels) -> None:
        self._queue, self._models = queue, models
        self.registry = registry = CollectorRegistry()
        self._requests = Counter(
            "sampan_requests", "Requests that have ended.", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "sampan_request_seconds",
            "Time to answer.",
            ["path"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._tokens = Counter(
            "sampan_tokens", "Tokens read and written.", ["model", "side"], registry=registry
        )
        self._texts = Counter("sampan_texts", "Texts that were answered.", registry=registry)
        self._flags = Counter("sampan_flags", "Texts with a flag.", ["flag"], registry=registry)
        for flag in Flag:
            self._flags.labels(flag)  # so that the first shows as a rise from 0
        registry.register(self)
        ProcessCollector(registry=registry)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        """Count a request that has ended."""
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def count_tokens(self, model: str, read: int, written: int) -> None:
        """Count a search."""
        self._tokens.labels(model, "source").inc(read)
        self._tokens.labels(model, "target").inc(written)

    def count_texts(self, results: Iterable[Translation]) -> None:
        """Count a request's results, and their flags."""
        for result in results:
            self._texts.inc()
            for flag in result.flags:
                self._flags.labels(flag).inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The gauges, as they stand."""
        queue, opened = self._queue, self._models.opened.values()
        yield GaugeMetricFamily("sampan_queued_requests", "Requests under way.", queue.requests)
        yield GaugeMetricFamily("sampan_queued_characters", "Their size.", queue.characters)
        yield GaugeMetricFamily("sampan_loaded_models", "Models in memory.", len(opened))
        sizes = GaugeMetricFamily("sampan_model_bytes", "The size of each.", labels=["model"])
        for name in {model.name for model in opened}:  # two may have one name
            sizes.add_metric([name], sum(model.size for model in opened if model.name == name))
        yield sizes


def observed(application: ASGIApp, paths: Collection[str], metrics: Metrics, logs: bool) -> ASGIApp:
    """The application, with each request counted, and logged too if it `logs`."""

    async def observe(scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await application(scope, receive, sending)
        finally:
            path = scope["path"] if scope["path"] in paths else "other"
            seconds = time.perf_counter() - started
            metrics.count_request(path, status, seconds)
            if logs:
                now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                method = HTTPMethod.__members__.get(scope["method"], "other")
                log.info(f"{now} {client_of(scope)} {method} {path} {status} {seconds:.3f}s")

    return observe
