"""Columns: following a path such as messages.*.content to its texts, and naming the new ones."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache, reduce
from itertools import groupby, islice, zip_longest
from operator import getitem
from typing import Any, NamedTuple

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats.record import (
    FormatOptions,
    Place,
    Record,
    Render,
    Untranslated,
    dotted,
    rounded,
    scored,
)
from sampan.infer.results import Translation

MAX_STEPS = 100

Steps = tuple[str | int, ...]  # keys and indices, from a record down to a value
Route = tuple[str, ...]  # the keys alone, which lead to a column through any lists

_MOST_NAMES = 100
_MOST_NAMES_SHOWN = 30
_ABSENT = object()
_NO_KEY = Message("a string has no key for its translation. Add {replace:True}.")
_NO_KEY_FOR_SCORE = "a string has no key for its score. Make each record an object."


class MapKey(str):
    """A key of a Parquet map. Like a list's index, it can gain no neighbour."""


class AnyItems(list[Any]):
    """A list in an example of a schema. It has its one item at every index."""

    def __len__(self) -> int:
        return sys.maxsize

    def __getitem__(self, index: Any) -> Any:
        return next(iter(self))


class Content(IntEnum):
    """What a new column holds. Parquet's partial files store the values in this order."""

    TEXT = 0
    CANDIDATES = 1
    SCORE = 2
    FLAGS = 3

    def of(self, translation: Translation) -> Any:
        """That part of a translation, as a JSON value."""
        if self is Content.TEXT:
            return translation.text
        if self is Content.CANDIDATES:
            return scored(translation)
        if self is Content.SCORE:
            return rounded(translation.score)
        return [flag.value for flag in translation.flags]


class NewColumn(NamedTuple):
    """A column, or a key of nested data, that is added after a translated one."""

    name: str
    content: Content
    target: int  # the place of its language among the job's


class Selection(NamedTuple):
    """What the columns chose in one record."""

    texts: dict[Steps, tuple[str, str]]  # each with its column first
    untranslated: dict[Untranslated, int]
    sources: dict[Steps, str]  # of the texts, if those are translations to score

    def record(
        self, line: int, raw: str, row: int, paths: Sequence[Steps], render: Render
    ) -> Record:
        """The record that has the texts at some of its paths."""
        texts, held = [self.texts[path][1] for path in paths], []
        if self.sources:
            texts, held = [self.sources[path] for path in paths], texts
        places = [Place(self.texts[path][0], path) for path in paths]
        return Record(line, raw, texts, render, None, places, self.untranslated, held=held, row=row)


class _Found(NamedTuple):
    """A value at the end of a path."""

    steps: Steps
    value: Any
    open_steps: Steps  # those that the path does not name, which a source and a translation share


class Columns:
    """A file's columns. It selects their texts, and knows which no record has had yet."""

    def __init__(self, options: FormatOptions) -> None:
        self._options = options
        self._unseen = dict.fromkeys([*options.source_columns, *options.columns] or [""])
        self._names: dict[str, None] = {}

    def select(self, value: Any, line: int) -> Selection:
        """The texts of a record. Too deep is RecursionError."""
        options = self._options
        texts: dict[Steps, tuple[str, str]] = {}
        sources: dict[Steps, str] = {}
        without_text = set()
        for column, source_column in zip_longest(options.columns, options.source_columns):
            unpaired = self._sources(value, source_column, line) if source_column else {}
            for found in self._find(value, column, line):
                source = unpaired.pop(found.open_steps, None)
                if not isinstance(found.value, str) or (source_column and not source):
                    without_text.add(found.steps)
                elif found.steps not in texts:
                    texts[found.steps] = column, found.value
                    if source:
                        sources[found.steps] = source.value
            if unpaired:
                without_text.update(source.steps for source in unpaired.values())
        if value and self._unseen and len(self._names) < _MOST_NAMES:
            self._names |= dict.fromkeys(islice(_names(value), _MOST_NAMES))
            if not options.columns:
                self.require_all_seen()
        if options.adds_columns:
            self._require_room(value, texts, line)
        return Selection(texts, fields_without_text(len(without_text)), sources)

    def routes(self, example: Any, columns: Sequence[str]) -> set[Route]:
        """What some of its columns choose in a schema, given a record that is an example of it."""
        self.select(example, 1)
        chosen = (found for column in columns for found in self._find(example, column, 1))
        paths = [found.steps for found in chosen if isinstance(found.value, str)]
        return {tuple(step for step in path if type(step) is str) for path in paths}

    def require_all_seen(self) -> None:
        """Refuse a column that no record had."""
        if self._unseen and self._names:
            raise no_such_column(self._options.name, next(iter(self._unseen)), list(self._names))

    def _sources(self, value: Any, column: str, line: int) -> dict[Steps, _Found]:
        chosen = self._find(value, column, line)
        return {found.open_steps: found for found in chosen if isinstance(found.value, str)}

    def _find(self, value: Any, column: str, line: int) -> Iterator[_Found]:
        """The values of a column in a record. Only an end of its path shows that it exists."""
        for found in self._follow(value, column, (), (), line):
            if found.value is not _ABSENT and not isinstance(found.value, dict):
                self._unseen.pop(column, None)
            yield found

    def _follow(
        self, value: Any, path: str, steps: Steps, open_steps: Steps, line: int
    ) -> Iterator[_Found]:
        """The values at the end of a path. A list there stands for its items."""
        if len(steps) > MAX_STEPS:
            raise RecursionError
        first, _, rest = path.partition(".")
        onward: Iterable[tuple[str | int, Any]] = ()
        if first == "**":
            if rest or isinstance(value, str):
                here = self._follow(value, rest, steps, open_steps, line)
                yield from (found for found in here if found.value is not _ABSENT)
            onward, rest = _items(value), path
        elif isinstance(value, list) and not path:
            onward = _items(value)
        elif not path or (path == "*" and not steps and isinstance(value, str)):
            yield _Found(steps, value, open_steps)
        elif first == "*" and isinstance(value, dict | list):
            onward = _items(value)
        elif isinstance(value, list) and first.isdecimal() and int(first) < len(value):
            onward = [(int(first), value[int(first)])]
        elif isinstance(value, dict) and not rest and path in value:  # the usual case, quickly
            onward = [(key, value[key]) for key in value if key == path]  # which may be a MapKey
        elif isinstance(value, dict) and (keys := matching(path, value) or matching(first, value)):
            if len(keys) > 1:
                raise self._error(line, f"both '{keys[0]}' and '{keys[1]}' match '{path}'.")
            if rest and matching(path, keys):  # the key itself holds dots
                rest = ""
            onward = [(keys[0], value[keys[0]])]
        else:
            yield _Found((*steps, first), _ABSENT, open_steps)
        for step, inner in onward:
            opened = (*open_steps, step) if first in ("", "*", "**") else open_steps
            yield from self._follow(inner, rest, (*steps, step), opened, line)

    def _require_room(self, value: Any, paths: Iterable[Steps], line: int) -> None:
        """Each text needs a key for its translation to stand beside, and a free new key."""
        for field, _ in groupby(paths, field_of):
            if not field:
                raise self._error(line, _NO_KEY_FOR_SCORE if self._options.scores else _NO_KEY)
            owner = reduce(getitem, field[:-1], value)
            taken = owner.keys() & new_keys(str(field[-1]), self._options)
            if taken and self._options.language:
                raise self._error(line, f"it already has '{min(taken)}'. Rename or remove that.")

    def _error(self, line: int, problem: str) -> SampanError:
        return SampanError.format("{}, line {}: {}", self._options.name, line, problem)


