from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest

from sampan.infer import SampanError, SearchOptions
from sampan.infer.engine.backend import Prediction
from sampan.infer.engine.requests import Caller, Request
from sampan.infer.engine.scheduler import Scheduler
from sampan.infer.engine.search import Framing
from tests.support.stubs import stub

END, BAD, GREEDY = 0, 666, SearchOptions(beam_size=1)


class Echo:
    """Writes a source's first token, and then the token that it was fed before that."""

    vocabulary_size = 1000

    def __init__(self, fits=1000):
        self.fits, self.batches, self.releases = fits, [], 0
        self.started, self.may_run = Event(), Event()
        self.may_run.set()
        self.holds, self.forces, self.steps, self.on_step = bool, True, [], lambda: None

    def release_memory(self):
        self.releases += 1

    def encode(self, sources, beam_size):
        self.batches.append(firsts := [source[0] for source in sources])
        self.started.set()
        assert self.may_run.wait(60) if self.holds(firsts) else True
        if BAD in firsts:
            raise SampanError("A bad token.")
        if len(sources) > self.fits:
            raise MemoryError
        fed = [np.array(firsts)]

        def step(rows, k):
            fed.append(rows.tokens)
            self.steps.append(fed[0][rows.sentences].tolist())
            self.on_step()
            ids = fed[-2] if rows.position == 2 and self.forces else fed[0][rows.sentences]
            return Prediction(np.zeros((len(ids), 1), np.float32), ids[:, None])

        return SimpleNamespace(step=step)


def requests(tokens, forced=(), length=1):
    return [
        Request((token,) * length, 1 + len(forced), Framing(1, END, forced)) for token in tokens
    ]


def written(future):
    return [best.tokens for best in future.result(60)]


def busy(length=1, batch_tokens=1024):
    """A scheduler whose one worker is held in its first batch."""
    backend = Echo()
    backend.may_run.clear()
    scheduler = Scheduler([backend], 1, batch_tokens)
    first = scheduler.submit(requests([2], length=length), GREEDY)
    assert backend.started.wait(60)
    return scheduler, backend, first


def test_directions_share_a_batch_and_each_sentence_is_fed_its_own():
    backend = Echo()
    asked = [*requests([2], forced=(70,)), *requests([3]), *requests([4], forced=(80,))]
    assert written(Scheduler([backend], 1, 1024).submit(asked, GREEDY)) == [[2, 70], [3], [4, 80]]
    assert backend.batches == [[2, 4], [3]]


def test_results_come_in_the_order_asked_though_batches_go_by_length():
    backend, asked = Echo(), [*requests([2]), *requests([3], length=9), *requests([4], length=5)]
    assert written(Scheduler([backend], 1, 4).submit(asked, GREEDY)) == [[2], [3], [4]]
    assert backend.batches == [[3], [4], [2]]


def test_no_requests_have_no_results():
    assert written(Scheduler([Echo()], 1, 1024).submit([], GREEDY)) == []


def test_urgent_requests_go_first_and_cancelled_ones_never_run():
    (scheduler, backend, _), caller = busy(), Caller()
    cancelled, usual = (scheduler.submit(requests([token]), GREEDY, caller) for token in (3, 4))
    scheduler.submit(requests([5]), GREEDY, caller, urgent=True)
    assert cancelled.cancel()
    backend.may_run.set()
    assert written(usual) == [[4]]
    assert backend.batches == [[2], [5], [4]]


def test_callers_share_a_batch_unless_repeatable_or_searching_otherwise():
    scheduler, backend, _ = busy()
    futures = [
        scheduler.submit(requests([3]), GREEDY),
        scheduler.submit(requests([4]), GREEDY, Caller(is_repeatable=True)),
        scheduler.submit(requests([5]), SearchOptions(beam_size=1, length_penalty=0)),
        scheduler.submit(requests([6, 7], length=2), GREEDY),
    ]
    backend.may_run.set()
    assert list(map(written, futures)) == [[[3]], [[4]], [[5]], [[6], [7]]]
    assert backend.batches == [[2], [3, 6, 7], [4], [5]]


