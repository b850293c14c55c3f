"""What callers ask of the scheduler, and its record of each answer that it owes."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from sampan.infer.engine.search import Framing, Hypothesis
from sampan.infer.options import SearchOptions


class Request(NamedTuple):
    """One sentence to search. Requests of different directions may share a batch."""

    source: tuple[int, ...]  # with its language and end tokens
    cap: int  # the most freely chosen tokens
    framing: Framing
    avoid_repeats: bool = False
    target: tuple[int, ...] | None = None  # the translation to score, in place of a search


@dataclass(eq=False)
class Caller:
    """A source of submissions, which are searched in order."""

    is_repeatable: bool = False  # its results depend on its requests alone; it shares no batch
    backlog: int = 0  # tokens of its client's other calls, which count towards its lane's size
    on_search: Callable[[str, int, int], None] | None = None  # told the model, tokens in and out


@dataclass
class Submission:
    """Requests that were submitted together, and their results so far."""

    requests: Sequence[Request]
    options: SearchOptions
    future: Future[list[Hypothesis]] = field(default_factory=Future)
    found: dict[int, Hypothesis] = field(default_factory=dict)  # by the request's index

    def add(self, indices: Sequence[int], found: Sequence[Hypothesis]) -> None:
        self.found.update(zip(indices, found, strict=True))
        if len(self.found) == len(self.requests):
            with suppress(InvalidStateError):  # it was cancelled, or another batch has failed
                self.future.set_result([self.found[index] for index in range(len(self.found))])

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class Part(NamedTuple):
    """Some of a submission's requests, longest first: those that wait, or those in one batch."""

    submission: Submission
    indices: Sequence[int]
    kind: Hashable  # only parts of one kind can be searched together
    tokens: int  # of their sources
    whole_tokens: int  # of the part that this was split from at first

    def split(self, count: int) -> tuple["Part", "Part"]:
        """The first so many requests, and the rest."""
        first, rest = self.indices[:count], self.indices[count:]
        tokens = sum(len(self.submission.requests[index].source) for index in first)
        return (
            self._replace(indices=first, tokens=tokens),
            self._replace(indices=rest, tokens=self.tokens - tokens),
        )

    @property
    def requests(self) -> list[Request]:
        return [self.submission.requests[index] for index in self.indices]

    @property
    def longest(self) -> Request:
        return self.submission.requests[self.indices[0]]

    @property
    def is_wanted(self) -> bool:
        submission = self.submission
        return not submission.future.done() and self.indices[0] not in submission.found
