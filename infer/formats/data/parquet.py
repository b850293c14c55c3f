"""Parquet, on pyarrow.

A Parquet file ends in an index, and cannot be added to. So each row's translations are first
written as a line of JSON, and `assemble` then merges those lines with the input's row groups.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from io import BufferedIOBase, BytesIO
from itertools import chain, islice, pairwise
from typing import Any, BinaryIO

from sampan.infer.errors import SampanError, needs_extra
from sampan.infer.formats.data.columns import (
    AnyItems,
    Columns,
    Content,
    MapKey,
    NewColumn,
    Route,
    Steps,
    new_columns,
    new_keys,
)
from sampan.infer.formats.lines import MAX_RECORD_CHARACTERS
from sampan.infer.formats.record import (
    FormatOptions,
    Record,
    Written,
    to_json,
    writing,
)
from sampan.infer.results import Translation

with needs_extra("parquet", "Reading Parquet"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

_READ_ROWS = 1024
_GROUP_ROWS, _GROUP_BYTES = 1 << 15, 1 << 26  # a larger row group is split, to keep memory flat
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)
_TYPES = {  # a translation has the type of its source
    Content.CANDIDATES: pa.list_(pa.struct([("text", pa.string()), ("score", pa.float64())])),
    Content.SCORE: pa.float64(),
    Content.FLAGS: pa.list_(pa.string()),
}
_IN_PLACE = NewColumn("", Content.TEXT, 0)  # what the input's own columns hold

# Readers believe these descriptions of the columns, and would not see a new one. Without them they
# read Parquet's own schema. Those of pandas and datasets may lack columns, and so can stay.
_RESTATED_SCHEMAS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
)


def assemble(file: BinaryIO, lines: BinaryIO, output: BinaryIO, options: FormatOptions) -> None:
    """Write the input's table again, with the translations in the lines that its records gave."""
    table = _open(file, options)
    routes = _routes(table.schema_arrow, options.columns, options)
    merge = partial(_merge, routes=routes, options=options)
    schema = merge(pa.RecordBatch.from_pylist([], table.schema_arrow), []).schema
    stale = _RESTATED_SCHEMAS if options.adds_columns else ()
    schema = schema.with_metadata(_without(table.schema_arrow.metadata, stale))
    with pq.ParquetWriter(output, schema, **_storage(table, schema)) as writer:
        # The footer may have more than the schema has.
        writer.add_key_value_metadata(_without(table.metadata.metadata, [*stale, b"ARROW:schema"]))
        for batch in _batches(table, _GROUP_ROWS, None, options):
            rows = [_nested(json.loads(line)) for line in islice(lines, len(batch))]
            writer.write_batch(merge(batch, rows))


