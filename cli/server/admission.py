"""Admission: the requests that are under way, and each client's share of them."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from ipaddress import IPv6Address, IPv6Network, ip_address

from starlette.exceptions import HTTPException
from starlette.types import Scope

from sampan.infer.text_threads import SHORT_CHARACTERS

MAX_REQUESTS = 512
MAX_CHARACTERS = 8_000_000
_SENTENCE_TOKENS = 32  # what a short call counts as, in its client's backlog
_SHORT_CALLS_PER_WORKER = 32  # of one client at once, which fill a batch well enough


class Client:
    """What one client has in the queue."""

    def __init__(self, workers: int) -> None:
        self.requests = self.characters = self._short_calls = 0
        self._turns = asyncio.Semaphore(workers * _SHORT_CALLS_PER_WORKER)

    @asynccontextmanager
    async def turn(self, characters: int) -> AsyncIterator[int]:
        """Around a call to the translator, so that a burst of short ones is not begun all at once.

        It gives their backlog in tokens, by which they give way to other clients' in the scheduler.
        """
        if characters > SHORT_CHARACTERS:
            yield 0
            return
        self._short_calls += 1
        try:
            async with self._turns:
                yield _SENTENCE_TOKENS * (self._short_calls - 1)
        finally:
            self._short_calls -= 1


class Queue:
    """The requests under way. A client may hold as much as it leaves free, so at most half."""

    def __init__(self, workers: int) -> None:
        self.requests = self.characters = 0
        self._workers = workers
        self._clients: dict[str, Client] = {}

    @contextmanager
    def place(self, name: str, characters: int) -> Iterator[Client]:
        """Hold a place for a client's request, or refuse it."""
        client = self._clients.get(name) or Client(self._workers)
        free_requests = MAX_REQUESTS - self.requests - 1
        free_characters = MAX_CHARACTERS - self.characters - characters
        if client.requests + 1 > free_requests or client.characters + characters > free_characters:
            message = "Slowdown: this client's share of the queue is full"
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._clients[name] = client
        for holder in (self, client):
            holder.requests += 1
            holder.characters += characters
        try:
            yield client
        finally:
            for holder in (self, client):
                holder.requests -= 1
                holder.characters -= characters
            if not client.requests:
                del self._clients[name]


def client_of(scope: Scope) -> str:
    """Who asks: an address, or a network in IPv6, where one host has a great many.

    All share the one key, so that cannot tell them apart.
    """
    host, _ = scope.get("client") or ("", 0)
    try:
        address = ip_address(host)
    except ValueError:  # a proxy's header may hold anything, which must not reach the log
        return "unknown"
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)
