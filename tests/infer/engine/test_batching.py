from operator import itemgetter
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import SearchOptions, window
from sampan.infer.engine import batching, lanes
from sampan.infer.engine.requests import Caller, Request, Submission
from sampan.infer.engine.search import Framing
from tests.support.stubs import stub


@given(st.lists(st.integers(1, 40)), st.integers(1, 100))
def test_batches_hold_each_index_once_within_the_limit(lengths, tokens):
    batches = list(batching.batches(lengths, tokens))
    order = [index for batch in batches for index in batch]
    assert sorted(order) == list(range(len(lengths)))
    assert [lengths[index] for index in order] == sorted(lengths, reverse=True)
    for batch in batches:
        assert len(batch) == 1 or len(batch) * lengths[batch[0]] <= tokens


def test_windows_are_bounded_in_lines_and_in_characters():
    short = ["a"] * (window.WINDOW_LINES + 1)
    assert [len(own) for own in window.windows(short, 100)] == [window.WINDOW_LINES, 1]
    long = ["a" * (window.WINDOW_CHARACTERS // 2)] * 5
    assert [len(own) for own in window.windows(long, 100)] == [2, 2, 1]
    assert [len(own) for own in window.windows(long, 4096 + 1024)] == [4, 1]


def taken(submissions, workers, tokens=4096, is_repeatable=False, is_batch_invariant=False):
    """The lengths in each batch of one caller's submissions, and the time when each worker ends.

    A worker takes a second for each token.
    """
    lane = lanes.Lane(lanes.LANE_SIZES[-1], [0] * workers, tokens, None, is_batch_invariant)
    caller, batches, ends = Caller(is_repeatable), [], []
    for lengths in submissions:
        requests = [Request((3,) * length, 9, Framing(1, 2)) for length in lengths]
        lane.add(list(lanes.parts_of(Submission(requests, SearchOptions()))), caller, urgent=False)
    busy = [(0, [])] * workers
    while busy:
        now, finished = min(busy, key=itemgetter(0))
        busy.remove((now, finished))
        for part in finished:
            part.submission.add(part.indices, part.indices)
        with patch.object(lanes.time, "perf_counter", return_value=now):
            batch = lane.take()
        if batch:
            batches.append([len(request.source) for request in batch[0].requests])
            busy.append((now + sum(batches[-1]), batch))
        else:
            ends.append(now)
    return batches, ends


def sizes(*counts, **settings):
    return list(map(len, taken([[16] * count for count in counts], **settings)[0]))


@given(st.lists(st.integers(1, 40), min_size=1), st.integers(1, 100), st.integers(1, 9))
def test_a_lane_gives_each_request_once_and_the_longest_first(lengths, tokens, workers):
    batches, _ = taken([lengths], workers, tokens)
    assert [length for batch in batches for length in batch] == sorted(lengths, reverse=True)
    assert all(len(batch) == 1 or len(batch) * batch[0] <= tokens for batch in batches)


def test_the_last_batches_are_smaller_but_no_crumbs():
    assert sizes(1000, workers=1) == [256, 256, 256, 232]
    assert sizes(600, workers=2) == [256, 256, 44, 44]
    assert sizes(20, workers=2) == [20]


@pytest.mark.parametrize("workers", [2, 3, 8])
@pytest.mark.parametrize("count", [300, 500, 777])
def test_the_workers_finish_together(workers, count):
    _, ends = taken([[10 + index % 50 for index in range(count)]], workers)
    assert max(ends) < 1.15 * sum(ends) / workers


def test_batches_stay_full_while_another_window_waits():
    assert sizes(512, 600, workers=2, is_repeatable=True, is_batch_invariant=True)[:4] == [256] * 4


def test_one_window_of_a_job_has_a_batch_for_every_worker():
    assert len(sizes(500, workers=32, is_repeatable=True, is_batch_invariant=True)) >= 32


def test_a_jobs_batches_are_fixed_where_they_could_change_a_result():
    alone = sizes(512, workers=1, is_repeatable=True)
    assert len(alone) > 4
    assert sizes(512, 512, workers=32, is_repeatable=True) == alone * 2


@pytest.mark.parametrize(("threads", "ahead"), [(1, 2), (3, 2), (16, 6)])
def test_more_workers_have_more_windows_queued(monkeypatch, threads, ahead):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    lines = iter(["a"] * 20)
    with stub(threads=threads) as translator:
        next(translator.stream(lines))
    assert len(list(lines)) == 19 - ahead
