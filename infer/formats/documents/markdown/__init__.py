"""Markdown: CommonMark, with what GitHub and site generators add to it."""

from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase

from sampan.infer.formats.documents.document import Segment, read_document
from sampan.infer.formats.documents.markdown.body import Body
from sampan.infer.formats.documents.markdown.front_matter import front_matter
from sampan.infer.formats.record import FormatOptions, Record


def read_markdown(file: BufferedIOBase, options: FormatOptions) -> Iterator[Record]:
    """A record for each value of the front matter, and each paragraph, heading and cell."""
    parse = partial(_parse, options)
    return read_document(file, options, parse, signs="\n\r|*_~`$[<>&\\{")


def _parse(options: FormatOptions, source: str) -> list[Segment]:
    segments = front_matter(source, options.bilingual)
    head = "".join([segment.raw for segment in segments])
    return segments + Body(source[len(head) :], head, options).segments
