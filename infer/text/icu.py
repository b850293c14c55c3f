"""ICU messages, such as {n, plural, one {# book} other {# books}}. Only a branch is prose."""

import re
from collections.abc import Sequence

from sampan.infer.text.protected import find_spans
from sampan.infer.text.recognisers import BALANCED, ICU_OPENING

ONE, MANY = "{#one}", "{#many}"  # a branch's #, as a placeholder that knows its number

# Compiled on first use.
_BRANCH = rf"(?<![^\s{{}},])([^\s{{}},]++)\s*+\{{({BALANCED})\}}"
_COUNT = rf"(\{{{BALANCED}\}}|'[#{{}}][^']*+')|#"


class IcuMessages:
    """The plurals and selections of a text, as the texts of their branches."""

    def __init__(self, text: str, branches: Sequence[re.Match[str]]) -> None:
        self._text, self._bounds = text, [branch.span(2) for branch in branches]
        self.branches = [_name_counts(*branch.groups()) for branch in branches]

    @classmethod
    def find(cls, text: str) -> "IcuMessages | None":
        """Those of a text, if it has any."""
        if "{" not in text:
            return None
        branches = [
            branch
            for start, end, _ in find_spans(text)
            if (opening := re.compile(ICU_OPENING).match(text, start, end))
            for branch in re.compile(_BRANCH).finditer(text, opening.end(), end)
        ]
        return cls(text, branches) if branches else None

    def join(self, translations: Sequence[str]) -> str:
        """The text with these as its branches."""
        parts, position = [], 0
        for (start, end), source, text in zip(
            self._bounds, self.branches, translations, strict=True
        ):
            if source[-1:].isalnum():
                text = text.rstrip(".。") or text  # models end even half a sentence
            if not re.search("'[{}#]", source):  # in "d'{name}", it would begin a quotation
                text = re.sub(r"(?<!')'(?=[{}#]|\Z)", "''", text)
            parts += [self._text[position:start], text.replace(ONE, "#").replace(MANY, "#")]
            position = end
        return "".join(parts) + self._text[position:]


def _name_counts(selector: str, branch: str) -> str:
    """The branch with a placeholder for each # of its own."""
    count = ONE if selector in ("one", "=1") else MANY
    return re.sub(_COUNT, lambda found: found[1] or count, branch)
