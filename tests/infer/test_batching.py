from hypothesis import given
from hypothesis import strategies as st

from sampan.infer import window
from sampan.infer.engine import batching


@given(st.lists(st.integers(1, 40)), st.integers(1, 100), st.integers(1, 10))
def test_batches_hold_each_index_once_within_both_limits(lengths, tokens, sentences):
    batches = list(batching.batches(lengths, tokens, lambda _: sentences))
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
    assert [len(own) for own in window.windows(long, 2048)] == [4, 1]


def test_a_large_vocabulary_limits_the_rows():
    rows = 4 * batching.sentence_limit(256_206, beam_size=4, batch_tokens=1024)
    assert 0 < rows * 256_206 * 4 <= batching.MAX_LOGITS_BYTES


def test_a_short_input_is_shared_out_but_not_into_crumbs():
    sizes = [batching.tokens_per_batch(1024, [20] * count) for count in (0, 10, 100, 1000)]
    assert sizes == [256, 256, 500, 1024]
