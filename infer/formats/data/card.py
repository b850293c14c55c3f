"""A data set's card, whose front matter lists its features for the datasets library.

That library refuses files that have other columns, so the list must gain the new ones.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import yaml

from sampan.infer.errors import SampanError
from sampan.infer.formats.data.columns import AnyItems, Columns, Content, Route, new_columns
from sampan.infer.formats.lines import KEEP_BYTES
from sampan.infer.formats.record import FormatOptions, Record, writing

_CARD, _OLDER_CARD = "README.md", "dataset_infos.json"
_MAX_BYTES = 10_000_000
_FRONT_MATTER = re.compile(r"\ufeff?\s*---[ \t]*\r?\n((?:.*\n)*?)---")
_INFO = re.compile(r"^dataset_info:.*\n(?:[ \t\r#-].*\n|\n)*", re.MULTILINE)  # up to another key
_LISTS = ("list", "large_list", "sequence")

# A feature is a name and one of: dtype, for a value; struct, for more features; or a list's key,
# for the same as a struct, a dtype's name, or a feature that has no name.
_Feature = dict[str, Any]


def lists_features(path: Path) -> bool:
    """Whether a file is a card that lists features."""
    if path.name not in (_CARD, _OLDER_CARD):
        return False
    with suppress(OSError), path.open("rb") as file:  # copying it will say what is wrong
        source = file.read(_MAX_BYTES).decode(errors=KEEP_BYTES)
        if path.name == _OLDER_CARD:
            return '"features"' in source
        info = _find_info(source)
        return bool(info and "features" in info[0])
    return False


def read_card(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """One record, which has no texts, and writes the card with the new columns."""
    source = file.read().decode(errors=KEEP_BYTES)
    is_older = Path(options.name).name == _OLDER_CARD
    try:
        updated = _without_features(source) if is_older else _with_new_features(source, options)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        problem = "its list of features cannot be read, so it cannot gain the new columns."
        yield Record(1, source, render=writing(source), problem=problem)
    else:
        yield Record(1, source, render=writing(updated))


def _without_features(source: str) -> str:
    """An older card lies beside Parquet files, which describe themselves."""
    infos = json.loads(source)
    for info in infos.values():
        info.pop("features", None)
    return json.dumps(infos, indent=2)


def _find_info(source: str) -> re.Match[str] | None:
    front_matter = _FRONT_MATTER.match(source)
    return front_matter and _INFO.search(source, *front_matter.span(1))


def _with_new_features(source: str, options: FormatOptions) -> str:
    found = _find_info(source)
    if not found:
        return source
    info = yaml.safe_load(found[0])["dataset_info"]
    if isinstance(info, list):  # one for each configuration
        updated: Any = [_updated(configuration, options) for configuration in info]
    else:
        updated = _updated(info, options)
    if updated == info:
        return source
    line_end = "\r\n" if "\r\n" in found[0] else "\n"
    written = yaml.safe_dump(
        {"dataset_info": updated}, sort_keys=False, allow_unicode=True, line_break=line_end
    )
    return source[: found.start()] + written + source[found.end() :]


def _updated(info: dict[str, Any], options: FormatOptions) -> dict[str, Any]:
    if not info.get("features"):
        return info
    if options.n_best:  # candidates have another shape in each format, so the files must tell
        return {key: value for key, value in info.items() if key != "features"}
    try:
        routes = Columns(options).routes(_example({"struct": info["features"]}), options.columns)
    except SampanError:  # a name is taken, which the data's own files will say
        return info
    return info | {"features": _extended(info["features"], (), routes, options)}


def _content(feature: _Feature) -> tuple[str, Any]:
    """A feature's kind, and what is of that kind. Parallel texts are a struct of languages."""
    kind = next(key for key in ("struct", *_LISTS, "dtype") if key in feature)
    content = feature[kind]
    if kind == "dtype" and isinstance(content, dict) and "translation" in content:
        languages = content["translation"]["languages"]
        return "struct", [{"name": language, "dtype": "string"} for language in languages]
    return kind, content


def _example(feature: _Feature) -> Any:
    """A value of a feature that has a text wherever one can be."""
    kind, content = _content(feature)
    if isinstance(content, list) and kind == "sequence":  # it is stored as a struct of lists
        return {member["name"]: AnyItems([_example(member)]) for member in content}
    if isinstance(content, list):
        inner: Any = {member["name"]: _example(member) for member in content}
    elif isinstance(content, dict) and content.keys() & {"struct", "dtype", *_LISTS}:
        inner = _example(content)
    else:
        inner = "text" if content in ("string", "large_string", "string_view") else None
    return AnyItems([inner]) if kind in _LISTS else inner


def _extended(
    features: list[_Feature], above: Route, routes: Collection[Route], options: FormatOptions
) -> list[_Feature]:
    """The features, with the new ones after each that is translated."""
    extended = []
    for feature in features:
        route = (*above, feature["name"])
        if route in routes:
            extended.append(feature)
            for column in new_columns(feature["name"], options):
                new = _holding(column.content, feature, options.described_format)
                extended.append(new | {"name": column.name})
        elif any(other[: len(route)] == route for other in routes):
            extended.append(_with_extended_members(feature, route, routes, options))
        else:
            extended.append(feature)
    return extended


def _holding(held: Content, feature: _Feature, data_format: str) -> _Feature:
    """A feature with the lists of one that has texts, and another content in place of those."""
    kind, content = _content(feature)
    if kind in _LISTS and isinstance(content, dict):
        return feature | {kind: _holding(held, content, data_format)}
    if held is Content.SCORE:
        return feature | {kind: "float64"}
    if held is Content.TEXT or data_format in ("csv", "tsv"):  # where flags are one string
        return dict(feature)
    flags = {"sequence": "string"}  # the name that every version of the library reads
    if kind in _LISTS:
        return feature | {kind: flags}
    return {key: value for key, value in feature.items() if key != kind} | flags


def _with_extended_members(
    feature: _Feature, route: Route, routes: Collection[Route], options: FormatOptions
) -> _Feature:
    kind, content = _content(feature)
    others = {key: value for key, value in feature.items() if key not in (kind, "dtype")}
    if isinstance(content, list):
        return others | {kind: _extended(content, route, routes, options)}
    return others | {kind: _with_extended_members(content, route, routes, options)}
