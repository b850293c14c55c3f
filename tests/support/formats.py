"""A file through its format alone, with any function as the translator."""

import io

from hypothesis import strategies as st

from sampan.infer import Translation
from sampan.infer.formats import read_records
from sampan.infer.formats.record import FormatOptions

HOSTILE = "<b>*|\"\\ '}],\n\t&"
TEXTS = st.text(st.characters(codec="utf-8"), max_size=6) | st.text(HOSTILE, max_size=4)


def hostile(text):
    return f"{HOSTILE}{text}"


def rewritten(content, format_name, translate=str, **options):
    """The bytes that a file's records write."""
    reading = FormatOptions("a", format_name, language="de", **options)
    records = read_records(io.BufferedReader(io.BytesIO(content)), reading)
    return b"".join(
        record.written([Translation(translate(text)) for text in record.texts]).data
        for record in records
    )


def mapped(value, translate):
    """Nested data with each string translated in its place."""
    if isinstance(value, dict):
        return {key: mapped(inner, translate) for key, inner in value.items()}
    if isinstance(value, list):
        return [mapped(inner, translate) for inner in value]
    return translate(value) if isinstance(value, str) else value
