"""What every format reads, and is asked for."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sampan.infer.text.results import Translation

_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_NAMES_SHOWN = 30


class Wanted(NamedTuple):
    columns: Sequence[str] = ()
    language: str = ""  # ends the names of new columns
    n_best: int | None = None


class Record(NamedTuple):
    line: int  # its first
    raw: str  # as read; a file's records add up to the file
    texts: Sequence[str] = ()
    render: Callable[[Sequence[Translation]], str] | None = None  # without it, `raw` is copied
    columns: Sequence[str] = ()  # of the texts; or, without texts, those shown to exist
    problem: str | None = None

    def written(self, translations: Sequence[Translation]) -> str:
        text = self.render(translations) if self.render else self.raw
        return text if text.endswith("\n") else f"{text}\n"


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that are `wanted` exactly, or else apart from case and outer spaces."""
    folded = wanted.strip().casefold()
    near = [name for name in names if name.strip().casefold() == folded]
    return [name for name in near if name == wanted] or near


def no_such_column(missing: str | None, names: Sequence[str]) -> str:
    shown = ", ".join(name[:40] for name in names[:_MOST_NAMES_SHOWN]) or "none"
    problem = (
        f"has no column '{missing}' to translate"
        if missing
        else "needs --column, to say what to translate"
    )
    return f"{problem}. It has: {shown}{', ...' if names[_MOST_NAMES_SHOWN:] else ''}."


def to_json(value: object) -> str:
    """Readable text, with only half a surrogate pair left as an escape."""
    text = json.dumps(value, ensure_ascii=False)
    return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)


def scored(translation: Translation) -> list[dict[str, str | float]]:
    return [{"text": text, "score": round(score, 4)} for text, score in translation.candidates]
