"""The draft of a translated document: what it keeps of an earlier output, and its next ledger."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, pairwise, repeat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Record,
    Written,
    writing,
)
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.journal import Traces
from sampan.infer.jobs.summary import BlockCounts
from sampan.infer.jobs.updates.blocks import Hasher, blocks_of
from sampan.infer.jobs.updates.ledger import Entry
from sampan.infer.jobs.updates.matching import AlignedOutput, read_output
from sampan.infer.results import Flag, Translation
from sampan.infer.text.marked import Marked

_FLAGS = {flag.value: flag for flag in Flag}
_FORMAT_FLAGS = {flag.value: flag for flag in FormatFlag}


class Kept(NamedTuple):
    """What a block keeps of the earlier output."""

    translations: Sequence[Marked]  # of its texts
    source: str | None = None  # if given, this is written, and those are only for the report


class Draft:
    """A source's blocks, each with its entry. Until `merge` has been at it, it keeps nothing."""

    def __init__(
        self, records: Sequence[Record], options: FormatOptions, hasher: Hasher, glossary: Glossary
    ) -> None:
        self.records: Sequence[Record] = records
        self.options, self.hasher = options, hasher
        self.blocks = blocks_of(records, options)
        self.entries = hasher.entries(self.blocks, glossary)
        self.kept: dict[int, Kept] = {}  # by the block's place, as the layouts are
        self.layouts: dict[int, str] = {}  # that are written in place of the source's
        self.outdated = 0  # blocks that are translated again, as a setting has changed
        self.superseded = 0  # corrections that are not kept, as their source has changed or gone
        self.is_lossy = False  # whether any other change that a person made may not be kept

    def leave_out(self, place: int, is_joined: bool) -> None:
        """Write nothing for a block, which a person has deleted, or joined to the one before."""
        self.kept[place] = Kept([], source="")
        self.entries[place].is_joined, self.entries[place].is_corrected = is_joined, not is_joined

    def set_layout(self, place: int, layout: str, added: Traces, original: str) -> None:
        """Write a person's layout after a block. `original` is the hash of what it replaced."""
        self.layouts[place] = layout
        while self.entries[place].is_joined:
            place -= 1
        self.entries[place].added, self.entries[place].written_layout = added, original

    def merged_records(self) -> list[Record]:
        """The source's records, which now write what is kept."""
        records = list(self.records)
        line_end = "\r\n" if any("\r\n" in block.layout for block in self.blocks) else "\n"
        stretches = pairwise([*(block.record for block in self.blocks), len(records)])
        for place, (first, end) in enumerate(stretches if records else ()):
            is_copied = place in self.kept and self.kept[place].source is not None
            if is_copied or place in self.layouts:
                render = partial(self._render, place, line_end)
                records[first] = records[first]._replace(render=render)
            for number in range(first + 1, end) if place in self.layouts else ():
                records[number] = records[number]._replace(render=writing(""))
        return records

    def _render(self, place: int, line_end: str, translations: Sequence[Translation]) -> Written:
        block, kept = self.blocks[place], self.kept.get(place)
        assert block.excerpt
        layout = block.excerpt.layout()
        if kept and kept.source is not None:
            flags = {
                index: _FORMAT_FLAGS[name]
                for index, names in self.entries[place].flags.items()
                for name in _FORMAT_FLAGS.keys() & names
            }
            written = Written(_with_line_ends(kept.source, line_end), flags)
        else:
            written = self.records[block.record].written(translations)
            written = written._replace(text=written.text.removesuffix(layout))
        if place in self.layouts:
            layout = _with_line_ends(self.layouts[place], line_end)
            if block.layout.startswith("\ufeff"):
                layout = "\ufeff" + layout.removeprefix("\ufeff")
        return written._replace(text=written.text + layout)

    def places(self, numbers: range) -> range:
        """The places of the blocks of some records."""
        place_of = partial(bisect_left, self.blocks, lo=1, key=attrgetter("record"))
        return range(place_of(numbers.start), place_of(numbers.stop))

    def kept_translations(self, numbers: range) -> list[Translation | None]:
        """For each text of some records, what it keeps; or None, if it is to be translated."""
        translations: list[Translation | None] = []
        for place in self.places(numbers):
            count, flags = len(self.blocks[place].texts), self.entries[place].flags
            if place not in self.kept:
                translations += [None] * count
                continue
            texts = chain(self.kept[place].translations, repeat(Marked("")))
            for index, text in enumerate(islice(texts, count)):
                known = tuple(_FLAGS[name] for name in flags.get(index, ()) if name in _FLAGS)
                translations.append(Translation(str(text), flags=known, marked=text))
        return translations

    def counts(self) -> BlockCounts:
        """What becomes of its blocks."""
        places = [place for place, block in enumerate(self.blocks) if block.texts]
        kept = sum(place in self.kept for place in places)
        corrections = sum(self.entries[place].is_corrected for place in self.kept)
        return BlockCounts(len(places) - kept, kept, corrections, self.superseded)

    def release(self) -> None:
        """Let go of the source, once it is written. A large one has no room beside its output."""
        self.records, self.blocks, self.kept = (), [], {}

    def read_output(self, path: Path, entries: Sequence[Entry]) -> AlignedOutput | None:
        """An output of this source, aligned with some entries, unless it cannot be."""
        return read_output(path, self.options, entries, self.hasher)

    @property
    def has_corrections(self) -> bool:
        """Whether the output will hold anything that a person wrote."""
        return bool(self.layouts) or any(entry.is_corrected for entry in self.entries)


def _with_line_ends(text: str, line_end: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", line_end)