def test_callers_take_turns():
    scheduler, backend, _ = busy(batch_tokens=1)
    futures = [scheduler.submit(requests(tokens), GREEDY) for tokens in ([3, 4, 5], [6, 7])]
    backend.may_run.set()
    assert list(map(len, map(written, futures))) == [3, 2]
    assert backend.batches == [[2], [3], [6], [4], [7], [5]]


def test_a_short_call_does_not_wait_for_the_running_batch_of_a_long_one():
    scheduler, backend, long = busy(length=300)
    backend.holds = lambda firsts: firsts == [2]
    assert written(scheduler.submit(requests([3]), GREEDY)) == [[3]]
    assert not long.done()
    backend.may_run.set()
    assert written(long) == [[2]]


def test_one_callers_error_touches_no_other_in_its_batch():
    scheduler, backend, _ = busy()
    first, bad, last = (scheduler.submit(requests([token]), GREEDY) for token in (3, BAD, 5))
    backend.may_run.set()
    assert (written(first), written(last)) == ([[3]], [[5]])
    with pytest.raises(SampanError, match="bad token"):
        written(bad)
    assert backend.batches[1] == [3, BAD, 5]


def test_a_caller_leaves_a_shared_batch_when_it_is_answered_or_cancels():
    scheduler, backend, _ = busy()
    short, cancelled, long = (
        scheduler.submit([Request((token,), cap, Framing(1, END))], GREEDY)
        for token, cap in ((3, 1), (4, 9), (5, 5))
    )
    backend.forces, backend.on_step = False, lambda: short.done() and cancelled.cancel()
    backend.may_run.set()
    assert written(long) == [[5] * 5]
    assert backend.steps[1:] == [[3, 4, 5], [4, 5], [4, 5], [5], [5]]


def test_each_device_takes_whole_batches():
    backends = [Echo(), Echo()]
    backends[0].may_run, backends[1].may_run = backends[1].started, backends[0].started
    found = written(Scheduler(backends, 2, 8).submit(requests(range(2, 34)), GREEDY))
    assert found == [[token] for token in range(2, 34)]
    assert all(backend.batches for backend in backends)


def batch_sizes(scheduler, backend):
    backend.batches.clear()
    assert written(scheduler.submit(requests(range(2, 10)), GREEDY)) == [[t] for t in range(2, 10)]
    return list(map(len, backend.batches))


def test_a_failed_batch_is_halved_and_batches_grow_back_when_they_succeed():
    backend = Echo(fits=4)
    scheduler = Scheduler([backend], 1, 1024)
    assert batch_sizes(scheduler, backend) == [8, 4, 4]
    backend.fits = 8
    assert [batch_sizes(scheduler, backend) for _ in range(5)] == [[4, 4]] * 3 + [[8]] * 2
    assert backend.releases == 1


def test_memory_that_stays_short_is_tried_ever_more_rarely():
    backend = Echo(fits=4)
    scheduler = Scheduler([backend], 1, 1024)
    assert [turn for turn in range(64) if 8 in batch_sizes(scheduler, backend)] == [
        0,
        4,
        12,
        28,
        60,
    ]


def test_one_sentence_that_does_not_fit_fails_only_its_own_future():
    backend = Echo(fits=0)
    scheduler = Scheduler([backend], 1, 1024)
    with pytest.raises(SampanError, match="single sentence"):
        written(scheduler.submit(requests([2, 3]), GREEDY))
    backend.fits = 1
    assert written(scheduler.submit(requests([4]), GREEDY)) == [[4]]


def test_ctrl_c_as_a_worker_starts_does_not_hang_close(monkeypatch):
    start, workers = Thread.start, []

    def interrupted(thread):
        start(thread)
        workers.append(thread)
        raise KeyboardInterrupt

    translator = stub()
    monkeypatch.setattr(Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        translator.translate(["one"])
    monkeypatch.undo()
    workers[0].join()
    (closing := Thread(target=translator.close, daemon=True)).start()
    closing.join(10)
    assert not closing.is_alive()
