"""A pool of threads whose queue can be jumped."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="sampan")
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def submit(self, task: Callable[[], T], urgent: bool = False) -> Future[T]:
        future: Future[T] = Future()
        (self._waiting.appendleft if urgent else self._waiting.append)((task, future))
        self._pool.submit(self._run_first)
        return future

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        while self._waiting:
            self._waiting.pop()[1].cancel()

    def _run_first(self) -> None:
        task, future = self._waiting.popleft()
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
