"""The front matter of a Markdown file, in YAML or TOML, with the values that readers see."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import regex
import yaml

from sampan.infer.formats.documents.document import Edit, LimitError, Segment, edited
from sampan.infer.formats.documents.html.bilingual import both_ways
from sampan.infer.formats.record import to_json

# By their paths in lower case, without the positions in lists, and without _ or - in a key.
_SHOWN = re.compile(
    r"""(?:link|menu|nav|short|sub|sidebar|page|seo|meta)?title | (?:sidebar|pagination)label
      | (?:meta|short)?description | abstract | excerpt | headline | lead | summary | tagline
      | (?:banner|features|hero|seo|sidebar) (?:\.\w+)*
        \.(?:description|details|label|tagline|text|title)
    """,
    re.VERBOSE,
)
_NAMES_TITLE = ("parent", "grand_parent")  # another page's, which must go on matching it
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


def front_matter(source: str, bilingual: bool = False) -> list[Segment]:
    """The segments of the front matter at a file's start. Each value to translate is one."""
    if not (found := _YAML.match(source) or _TOML.match(source)):
        return []
    if len(found[0]) > _MAX_CHARACTERS:
        raise LimitError(f"front matter of over {_MAX_CHARACTERS:,} characters.", "")
    read = _yaml_edits if found.re is _YAML else _toml_edits
    before = "\n" * source.count("\n", 0, found.start(1))  # so that errors name the file's lines
    offset = found.start(1) - len(before)
    try:
        edits = [edit for edit in read(before + found[1]) if edit.text.strip()]
    except (ValueError, RecursionError) as error:
        return [Segment(found[0], problem=f"the front matter is not valid: {error}.")]
    segments, position = [], 0
    for edit in edits:
        start, end = edit.start + offset, edit.end + offset
        edit = edit.moved(-edit.start)
        value = edited(source[start:end], both_ways([edit]) if bilingual else [edit])
        segments += [Segment(source[position:start]), value]
        position = end
    return [*segments, Segment(source[position : found.end()])]


def _is_shown(path: Sequence[str], value: str) -> bool:
    if path[0] in _NAMES_TITLE:
        return len(path) == 1 and not value.islower()  # which would be an id
    return bool(_SHOWN.fullmatch(re.sub("[_-]", "", ".".join(path).lower())))


def _yaml_edits(source: str) -> Iterator[Edit]:
    try:
        for path, scalar in _values(yaml.parse(source, yaml.CSafeLoader)):
            if path and _is_shown(path, scalar.value) and _is_text(scalar):
                assert scalar.start_mark
                assert scalar.end_mark
                start = scalar.start_mark.index
                end = start + len(source[start : scalar.end_mark.index].rstrip())
                anchor = f"&{scalar.anchor} " if scalar.anchor else ""
                is_in_brackets = source[end:].lstrip(" ").startswith((",", "]", "}"))
                quote = partial(_yaml_value, anchor, not (scalar.style or is_in_brackets))
                yield Edit(start, end, scalar.value, quote)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem}, on line {line}") from None
    except yaml.YAMLError:
        raise ValueError("it has a character that YAML forbids") from None


def _values(
    events: Iterator[yaml.Event],
    path: tuple[str, ...] = (),
    is_mapping: bool = False,
    depth: int = 0,
) -> Iterator[tuple[tuple[str, ...], yaml.ScalarEvent]]:
    """Each scalar value with the keys that lead to it, up to the end of the present collection."""
    if depth > _MAX_DEPTH:
        raise LimitError(f"front matter that nests more than {_MAX_DEPTH} deep.", "")
    key, is_key = "", is_mapping
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            return
        inner = (*path, key) if is_mapping else path
        if isinstance(event, yaml.CollectionStartEvent):
            yield from _values(events, inner, isinstance(event, yaml.MappingStartEvent), depth + 1)
        elif isinstance(event, yaml.ScalarEvent) and not is_key:
            yield inner, event
        key = getattr(event, "value", "") if is_key else ""
        is_key = is_mapping and not is_key


def _is_text(scalar: yaml.ScalarEvent) -> bool:
    return not scalar.tag and bool(scalar.style or _is_plain(scalar.value.partition("\n")[0]))


def _is_plain(text: str) -> bool:
    """Whether YAML reads the text, without quotation marks, as that text."""
    with suppress(yaml.YAMLError, ValueError):
        return text[:1] not in "[{" and yaml.load(f"key: {text}", yaml.CSafeLoader) == {"key": text}
    return False


def _yaml_value(anchor: str, was_plain: bool, text: str) -> str:
    return anchor + (text if was_plain and _is_plain(text) else _quoted(text))


def _toml_edits(source: str) -> Iterator[Edit]:
    values = tomllib.loads(source)
    for found in _TOML_TOKEN.finditer(source):
        if found[3]:  # a table, after which no key is the page's own
            return
        if isinstance(text := values.get(found[1]), str) and _is_shown([found[1]], text):
            yield Edit(*found.span(2), text, _quoted)


def _quoted(text: str) -> str:
    """A string as both YAML and TOML read it."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(text))
