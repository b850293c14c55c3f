"""Between ASCII punctuation and that of Chinese and Japanese."""

import re

from sampan.infer.text.languages import UNSPACED_LETTERS

_TO_ASCII = str.maketrans(
    {"。": ". ", "．": ". ", "…": "...", "—": "-", "【": "[", "】": "]"}
    | dict(zip("，、！？：；（）‘’", ",,!?:;()''", strict=True))
    | dict.fromkeys("“”「」『』《》", '"')
)
_WIDE = f"{UNSPACED_LETTERS}，、。！？：；（）“”「」『』《》"
_ASCII_MARK = re.compile(
    rf"(?<=[{_WIDE}]) ?([,?!:;]+|\.(?![.A-Za-z0-9])) ?|([,?!;]) ?(?=[{UNSPACED_LETTERS}])"
)
_INNER_SPACE = re.compile(rf"(?<=[{_WIDE}]) +(?=[{_WIDE}])")


def to_ascii(text: str) -> str:
    """The text with ASCII marks in place of full-width ones."""
    return text.translate(_TO_ASCII)


def to_native(text: str, language: str, keep_spaces: bool) -> str:
    """The text with the punctuation and spacing of Chinese or Japanese.

    Models whose tokenizers fold full-width forms write ASCII marks, and spaces between words.
    """
    wide = str.maketrans(",.?!:;", "、。？！：；" if language == "ja" else "，。？！：；")
    text = _ASCII_MARK.sub(lambda match: (match[1] or match[2]).translate(wide), text)
    return text if keep_spaces else _INNER_SPACE.sub("", text)
