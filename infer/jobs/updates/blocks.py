"""A document as blocks, with the layout between them, and the hashes by which they are compared."""

import hashlib
import html
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sampan.infer.formats import format_of
from sampan.infer.formats.data.columns import field_of, new_keys
from sampan.infer.formats.record import Excerpt, FormatOptions, Record
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.journal import Trace
from sampan.infer.jobs.updates.ledger import Entry
from sampan.infer.results import Translation
from sampan.infer.text.marked import SLOT, Text
from sampan.infer.writing.scripts import UNSPACED_LETTERS

SKETCH_BITS = 128

_CACHED = 4096  # enough for a page, whose sketches are made again when it is read back

_WORD = re.compile(rf"[^\W{UNSPACED_LETTERS}]+|\w")
_SPACES = re.compile(r"[ \t\r\n]+")  # a no-break space is a part of the text
# What a formatter may change: space, quoting and escaping, and the marks that begin a line.
_STYLE = re.compile(r"""^[ \t>]+|[\s\ufeff"'\\|]|/(?=>)""", re.MULTILINE)
_LINE_MARKS = re.compile(r"^(?:[ \t>*+#|=:_~`-]|\d+[.)](?!\S))+", re.MULTILINE)
_RANK = re.compile(r"^(?:(#++)|[ \t]++(?:[-*+]|\d++[.)])) ++\Z")  # of a heading, or an inner item
_NO_PART_OF_PREFIX = re.compile(r"[\s\d\ufeff]")


class Block(NamedTuple):
    """What is kept or translated as one: a paragraph, a catalogue's entry, a string of JSON."""

    record: int  # the number of its record
    first: int  # the index there of its first text
    texts: Sequence[Text]
    key: str = ""  # what names it, where the order of blocks says little
    markup: Sequence[str] = ()
    excerpt: Excerpt | None = None  # if its source can be copied into another version of the file
    layout: str = ""  # all that follows such a block, up to the next
    held: Sequence[str] = ()

    @property
    def start(self) -> tuple[int, int]:
        """Where its first text is, among those of the document."""
        return self.record, self.first

    @property
    def source(self) -> str:
        """The block as its file has it, if that can be copied."""
        return self.excerpt.source if self.excerpt else ""

    @property
    def is_entry(self) -> bool:
        """Whether it is a catalogue's entry: named by its source, and merged by its format."""
        return bool(self.excerpt and self.key)


def blocks_of(records: Sequence[Record], options: FormatOptions) -> list[Block]:
    """A document's blocks. The first is empty, and has the layout that the document begins with."""
    is_copyable = not format_of(options).assemble and any(record.excerpt for record in records)
    if not is_copyable:
        return [Block(0, 0, ()), *_texts_as_blocks(records, options)]
    blocks, layouts = [Block(0, 0, (), excerpt=Excerpt("", str))], [list[str]()]
    for number, record in enumerate(records):
        excerpt = record.excerpt
        key = excerpt.key if excerpt and excerpt.merged else ""
        if excerpt and (record.texts or key):
            texts, markup = record.texts, record.markup
            blocks.append(Block(number, 0, texts, key, markup, excerpt, held=record.held))
            layouts.append([excerpt.layout()])
        else:
            layouts[-1].append(record.written(()).text)
    return [
        block._replace(layout="".join(parts)) for block, parts in zip(blocks, layouts, strict=True)
    ]


def _texts_as_blocks(records: Sequence[Record], options: FormatOptions) -> Iterator[Block]:
    """A block for each text. In nested data, its key is the path at which the output has it."""
    for number, record in enumerate(records):
        for index, text in enumerate(record.texts):
            path = field_of(record.places[index].path) if record.places else ()
            keys = [step for step in path if isinstance(step, str)]
            if keys and not options.replace:
                keys[-1] = new_keys(keys[-1], options)[0]
            yield Block(number, index, [text], "\0".join(keys), () if index else record.markup)


def outside_texts(records: Sequence[Record]) -> str:
    """What a document holds outside its texts. JSON loses its spacing and its order of keys."""
    written = (record.written([Translation("-")] * len(record.texts)) for record in records)
    text = "".join(part.text for part in written).removeprefix("\ufeff")
    try:
        return json.dumps(json.loads(text, parse_int=str, parse_float=str), sort_keys=True)
    except (ValueError, RecursionError):  # a page with no text, or JSON that a person broke
        return text


