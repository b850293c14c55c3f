"""Reading and writing a file's records in memory, with no model."""

import io

from sampan.infer import Translation
from sampan.infer.formats import read_records
from sampan.infer.formats.record import FormatOptions


def records(content, format_name, **options):
    file = io.BufferedReader(io.BytesIO(content.encode(errors="surrogateescape")))
    return list(read_records(file, FormatOptions("a", format_name, **options)))


def texts(content, format_name, **options):
    """The texts that would be translated, apart from blank lines."""
    found = records(content, format_name, **options)
    return [text for record in found for text in record.texts if text]


def written(content, format_name, translate=str, **options):
    """The output, if `translate` were the whole translator."""
    found = records(content, format_name, **options)
    assert "".join(record.raw for record in found) == content.removeprefix("\ufeff")
    parts = (
        own.written([Translation(translate(text)) for text in own.texts]).data for own in found
    )
    return b"".join(parts).decode(errors="surrogateescape")
