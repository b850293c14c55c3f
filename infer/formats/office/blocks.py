"""What a zipped format finds in its container, as records, and the output that is made of them.

A zip file ends in an index, and cannot be added to. So each record first writes a line of JSON.
`assemble` then gives each block the translations in its line. It finds the same blocks again,
unless there was room to hold them.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple

from sampan.infer.formats.documents.document import require_document_options
from sampan.infer.formats.lines import KEEP_BYTES, MAX_RECORD_CHARACTERS
from sampan.infer.formats.office.container import Container
from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Place,
    Record,
    Untranslated,
    Written,
    marked_of,
    to_json,
    writing,
)
from sampan.infer.results import Translation
from sampan.infer.text.marked import Kind, Marked, Text

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Block(NamedTuple):
    """A paragraph, a cell or the like, in a tree that `Container.xml` gave."""

    part: str  # where a reader would look for it, such as "slide 3"
    texts: Sequence[Text] = ()
    # Changes the tree. Each translation has its source's spans, and only characters that XML
    # allows. It is called once all blocks have been found, in their order, and also without texts.
    put: Callable[[Sequence[Marked]], None] | None = None
    untranslated: Mapping[Untranslated, int] = {}
    places: Sequence[Place] = ()
    markup: Sequence[str] = ()  # as a record's
    limit: int | None = None  # of a translation's length, in UTF-16's units as Office counts


class Member(NamedTuple):
    """A member that has a format of its own, such as HTML. It becomes what its records write."""

    part: str
    name: str
    read: Callable[[], Iterable[Record]]


# A zipped format. It finds the same things each time, in the order in which they are read.
Contents = Callable[[Container, FormatOptions], Iterable[Block | Member]]


def read(contents: Contents, file: BinaryIO, options: FormatOptions) -> Iterator[Record]:
    """A record for each block, and those of each member. A block with texts counts as a line."""
    require_document_options(options)
    container = Container(file, options.name)
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    size, line = file.tell(), 1
    yield Record(line, digest, render=writing(""))  # so that a change to any member is noticed
    found = list(contents(container, options))
    container.verify()
    held = partial(_put_and_write, container, found) if options.is_only_file else None
    for index, item in enumerate(found):
        for record in [_block_record(item)] if isinstance(item, Block) else _member_records(item):
            file.seek(size * index // len(found))  # a job takes this for its progress
            # A job resumes after so many characters, so each record that others follow has some.
            raw = record.raw or ("" if item is found[-1] and isinstance(item, Block) else " ")
            yield record._replace(line=line, raw=raw, location=item.part, assemble=held)
            held = None  # one record is enough
            line += record.raw.count("\n")


def assemble(
    contents: Contents, file: BinaryIO, lines: BinaryIO, output: BinaryIO, options: FormatOptions
) -> None:
    """Write the input again, with the translations in the lines that its records gave."""
    container = Container(file, options.name)
    _put_and_write(container, list(contents(container, options)), file, lines, output)


def _put_and_write(
    container: Container,
    found: Sequence[Block | Member],
    file: BinaryIO,
    lines: BinaryIO,
    output: BinaryIO,
) -> None:
    container.reopen(file)
    blocks = (item for item in found if isinstance(item, Block))
    members = defaultdict[str, bytearray](bytearray)
    for entry in map(json.loads, lines):
        if isinstance(entry, dict):
            members[entry["member"]] += entry["text"].encode(errors=KEEP_BYTES)
        elif (block := next(blocks)).put:
            block.put(list(map(_decoded, block.texts, entry)))
    container.write(output, {name: bytes(data) for name, data in members.items()})


def _block_record(block: Block) -> Record:
    raw = f"{[*map(str, block.texts)]!r}\n" if block.texts else ""
    render = partial(_render_block, block._replace(put=None))  # which would keep its tree alive
    record = Record(
        0,
        raw,
        block.texts,
        render,
        places=block.places,
        untranslated=block.untranslated,
        markup=block.markup,
    )
    if any(len(text) > MAX_RECORD_CHARACTERS for text in block.texts):
        problem = f"{block.part} has a block of over {MAX_RECORD_CHARACTERS:,} characters."
        copy = writing(to_json([None] * len(block.texts)) + "\n")
        return record._replace(texts=(), render=copy, problem=problem)
    return record


def _member_records(member: Member) -> Iterator[Record]:
    for record in member.read():
        yield record._replace(render=partial(_render_member, member.name, record))


def _render_member(name: str, record: Record, translations: Sequence[Translation]) -> Written:
    written = record.written(translations)
    return written._replace(text=to_json({"member": name, "text": written.text}) + "\n")


def _render_block(block: Block, translations: Sequence[Translation]) -> Written:
    """For each text, its translation's strings and the indices of its spans; or null, to stay."""
    entries, flags = list[list[str | int] | None](), {}
    for index, (text, translation) in enumerate(zip(block.texts, translations, strict=True)):
        source, translated = Marked.of(text), marked_of(translation)
        if not translation.text.strip():
            entries.append(None)
        elif block.limit and len(translation.text.encode("utf-16-le", "replace")) > 2 * block.limit:
            entries.append(None)
            flags[index] = FormatFlag.TOO_LONG
        elif _has_spans_of(source, translated):
            indices = {span: at for at, span in enumerate(source.spans)}
            entries.append(
                [
                    NOT_IN_XML.sub("", part) if isinstance(part, str) else indices[part]
                    for part in translated.parts()
                ]
            )
        else:
            entries.append(None)
            flags[index] = FormatFlag.MARKUP
    return Written(to_json(entries) + "\n", flags)


def _has_spans_of(source: Marked, translated: Marked) -> bool:
    """Whether a translation has each span of its source once, with its pairs well nested."""
    if source.spans == translated.spans:
        return True
    wanted, found = ([span for span in text.spans if span.number] for text in (source, translated))
    unclosed: list[int] = []
    for span in found:
        if span.kind is Kind.OPENING:
            unclosed.append(span.number)
        elif span.kind is Kind.CLOSING and (not unclosed or unclosed.pop() != span.number):
            return False
    return Counter(wanted) == Counter(found)


def _decoded(text: Text, entry: Sequence[str | int] | None) -> Marked:
    source = Marked.of(text)
    if entry is None:
        return source
    return Marked.of(*(part if isinstance(part, str) else source.spans[part] for part in entry))
