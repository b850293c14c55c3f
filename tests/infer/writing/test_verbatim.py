import pytest

from sampan.infer.writing.verbatim import open_block


@pytest.mark.parametrize(
    ("line", "closing"),
    [("```py", "```"), ("> ~~~", "> ~~~"), ("a <pre>", "b</PRE>"), ("$$", "$$"), ("<!--", "-->")],
)
def test_a_block_that_a_line_leaves_open_is_closed_by_a_later_one(line, closing):
    assert open_block(line).search(closing)
    assert not open_block(line).search("text")
    assert open_block(f"{line}\ntext\n{closing}") is None