def read_parquet(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each row, with the row's number as its line."""
    table, columns, number = _open(file, options), Columns(options), 0
    routes = _routes(table.schema_arrow, [*options.columns, *options.source_columns], options)
    needed = {name for top, *_ in routes for name in (top, *new_keys(top, options))}
    names = [name for name in table.schema_arrow.names if name in needed]
    yield Record(1, "", render=writing(""))  # so that a table with no rows has an output too
    for batch in _batches(table, _READ_ROWS, names, options):
        for row in _values(batch.to_struct_array()):
            selection = columns.select(row, number := number + 1)
            paths = list(selection.texts)
            texts = [*(text for _, text in selection.texts.values()), *selection.sources.values()]
            raw = f"{paths!r}{texts!r}\n"
            if number == table.metadata.num_rows:  # so that a change in any column is noticed
                raw = _digest(file) + raw
            if problem := _problem(texts):
                yield Record(number, raw, (), partial(_render, []), problem, row=number - 1)
            else:
                render = partial(_render, [path for path in paths for _ in options.languages])
                yield selection.record(number, raw, number - 1, paths, render)


def _without(metadata: dict[bytes, bytes] | None, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    return {key: value for key, value in (metadata or {}).items() if key not in keys}


def _render(paths: Sequence[Steps], translations: Sequence[Translation]) -> Written:
    entries = [
        (path, *(content.of(translation) for content in Content))
        for path, translation in zip(paths, translations, strict=True)
    ]
    return Written(f"{to_json(entries)}\n")


def _problem(texts: Sequence[str]) -> str | None:
    try:
        (joined := "".join(texts)).encode()
    except UnicodeEncodeError:
        return "the row has text that is not valid UTF-8."
    is_long = len(joined) > MAX_RECORD_CHARACTERS
    return f"the row has over {MAX_RECORD_CHARACTERS:,} characters of text." if is_long else None


def _digest(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _reading(options: FormatOptions) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise SampanError(
            f"{options.name} cannot be read as Parquet ({cause}). If it is in an archive, unpack "
            "it; else copy or download it again."
        ) from error


def _open(file: Any, options: FormatOptions) -> Any:
    with _reading(options):
        return pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


def _batches(table: Any, most_rows: int, names: Any, options: FormatOptions) -> Iterator[Any]:
    """The rows of the named columns, in batches that stay within a row group."""
    with _reading(options):
        for index in range(table.num_row_groups):
            group = table.metadata.row_group(index)
            fitting = 1 + group.num_rows * _GROUP_BYTES // max(group.total_byte_size, 1)
            yield from table.iter_batches(min(most_rows, fitting), [index], names, False)


def _routes(schema: Any, chosen: Sequence[str], options: FormatOptions) -> set[Route]:
    """The string columns that are chosen. The schema tells, so that all shards gain the same."""
    # A map's example has each key that a path could name: one of its steps, or all that are left.
    paths = [column.split(".") for column in (*options.columns, *options.source_columns)]
    keys = [*chain(*paths), *(".".join(path[i:]) for path in paths for i in range(len(path)))]

    def example(kind: Any) -> Any:
        if isinstance(kind, pa.StructType):
            inner = {field.name: example(field.type) for field in kind}
            return {name: value for name, value in inner.items() if value}
        if isinstance(kind, pa.MapType):
            return (item := example(kind.item_type)) and dict.fromkeys(map(MapKey, keys), item)
        if isinstance(kind, _LISTS):
            return (item := example(kind.value_type)) and AnyItems([item])
        return "text" if _is_string(kind) or kind == pa.null() else None

    columns = Columns(options)
    row = {name: {} for name in schema.names} | example(pa.struct(schema))
    routes = columns.routes(row, chosen)
    columns.require_all_seen()
    return routes


def _is_string(kind: Any) -> bool:
    return (kind.value_type if isinstance(kind, pa.DictionaryType) else kind) in _STRINGS


def _values(array: Any) -> list[Any]:
    """An array as Python's lists, dicts and strings. Other values are None, and cost nothing."""
    kind, values = array.type, list[Any]()
    if _is_string(kind):
        found = array.cast(pa.large_string()).view(pa.large_binary()).to_pylist()
        return [None if data is None else data.decode(errors="surrogateescape") for data in found]
    if isinstance(kind, pa.StructType):
        fields = [_values(array.field(index)) for index in range(kind.num_fields)]
        values = [dict(zip(kind.names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif isinstance(kind, pa.MapType):
        entries = list(zip(_keys(array), _values(array.values.field(1)), strict=True))
        values = [dict(entries[start:end]) for start, end in _bounds(array)]
    elif isinstance(kind, _LISTS):
        items = _values(array.values)
        values = [items[start:end] for start, end in _bounds(array)]
    else:
        return [None] * len(array)
    nulls = array.is_null().to_pylist()
    return [None if is_null else value for value, is_null in zip(values, nulls, strict=True)]


def _keys(array: Any) -> list[MapKey]:
    return list(map(MapKey, array.values.field(0).to_pylist()))


def _bounds(array: Any) -> Iterator[tuple[int, int]]:
    """Where each list or map of an array starts and ends among `array.values`."""
    if isinstance(array.type, pa.FixedSizeListType):
        return pairwise((array.offset + i) * array.type.list_size for i in range(len(array) + 1))
    return pairwise(array.offsets.to_pylist() if len(array) else [])


def _nested(entries: Sequence[Any]) -> dict[Any, Any]:
    """The contents of a row's translations, in dicts that nest as the row does."""
    row: dict[Any, Any] = {}
    for (*above, last), *translation in entries:
        owner = row
        for step in above:
            owner = owner.setdefault(step, {})
        owner.setdefault(last, []).append(translation)  # one for each target
    return row


def _merge(batch: Any, rows: Sequence[Any], routes: set[Route], options: FormatOptions) -> Any:
    """The batch with its rows' translations. Arrays that hold none are shared, and not copied."""

    def merged(array: Any, edits: Sequence[Any], route: Route, column: NewColumn) -> Any:
        kind = array.type
        if isinstance(kind, pa.StructType):
            fields, children = zip(*struct_members(array, edits, route), strict=True)
            return pa.StructArray.from_arrays(children, fields=fields, mask=array.is_null())
        if isinstance(kind, _LISTS):
            keys = _keys(array) if isinstance(kind, pa.MapType) else None
            inner = [None] * len(array.values)
            for edit, (start, end) in zip(edits, _bounds(array), strict=True):
                for place in range(start, end) if edit else ():
                    inner[place] = edit.get(keys[place] if keys else place - start)
            items = array.values if keys is None else array.values.field(1)
            return _with_items(array, merged(items, inner, route, column))
        values = [edit and edit[column.target][column.content] for edit in edits]
        if column.content in _TYPES:
            return pa.array(values, _TYPES[column.content])
        if kind == pa.null():
            return array
        texts = pc.coalesce(pa.array(values, pa.large_string()), array.cast(pa.large_string()))
        return (texts.dictionary_encode() if pa.types.is_dictionary(kind) else texts).cast(kind)

    def struct_members(array: Any, edits: Sequence[Any], above: Route) -> Iterator[Any]:
        for index, field in enumerate(array.type):
            child, route = array.field(index), (*above, field.name)
            if not any(chosen[: len(route)] == route for chosen in routes):
                yield field, child
                continue
            inner = [edit.get(field.name) if edit else None for edit in edits]
            is_changed = options.replace or route not in routes
            written = merged(child, inner, route, _IN_PLACE) if is_changed else child
            yield field.with_type(written.type), written
            for column in new_columns(field.name, options) if route in routes else ():
                new = merged(child, inner, route, column)
                yield pa.field(column.name, new.type), new

    whole = merged(batch.to_struct_array(), rows, (), _IN_PLACE)
    return pa.RecordBatch.from_struct_array(whole)


def _with_items(array: Any, items: Any) -> Any:
    """An array of lists or maps, with other items in the same places."""
    kind = array.type
    if isinstance(kind, pa.MapType):
        fields = [kind.key_field, kind.item_field.with_type(items.type)]
        items = pa.StructArray.from_arrays([array.values.field(0), items], fields=fields)
        kind = pa.map_(*fields, kind.keys_sorted)
    elif isinstance(kind, pa.LargeListType):
        kind = pa.large_list(kind.value_field.with_type(items.type))
    else:
        kind = pa.list_(kind.value_field.with_type(items.type), getattr(kind, "list_size", -1))
    buffers = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(array), buffers, offset=array.offset, children=[items])


def _storage(table: Any, schema: Any) -> dict[str, Any]:
    """The writer's options that keep the input's compression, and Spark's old timestamps."""
    if not table.num_row_groups:
        return {}
    group = table.metadata.row_group(0)
    columns = [group.column(index) for index in range(group.num_columns)]
    codecs = {
        column.path_in_schema: column.compression.replace("UNCOMPRESSED", "NONE")
        for column in columns
    }

    def codec(path: str) -> str:
        """A new column's path is closest to that of its source."""
        return str(codecs.get(path) or codecs[get_close_matches(path, codecs, 1, 0)[0]])

    pq.write_table(schema.empty_table(), empty := BytesIO())  # to learn the output's paths
    paths = [column.path for column in pq.ParquetFile(empty).schema]
    return {
        "compression": {path: codec(path) for path in paths},
        "use_deprecated_int96_timestamps": any(
            column.physical_type == "INT96" for column in columns
        ),
    }
