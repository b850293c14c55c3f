"""The HTTP server: uvicorn, with a bound on the time that a client may take."""

import asyncio

from starlette.types import ASGIApp
from uvicorn import Config, Server
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 1000
MAX_HEAD_BYTES = 1 << 17  # some clients send their text in the query string
CLIENT_SECONDS = 30.0


class _TimedConnection(H11Protocol):
    """A connection that is dropped if its client is slow to send a request, or to read an answer.

    uvicorn itself would wait for ever, also when it shuts down.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(CLIENT_SECONDS, self._expire)

    def on_response_complete(self) -> None:
        self._restart()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _restart(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(CLIENT_SECONDS, self._expire)

    def _expire(self) -> None:
        cycle = self.cycle
        if not cycle or cycle.more_body or cycle.response_started or self.flow.write_paused:
            self.transport.abort()
        else:  # it is the client that waits
            self._restart()


def http_server(application: ASGIApp) -> Server:
    """A server for the application. It logs no request."""
    config = Config(
        application,
        http=_TimedConnection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=True,  # from loopback, or from the addresses in FORWARDED_ALLOW_IPS
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS + 1,  # it counts the one that asks
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
    )
    return Server(config)
