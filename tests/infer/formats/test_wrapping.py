import pytest
from hypothesis import given
from hypothesis import strategies as st

from sampan.infer.formats.wrapping import join_lines, width, wrap


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["one ", "  two", "", "three"], "one two three"),
        (["a well-", "known song -", "or not"], "a well-known song - or not"),
        (["他说「好」", "「走吧」"], "他说「好」「走吧」"),
        (["他在", "2019年买了Mac", "book和John", "Lee"], "他在2019年买了Macbook和John Lee"),
        (["他在20", "19年来"], "他在2019年来"),
        (["안녕", "친구"], "안녕 친구"),
    ],
)
def test_lines_are_joined_as_their_script_joins_words(lines, text):
    assert join_lines(lines) == text


def test_wide_characters_take_two_columns():
    assert [width(text) for text in ("ab", "é好。", "")] == [2, 5, 0]


@given(
    st.lists(st.text("abc,", min_size=1, max_size=9), min_size=1),
    st.lists(st.integers(0, 80), min_size=1),
    st.sampled_from([0, 0.3]),
)
def test_there_is_a_line_for_each_share_while_words_last(words, shares, bonus):
    lines = wrap(" ".join(words), shares, clause_bonus=bonus)
    assert len(lines) == min(len(shares), len(words))
    assert " ".join(lines) == " ".join(words)
    assert all(lines)


def test_lengths_follow_the_shares_and_may_give_way_to_a_clause():
    text = "aa bb cc, dd ee ff gg hh"
    assert wrap(text, [3, 1]) == ["aa bb cc, dd ee ff", "gg hh"]
    assert wrap(text, [1, 1]) == ["aa bb cc, dd", "ee ff gg hh"]
    assert wrap(text, [1, 1], clause_bonus=0.3) == ["aa bb cc,", "dd ee ff gg hh"]


def test_no_break_is_inside_protected_or_kept_text_or_before_a_closing_mark():
    assert wrap('a <a href="b c"> `d e`', [1] * 9) == ["a", '<a href="b c">', "`d e`"]
    assert wrap("a - b c", [1] * 9, unbroken=[(1, 3)]) == ["a -", "b", "c"]
    assert wrap("「コーヒー」、好。", [1] * 9) == ["「コー", "ヒー」、", "好。"]
