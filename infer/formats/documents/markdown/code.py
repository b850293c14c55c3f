"""Code that has no fence: the body of a pair of tags, such as {% highlight %}, or a paragraph."""

import re
from bisect import bisect
from collections import defaultdict
from functools import cached_property

import regex

from sampan.infer.formats.documents.pieces import TEMPLATE
from sampan.infer.writing.code import code_lines, is_code

_PAIRED_TAG = re.compile(
    r"(?:\{%-?|\{\{[<%]|<(?=[A-Z]))\s*+([\w-]++)\s*+(?:\w*lang\w*=)?[\"']?(\w*)"
)
_START_OR_END = re.compile(
    r"(?:\{%-?|\{\{[<%]|<(?=/?[A-Z]))\s*+(end|/\s*+)?(\w++)[\w-]*+(?:[\s%>-]*+\}++|\s*+>)?"
)
_CODE_NAME = re.compile(
    r"""(?i) (?:^|[_-])
        (?: code(?:block)? | (?-i:highlight) | (?:syntax)?highlighter   # <Highlight> colours prose
          | output | console | terminal | script | style | ^comment$
          | mermaid | plantuml | graphviz | goat | chart | katex | latex | math )
        (?:$|[_-](?!group|tabs))""",
    re.VERBOSE,
)
_LANGUAGE = re.compile(
    """(?i)bash|c|cpp|csharp|css|go|html|java|javascript|js|json|php|powershell|python|ruby|rust|sh
    |shell|sql|toml|ts|typescript|xml|yaml""",
    re.VERBOSE,
)
_SETTING = r"(?:[a-z_][\w.-]*+(?::(?!\S)|[ ]?=)|\[++[\w.]++\]++(?!.*\S)).*+"
_SETTINGS = regex.compile(rf"{_SETTING}(?:\n(?:{_SETTING}|[ \t#-].*+|\r?))++")
FENCE = re.compile(r"```|~~~")


Tag = re.Match[str] | regex.Match[str]  # of a template, or of JSX


class PairedTags:
    """The tags of templates and of components in one source."""

    def __init__(self, source: str) -> None:
        self._source = source

    def end_of_code(self, tag: Tag) -> int | None:
        """Where a tag's partner ends, if its name, its language or its body shows no prose."""
        if not (named := _PAIRED_TAG.match(tag[0])) or tag[0].rstrip(" %>}").endswith("/"):
            return None
        name, argument = named.groups()
        same_name = self._by_name.get(name.partition("-")[0], [])
        index = bisect(same_name, tag.start(), key=re.Match.start)
        closing = same_name[index] if index < len(same_name) else None
        if not (closing and closing[1] and closing.start() >= tag.end()):
            return None
        body = self._source[tag.end() : closing.start()]
        holds_code = _CODE_NAME.search(name) or (
            not FENCE.search(body) and (_LANGUAGE.fullmatch(argument) or _is_all_code(body))
        )
        return closing.end() if holds_code else None

    @cached_property
    def _by_name(self) -> dict[str, list[re.Match[str]]]:
        """By a name's first word, since Hugo lets /code close code-toggle."""
        tags = defaultdict(list)
        for tag in _START_OR_END.finditer(self._source):
            tags[tag[2]].append(tag)
        return tags


def is_code_paragraph(paragraph: str) -> bool:
    """Whether a paragraph is several lines of code, which its translation would join."""
    first, _, rest = paragraph.rstrip().partition("\n")
    begins_as_code = rest and first[:1].islower() and (is_code(first) or re.match(_SETTING, first))
    return bool(begins_as_code) and _is_all_code(paragraph)


def _is_all_code(text: str) -> bool:
    """Whether all of a text's lines are code, or settings in YAML or TOML."""
    text = TEMPLATE.sub("", text).strip()
    return bool(text) and bool(_SETTINGS.fullmatch(text) or all(code_lines(text.splitlines())))
