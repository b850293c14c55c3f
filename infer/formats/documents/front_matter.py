"""The front matter of a Markdown file, in YAML or TOML. Only two of its values are translated."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import regex
import yaml

from sampan.infer.formats.documents.document import Edit, LimitError, Segment, edited
from sampan.infer.formats.record import to_json

_KEYS = ("title", "description")
_MAX_CHARACTERS = 100_000
_MAX_DEPTH = 50

# Without a key after them, three dashes are a thematic break.
_YAML = regex.compile(
    r"\s*+---[ \t]*\r?\n"
    r"(?=(?:[ \t]*+(?:#.*+)?\r?\n)*+[ \t]*+[^\s:#][^:\n]*+(?::\S[^:\n]*+)*+:\s)"
    r"((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)"
)
_TOML = re.compile(r"\s*+\+\+\+[ \t]*\r?\n((?:.*\n)*?)\+\+\+[ \t]*(?:\r?\n|\Z)")
_TOML_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*+"|'[^']*+\''''
_TOML_TOKEN = regex.compile(
    rf"""^[ \t]*+["']?(\w+)["']?[ \t]*=[ \t]*({_TOML_STRING})|{_TOML_STRING}|#[^\n]*"""
    r"""|^[ \t]*+(\[)(?=[^,\n]*+$)""",
    re.MULTILINE | re.DOTALL,
)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def front_matter(source: str) -> Segment:
    """The front matter at the start of a file. It is empty if there is none."""
    if not (found := _YAML.match(source) or _TOML.match(source)):
        return Segment("")
    if len(found[0]) > _MAX_CHARACTERS:
        raise LimitError(f"front matter of over {_MAX_CHARACTERS:,} characters.", "")
    read = _yaml_edits if found.re is _YAML else _toml_edits
    before = "\n" * source.count("\n", 0, found.start(1))  # so that errors name the file's lines
    offset = found.start(1) - len(before)
    try:
        edits = [edit.moved(offset) for edit in read(before + found[1]) if edit.text.strip()]
    except (ValueError, RecursionError) as error:
        return Segment(found[0], problem=f"the front matter is not valid: {error}.")
    return edited(found[0], edits)


def _yaml_edits(source: str) -> Iterator[Edit]:
    depth, nodes, key = 0, 0, None  # the nodes of the outermost mapping: keys and values in turn
    try:
        for event in yaml.parse(source, yaml.SafeLoader):
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                nodes += 1
                if nodes % 2:
                    key = getattr(event, "value", None)
                elif key in _KEYS and isinstance(event, yaml.ScalarEvent) and _is_text(event):
                    assert event.start_mark
                    assert event.end_mark
                    start = event.start_mark.index
                    end = start + len(source[start : event.end_mark.index].rstrip())
                    anchor = f"&{event.anchor} " if event.anchor else ""
                    quote = partial(_yaml_value, anchor, not event.style)
                    yield Edit(start, end, event.value, quote)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise LimitError(f"front matter that nests more than {_MAX_DEPTH} deep.", "")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem}, on line {line}") from None
    except yaml.YAMLError:
        raise ValueError("it has a character that YAML forbids") from None


def _is_text(scalar: yaml.ScalarEvent) -> bool:
    return not scalar.tag and bool(scalar.style or _is_plain(scalar.value.partition("\n")[0]))


def _is_plain(text: str) -> bool:
    """Whether YAML reads the text, without quotation marks, as that text."""
    with suppress(yaml.YAMLError, ValueError):
        return text[:1] not in "[{" and yaml.safe_load(f"key: {text}") == {"key": text}
    return False


def _yaml_value(anchor: str, was_plain: bool, text: str) -> str:
    return anchor + (text if was_plain and _is_plain(text) else _quoted(text))


def _toml_edits(source: str) -> Iterator[Edit]:
    values = tomllib.loads(source)
    for found in _TOML_TOKEN.finditer(source):
        if found[3]:  # a table, after which no key is the page's own
            return
        if found[1] in _KEYS and isinstance(text := values.get(found[1]), str):
            yield Edit(*found.span(2), text, _quoted)


def _quoted(text: str) -> str:
    """A string as both YAML and TOML read it."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(text))
