"""Forks: a child has none of its parent's other threads, so the locks they held stay locked."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock, get_ident

_forking = RLock()
_busy: set[int] = set()  # the threads that a fork waits for


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Around work that may take locks, as imports and babel do. Threads do it side by side."""
    if (thread := get_ident()) in _busy:
        yield
        return
    try:
        with _forking:
            _busy.add(thread)
        yield
    finally:
        _busy.discard(thread)


def wait_for_other_threads() -> None:
    """Return once each thread that is within `delaying_forks` now has left it."""
    _before_fork()
    _forking.release()


def in_each_child(function: Callable[[], None]) -> Callable[[], None]:
    """Have a function run in every child, as soon as it is forked."""
    _register(after_in_child=function)
    return function


def _register(**hooks: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(**hooks)


def _before_fork() -> None:
    _forking.acquire()
    while _busy - {get_ident()}:
        time.sleep(0.001)


_register(before=_before_fork, after_in_parent=_forking.release, after_in_child=_forking.release)
