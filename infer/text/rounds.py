"""Rounds: work on text as generators, which yield search requests and are sent the hypotheses.

Such tasks read as straight-line code, and yet each attempt of all of them is batched together.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from sampan.infer.engine.requests import Request
from sampan.infer.engine.search import Hypothesis

T = TypeVar("T")
U = TypeVar("U")

LegRequest = tuple[int, Request]  # with the number of the leg whose model is to search it
Rounds = Generator[list[LegRequest], list[Hypothesis], T]  # of searches; there is at least one

_MOST_ITEMS = 1 << 14  # at once: each holds kilobytes, and one line may have a great many


def for_all(
    task: Callable[[list[T]], Rounds[list[U]]], items: list[T], deduplicate: bool = True
) -> Rounds[Iterator[U]]:
    """Each item's result, from a task that takes many. Equal items may be worked on once."""
    distinct, places = _distinct(items, deduplicate)
    results: list[U] = []
    for start in range(0, len(distinct) or 1, _MOST_ITEMS):
        results += yield from task(distinct[start : start + _MOST_ITEMS])
    return map(results.__getitem__, places)


def for_each(
    task: Callable[[T], Rounds[U]], items: list[T], deduplicate: bool = True
) -> Rounds[Iterator[U]]:
    """Each item's result, from a task that takes one."""
    return for_all(lambda some: in_lockstep(list(map(task, some)), deduplicate), items, deduplicate)


def in_lockstep(tasks: Sequence[Rounds[U]], deduplicate: bool) -> Rounds[list[U]]:
    """Run the tasks with one search for each round of them all. Equal requests may share it."""
    waiting, results = {index: next(task) for index, task in enumerate(tasks)}, {}
    while True:
        every_request = [request for asked in waiting.values() for request in asked]
        requests, places = _distinct(every_request, deduplicate)
        found = map((yield requests).__getitem__, places)
        answered, waiting = waiting, {}
        for index, asked in answered.items():
            try:
                waiting[index] = tasks[index].send(list(islice(found, len(asked))))
            except StopIteration as finished:
                results[index] = finished.value
        if not waiting:
            return [results[index] for index in range(len(tasks))]


def _distinct(items: list[T], deduplicate: bool) -> tuple[list[T], Iterable[int]]:
    """The items to work on, and the place of each given item among them."""
    if not deduplicate:
        return items, range(len(items))
    seen: dict[T, int] = {}
    places = [seen.setdefault(item, len(seen)) for item in items]
    return list(seen), places
