import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import window
from sampan.infer.engine import batching
from tests.support.stubs import stub


@given(st.lists(st.integers(1, 40)), st.integers(1, 100), st.integers(1, 10), st.integers(1, 9))
def test_batches_hold_each_index_once_within_both_limits(lengths, tokens, sentences, workers):
    batches = list(batching.batches(lengths, tokens, lambda _: sentences, workers))
    order = [index for batch in batches for index in batch]
    assert sorted(order) == list(range(len(lengths)))
    assert [lengths[index] for index in order] == sorted(lengths, reverse=True)
    for batch in batches:
        assert len(batch) <= sentences
        assert len(batch) == 1 or len(batch) * lengths[batch[0]] <= tokens


def test_windows_are_bounded_in_lines_and_in_characters():
    short = ["a"] * (window.WINDOW_LINES + 1)
    assert [len(own) for own in window.windows(short, 100)] == [window.WINDOW_LINES, 1]
    long = ["a" * (window.WINDOW_CHARACTERS // 2)] * 5
    assert [len(own) for own in window.windows(long, 100)] == [2, 2, 1]
    assert [len(own) for own in window.windows(long, 4096 + 1024)] == [4, 1]


def sizes(count, workers):
    return list(map(len, batching.batches([16] * count, 4096, workers=workers)))


def test_the_last_batches_are_smaller_but_no_crumbs():
    assert sizes(1000, workers=1) == [256, 256, 256, 232]
    assert sizes(1000, workers=2) == [256, 256, 256, 154, 78]
    assert max(sizes(1000, workers=64)) == 20
    assert sizes(32, workers=2) == [32]


@pytest.mark.parametrize(("threads", "ahead"), [(1, 1), (3, 1), (16, 5)])
def test_more_workers_have_more_windows_queued(monkeypatch, threads, ahead):
    monkeypatch.setattr(window, "WINDOW_LINES", 1)
    lines = iter(["a"] * 20)
    with stub(threads=threads) as translator:
        next(translator.stream(lines))
    assert len(list(lines)) == 19 - ahead
