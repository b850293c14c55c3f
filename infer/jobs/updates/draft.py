"""The draft of a translated document: what it keeps of an earlier output, and its next ledger."""

from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from sampan.infer.formats.record import (
    FormatFlag,
    FormatOptions,
    Record,
    Written,
    marked_of,
    writing,
)
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.findings import Finding, finding_in, record_of, text_index
from sampan.infer.jobs.journal import FlaggedText, Trace
from sampan.infer.jobs.updates.blocks import Block, Hasher, blocks_of
from sampan.infer.jobs.updates.ledger import Entry
from sampan.infer.jobs.updates.matching import AlignedOutput
from sampan.infer.results import Flag, Translation
from sampan.infer.text.marked import Marked

_FLAGS = {flag.value: flag for flag in Flag}
_FORMAT_FLAGS = {flag.value: flag for flag in FormatFlag}
_UNKNOWN = Trace("", "", "0")


class Kept(NamedTuple):
    """What a block keeps of the earlier output."""

    translations: Sequence[Marked]  # of its texts
    source: str | None = None  # if given, this is written, and those are only for the report


class Draft:
    """A source's blocks, each with its entry. Until `merge` has been at it, it keeps nothing."""

    def __init__(
        self, records: Sequence[Record], options: FormatOptions, hasher: Hasher, glossary: Glossary
    ) -> None:
        self._records, self.hasher, self.is_bilingual = records, hasher, options.bilingual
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

    def set_layout(self, place: int, layout: str, added: list[Trace], original: str) -> None:
        """Write a person's layout after a block. `original` is the hash of what it replaced."""
        self.layouts[place] = layout
        while self.entries[place].is_joined:
            place -= 1
        self.entries[place].added, self.entries[place].written_layout = added, original

    def records(self) -> list[Record]:
        """The source's records, which now write what is kept."""
        records = list(self._records)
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
            written = self._records[block.record].written(translations)
            written = written._replace(text=written.text.removesuffix(layout))
        if place in self.layouts:
            layout = _with_line_ends(self.layouts[place], line_end)
            if block.layout.startswith("\ufeff"):
                layout = "\ufeff" + layout.removeprefix("\ufeff")
        return written._replace(text=written.text + layout)

    def places(self, numbers: range) -> range:
        """The places of the blocks of some records."""
        ends = (numbers.start, numbers.stop)
        return range(*(bisect_left(self.blocks, (end, 0), 1, key=_start_of) for end in ends))

    def translations(self, place: int) -> list[Translation | None]:
        """What a block keeps for each of its texts; or None for each, if it is to be translated."""
        count = len(self.blocks[place].texts)
        if place not in self.kept:
            return [None] * count
        texts = [*self.kept[place].translations, *[Marked("")] * count][:count]
        flags = self.entries[place].flags
        return [
            Translation(
                str(text),
                flags=tuple(_FLAGS[name] for name in flags.get(index, ()) if name in _FLAGS),
                marked=text,
            )
            for index, text in enumerate(texts)
        ]

    def expect(self, numbers: range, translations: Iterable[Translation]) -> list[list[Trace]]:
        """The traces that each block of some records should leave in the output, unless kept."""
        remaining, traces = iter(translations), []
        for place in self.places(numbers):
            block = self.blocks[place]
            translated = block._replace(texts=[marked_of(next(remaining)) for _ in block.texts])
            written = [block, translated] if self.is_bilingual else [translated]
            traces.append([] if place in self.kept else list(map(self.hasher.trace, written)))
        return traces

    def note(
        self, numbers: range, traces: Sequence[list[Trace]], findings: Iterable[FlaggedText]
    ) -> None:
        """Give the entries of some records what a journal's mark says was written for them."""
        places, flags = self.places(numbers), defaultdict[int, dict[int, list[str]]](dict)
        records = self._records[numbers.start : numbers.stop]
        for flagged in findings if records else ():
            number = numbers.start + record_of(flagged, records)
            index = text_index(self._records[number], flagged) or 0
            place = bisect(self.blocks, (number, index), 1, key=_start_of) - 1
            if self.blocks[place].record == number and self.blocks[place].texts:
                flags[place][index - self.blocks[place].first] = flagged.flags
        if len(traces) != len(places):  # an earlier release wrote them
            traces = [[_UNKNOWN] * (2 if self.is_bilingual else 1)] * len(places)
        for place, expected in zip(places, traces, strict=True):
            if place not in self.kept:
                self.entries[place].written, self.entries[place].flags = expected, flags[place]

    def unknown_entries(self) -> list[Entry]:
        """The entries for an output that has some translation of each block."""
        head, *entries = self.entries
        return [head, *(replace(entry, written=[_UNKNOWN]) for entry in entries)]

    def adopt(self, output: AlignedOutput, intact_characters: int, is_edited: bool) -> bool:
        """Settle on an output that no ledger describes, if its blocks surely pair with these.

        All that follows the part that is known to be intact is taken for a person's.
        """
        if is_edited and list(map(_span_count, output.blocks)) != list(
            map(_span_count, self.blocks)
        ):
            return False
        self.settle(output)
        ends = list(accumulate(len(record.raw) for record in self._records))
        for block, entry in zip(self.blocks[1:], self.entries[1:], strict=True):
            entry.is_corrected = is_edited and ends[block.record] > intact_characters
        return True

    def findings(
        self, entries: Sequence[Entry], output: AlignedOutput | None, records: int
    ) -> Iterator[Finding]:
        """The findings of the first records. A translation that a person has changed is None."""
        for number, record in enumerate(self._records[:records]):
            if record.problem:
                yield finding_in(record, FlaggedText(record.line, [FormatFlag.BROKEN.value]))
            for place in self.places(range(number, number + 1)):
                shown = output.texts_for(place, entries[place]) if output else ()
                for index, flags in entries[place].flags.items():
                    in_record = self.blocks[place].first + index
                    column = record.places[in_record].column if record.places else None
                    flagged = FlaggedText(record.line, flags, column, in_record)
                    yield finding_in(record, flagged, str(shown[index]) if shown[index:] else None)

    def settle(self, output: AlignedOutput) -> None:
        """Give each entry what the output really has for it, and notice a correction it lacks."""
        for place, (entry, found) in enumerate(zip(self.entries, output.found, strict=True)):
            if not entry.added:  # so any further blocks are the format's doing
                found.written, found.added = found.written + found.added, []
            before = _words_of(entry)
            entry.written = [output.traces[number] for number in found.written if place]
            entry.added = [output.traces[number] for number in found.added]
            entry.is_joined = found.is_joined
            if found.written and not entry.written_layout:
                entry.written_layout = self.hasher.layout(output.blocks[found.written[-1]])
            is_persons = entry.is_corrected or entry.added
            self.is_lossy |= bool(is_persons) and _words_of(entry) != before

    @property
    def has_corrections(self) -> bool:
        """Whether the output will hold anything that a person wrote."""
        return bool(self.layouts) or any(entry.is_corrected for entry in self.entries)


def _words_of(entry: Entry) -> list[str]:
    return [trace.words for trace in (*entry.written, *entry.added)]


def _start_of(block: Block) -> tuple[int, int]:
    return block.record, block.first


def _span_count(block: Block) -> int:
    return 0 if block.is_entry else sum(len(Marked.of(text).spans) for text in block.texts)


def _with_line_ends(text: str, line_end: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", line_end)