def without_style(markup: str) -> str:
    """Markup without what a formatter may change."""
    return _STYLE.sub("", html.unescape(markup).replace("_", "*"))


def lines_of(layout: str) -> list[str]:
    """The lines of layout that say something, such as code or a link's address, without style."""
    return [line for line in map(without_style, _LINE_MARKS.sub("", layout).split("\n")) if line]


def rank_after(layout: str) -> str:
    """The place in the outline that some layout gives the next block, if it gives it any."""
    rank = _RANK.match(layout.rpartition("\n")[2])
    return (rank[1] or "inner") if rank else ""


def _without_spans(text: Text) -> str:
    """A text with a slot for each span, whatever that shows."""
    return text if isinstance(text, str) else text.text


class Hasher:
    """Makes the salted hashes of one ledger."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._common = lru_cache(_CACHED)(self)  # most forms and layouts recur
        self._sketch = lru_cache(_CACHED)(self._make_sketch)

    def __call__(self, *parts: str) -> str:
        data = "\0".join([self._salt, *parts]).encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=8).hexdigest()

    def entries(self, blocks: Sequence[Block], glossary: Glossary) -> list[Entry]:
        """An entry for each block of a source, which says nothing of the output yet."""
        entries, before = [], ""
        for block in blocks:
            prefix = _NO_PART_OF_PREFIX.sub("", before.rpartition("\n")[2])
            markup = block.markup or [block.source]
            entries.append(
                Entry(
                    key=self(block.key) if block.key else "",
                    words=self.words(block),
                    form=self._common(prefix, *(_SPACES.sub(" ", part) for part in markup)),
                    layout=self._common(block.layout.replace("\r", "")),
                    markup=tuple(self.spans(block)),
                    terms=self._terms(block, glossary) if glossary else "",
                )
            )
            before = block.layout
        return entries

    def words(self, block: Block) -> str:
        """The hash of a block's words, and of the places of its spans among them."""
        if block.is_entry:
            return self(block.key, *map(str, block.texts or block.held))
        texts = [_without_spans(text) for text in block.texts]
        if block.excerpt:  # whose lines may be wrapped anywhere
            texts = [_SPACES.sub(" ", text).strip(" ") for text in texts]
        return self(*texts)

    def letters(self, text: Text) -> str:
        """The hash of a text without its spaces and its spans."""
        return self("".join(_without_spans(text).replace(SLOT, "").split()))

    def spans(self, block: Block) -> list[str]:
        """A hash of what each span of a block's first text stands for."""
        if not block.texts or isinstance(block.texts[0], str) or block.is_entry:
            return []
        spans = block.texts[0].spans
        if len(block.markup) == len(spans):
            return [self(without_style(markup)) for markup in block.markup]
        return [self(str(span.number), span.text) for span in spans]

    def layout(self, block: Block) -> str:
        """The hash of what follows a block of an output. A formatter does not change it."""
        return self("".join(lines_of(block.layout))) if block.excerpt else ""

    def trace(self, block: Block) -> Trace:
        """What finds a block of an output again, and shows whether a person has changed it."""
        words = self.words(block)
        if block.is_entry:
            whole = self(*block.markup)
        else:
            markup = block.markup or [block.source]
            whole = self(words, *map(str, block.texts), *map(without_style, markup))
            words = self.letters(block.texts[0]) if block.texts else words
        return Trace(words, whole, self._sketch(" ".join(map(_without_spans, block.texts))))

    def _make_sketch(self, text: str) -> str:
        """A bit for each word. Texts that share words share bits, and no bit tells its word."""
        start, sketch = zlib.crc32(self._salt.encode()), 0
        for word in _WORD.findall(text.lower()):
            sketch |= 1 << zlib.crc32(word.encode(), start) % SKETCH_BITS
        return f"{sketch:x}"

    def _terms(self, block: Block, glossary: Glossary) -> str:
        forms = {form for text in block.texts for form in (str(text), _without_spans(text))}
        terms = {form[start:end] for form in forms for start, end in glossary.matches(form)}
        fixed = sorted(f"{term}\t{glossary.translation(term)}" for term in terms)
        return self(*fixed) if fixed else ""
