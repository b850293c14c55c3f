from hypothesis import given
from hypothesis import strategies as st

from sampan.infer.text.tokens.codec import cut_to_fit


def cut(text, limit):
    pieces = [ids for _, ids in cut_to_fit(text, lambda piece: list(map(ord, piece)), limit)]
    return ["".join(map(chr, piece)) for piece in pieces]


@given(st.text("ab 。，.", max_size=300), st.integers(1, 30))
def test_pieces_fit_and_lose_nothing(text, limit):
    pieces = cut(text, limit)
    assert "".join(pieces) == text
    assert all(0 < len(piece) <= limit for piece in pieces)


def test_sentence_ends_beat_clauses_and_clauses_beat_spaces():
    assert cut("他说：“好。”我们，走吧，快点", 12) == ["他说：“好。”", "我们，走吧，快点"]
    assert cut("one, two three four", 16) == ["one, ", "two three four"]
    assert cut("pay 3.50 now", 10) == ["pay ", "3.50 now"]


def test_a_huge_line_does_not_recurse_deeply():
    assert len("".join(cut("。" * 50_000 + "a" * 50_000, 60))) == 100_000