def matching(column: str, names: Iterable[str]) -> list[str]:
    """The names that are `column` exactly, or else apart from case and outer spaces."""
    folded = column.strip().casefold()
    near = [name for name in names if name.strip().casefold() == folded]
    return [name for name in near if name == column] or near


def no_such_column(file: str, missing: str | None, names: Sequence[str]) -> SampanError:
    """The error for a column that a file lacks, or for none given."""
    shown = ", ".join(name[:40] for name in names[:_MOST_NAMES_SHOWN]) or "none"
    if len(names) > _MOST_NAMES_SHOWN:
        shown += ", ..."
    if missing:
        return SampanError(f"{file} has no column '{missing}'. It has: {shown}.")
    message = "{} needs {column}, to say what to translate. It has: {}."
    return SampanError.format(message, file, shown)


def translated_key(key: str, language: str) -> str:
    """The name of the new column that has the translation of `key`."""
    return f"{key}_{language}"


def new_columns(key: str, options: FormatOptions) -> Sequence[NewColumn]:
    """The columns that follow `key`. They are named after the one that has its translation."""
    languages = () if options.replace else tuple(options.languages)
    return _new_columns(key, languages, bool(options.n_best), options.scores)


@lru_cache(maxsize=1024)  # nested data asks for each field of each record
def _new_columns(
    key: str, languages: tuple[str, ...], has_candidates: bool, has_scores: bool
) -> Sequence[NewColumn]:
    """Without `languages`, the translation is in the place of its source."""
    endings = {Content.TEXT: ""} if languages else {}
    if has_candidates:
        endings[Content.CANDIDATES] = "_candidates"
    if has_scores:
        endings |= {Content.SCORE: "_score", Content.FLAGS: "_flags"}
    names = [translated_key(key, language) for language in languages] or [key]
    return tuple(
        NewColumn(name + ending, content, target)
        for target, name in enumerate(names)
        for content, ending in endings.items()
    )


def new_keys(key: str, options: FormatOptions) -> list[str]:
    """The names of the columns that follow `key`."""
    return [column.name for column in new_columns(key, options)]


def for_each_target(record: Record, options: FormatOptions) -> Record:
    """The record with each of its texts repeated, once for each target."""
    if not options.other_languages:
        return record
    languages = options.languages
    return record._replace(
        texts=[text for text in record.texts for _ in languages],
        places=[place._replace(language=code) for place in record.places for code in languages],
    )


def fields_without_text(count: int) -> dict[Untranslated, int]:
    """What a record leaves untranslated, if its columns chose so many fields that hold no text."""
    return {Untranslated.NO_TEXT: count} if count else {}


def field_of(steps: Steps) -> Steps:
    """The steps to the key that holds a text, directly or in a list. That key gains a neighbour."""
    while steps and type(steps[-1]) is not str:
        steps = steps[:-1]
    return steps


def _items(value: Any) -> Iterable[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def _names(value: Any, steps: Steps = ()) -> Iterator[str]:
    """The paths in a value, to list in a message."""
    if not (value and isinstance(value, dict | list)) or len(steps) > 8:
        yield dotted(steps) or "**"
        return
    for step, inner in value.items() if isinstance(value, dict) else [("*", value[0])]:
        yield from _names(inner, (*steps, step))
