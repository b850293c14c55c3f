"""A pool of threads whose queue can be jumped."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any, TypeVar

from sampan.infer.errors import SampanError

T = TypeVar("T")

CLOSED = "This translator is closed. Open a new one."


class Workers:
    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="sampan")
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._lock, self._closed = Lock(), False

    def submit(self, task: Callable[[], T], urgent: bool = False) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._closed:
                raise SampanError(CLOSED)
            (self._waiting.appendleft if urgent else self._waiting.append)((task, future))
            self._pool.submit(self._run_first)
        return future

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._pool.shutdown(cancel_futures=True)
        with self._lock:
            while self._waiting:
                self._waiting.pop()[1].set_exception(SampanError(CLOSED))

    def _run_first(self) -> None:
        task, future = self._waiting.popleft()
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
