"""The server's models: loaded when a request needs them, and closed when memory is short."""

import asyncio
import ctypes
import gc
import logging
import platform
import time
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

from starlette.exceptions import HTTPException

from sampan.infer.engine.scheduler import Scheduler
from sampan.infer.loadable import Loadable
from sampan.infer.open_models import OpenModels
from sampan.infer.routes import Route

log = logging.getLogger(__name__)

MOST_WAIT_SECONDS = 30.0
_USUAL_BYTES = 100_000_000  # of one of Firefox's, until a model's size is known


class ModelPool:
    """Keeps the open models within a limit, by closing those that have been unused longest.

    A model is never closed under a request, so those in use may pass the limit. They do so by one
    route at most: a request for yet another then waits. It needs no locks, as it is used
    on the event loop alone.
    """

    def __init__(self, models: OpenModels, most_bytes: int) -> None:
        self._models, self._most_bytes = models, most_bytes
        self._users = Counter[Loadable]()
        self._sizes: dict[Loadable, int] = {}  # of all that were ever open
        self._last_use: dict[Loadable, float] = {}
        self._latest: Sequence[Loadable] = ()  # which stay, or a route over the limit never would
        self._loads: dict[Loadable, asyncio.Task[None]] = {}
        self._freed = asyncio.Event()

    def preload(self, route: Route) -> None:
        """Open a route's models before the server starts: on this thread, which Ctrl-C reaches."""

        async def make_room() -> None:
            async with self.holding(route):
                pass

        for leg in route.legs:
            self._models.open(leg.model)
        asyncio.run(make_room())
        _free_memory()

    @asynccontextmanager
    async def holding(self, route: Route) -> AsyncIterator[None]:
        """Around the use of a route, whose models are open meanwhile."""
        models = [leg.model for leg in route.legs]
        if not self._has_room_for(models):
            await self._wait_for_room(models)
        self._latest = models
        with self._using(models):
            for model in models:
                if model not in self._models.opened:
                    if model not in self._loads:
                        self._loads[model] = asyncio.create_task(self._load(model))
                    await asyncio.shield(self._loads[model])  # it goes on if this client leaves
            yield

    def _has_room_for(self, models: Sequence[Loadable]) -> bool:
        is_loaded = {*self._models.opened, *self._users} >= set(models)
        return is_loaded or self._bytes(self._users) <= self._most_bytes

    async def _wait_for_room(self, models: Sequence[Loadable]) -> None:
        try:
            async with asyncio.timeout(MOST_WAIT_SECONDS):
                while not self._has_room_for(models):
                    await self._freed.wait()
        except TimeoutError:
            message = "The models that are in use fill the server's --model-memory"
            raise HTTPException(503, message, {"Retry-After": "10"}) from None

    @contextmanager
    def _using(self, models: Sequence[Loadable]) -> Iterator[None]:
        self._users.update(models)
        try:
            yield
        finally:
            self._users -= Counter(models)
            self._last_use |= dict.fromkeys(models, time.monotonic())
            self._close_unused()
            self._freed.set()
            self._freed.clear()

    async def _load(self, model: Loadable) -> None:
        try:
            with self._using([model]):
                self._close_unused()
                await asyncio.wrap_future(self._models.opening(model))
        finally:
            del self._loads[model]
            asyncio.get_running_loop().run_in_executor(None, _free_memory)

    def _close_unused(self) -> None:
        opened = self._models.opened
        self._sizes |= {model: its.size for model, its in opened.items()}
        excess = self._bytes({*opened, *self._users}) - self._most_bytes
        unused = opened.keys() - {*self._users, *self._latest}
        for model in sorted(unused, key=lambda model: self._last_use.get(model, 0)):
            if excess > 0:
                excess -= self._sizes[model]
                log.info(f"Closing {model.name}, to stay within --model-memory.")
                closing = [self._models.remove(model).scheduler]
                asyncio.get_running_loop().run_in_executor(None, _free_memory, closing)

    def _bytes(self, models: Collection[Loadable]) -> int:
        guess = max(self._sizes.values(), default=_USUAL_BYTES)
        return sum(self._sizes.get(model, guess) for model in models)


def _free_memory(closing: Sequence[Scheduler] = ()) -> None:
    """Give the system what closed models and exports took, or each would add to the process."""
    for scheduler in closing:
        scheduler.close()
    gc.collect()  # the pipelines that used a tokenizer are cycles
    if platform.libc_ver()[0] == "glibc":  # which keeps all that each thread has freed
        ctypes.CDLL(None).malloc_trim(0)
