import pytest

from sampan.models import load


@pytest.mark.parametrize(
    ("line", "parts", "flag"),
    [
        ("天黑了。我很累！你在哪里？", ["dark", "tired", "Where"], None),
        ("\t我喜欢猫。\u2028我喜欢狗。", ["\t", "cat", "\u2028", "dog"], None),
        ("他说：“我饿了。我想喝水。”", ["hungry", "water"], None),
        (
            "<b>{user}</b>，请打开https://example.net/a?b=1。",
            ["<b>{user}</b>", "https://example.net/a?b=1"],
            "protected",
        ),
        ("我有58913本书。", ["book"], "number"),
        ("我住在𪚥。", ["live"], "unknown"),
    ],
)
def test_hard_lines_lose_nothing_unflagged(line, parts, flag):
    with load("zh-en-tiny", device="cpu") as translator:
        (result,) = translator.translate([line])
    assert [result.text.count(part) for part in parts] == [1] * len(parts)
    assert flag in result.flags if flag else not result.flags
