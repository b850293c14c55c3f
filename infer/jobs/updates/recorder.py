"""Recording what is written for a draft, window by window, in the entries of its ledger."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from sampan.infer.formats.record import FormatFlag, marked_of
from sampan.infer.jobs.findings import Finding, finding_in, record_of, text_index
from sampan.infer.jobs.input import InputFile, InputPosition
from sampan.infer.jobs.journal import FlaggedText, Head, Mark, Traces
from sampan.infer.jobs.updates.alignment import UNKNOWN
from sampan.infer.jobs.updates.blocks import Block
from sampan.infer.jobs.updates.draft import Draft
from sampan.infer.jobs.updates.ledger import Entry, Totals
from sampan.infer.jobs.updates.matching import AlignedOutput
from sampan.infer.results import Translation


class Recorder:
    """Fills a draft's entries from the marks of its windows, and at last from the whole output."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._totals = draft, Totals()
        self.done = 0  # records

    def traces(self, records: int, translations: Iterable[Translation]) -> list[Traces]:
        """What each block of the next records should leave in the output, unless it is kept."""
        draft, remaining, traces = self._draft, iter(translations), []
        for place in draft.places(range(self.done, self.done + records)):
            block = draft.blocks[place]
            translated = block._replace(texts=[marked_of(next(remaining)) for _ in block.texts])
            is_twice = draft.options.bilingual and _shown(translated) != _shown(block)
            written = [block, translated] if is_twice else [translated]
            traces.append(() if place in draft.kept else tuple(map(draft.hasher.trace, written)))
        return traces

    def add(self, records: int, mark: Mark) -> None:
        """Note what the mark of the next records says."""
        draft, numbers = self._draft, range(self.done, self.done + records)
        places, traces = draft.places(numbers), mark.traces
        if len(traces) != len(places):  # an earlier release wrote the mark
            traces = [(UNKNOWN,)] * len(places)
        flags = self._flags_by_place(numbers, mark.findings)
        for place, expected in zip(places, traces, strict=True):
            if place not in draft.kept:
                draft.entries[place].written = expected
                draft.entries[place].flags = flags.get(place, {})
        self.done = numbers.stop
        self._totals.findings += mark.findings
        self._totals.copied_lines += mark.copied_lines
        self._totals.copied_texts += mark.copied

    def _flags_by_place(
        self, numbers: range, findings: Iterable[FlaggedText]
    ) -> dict[int, dict[int, list[str]]]:
        draft, flags = self._draft, defaultdict[int, dict[int, list[str]]](dict)
        records = draft.records[numbers.start : numbers.stop]
        for flagged in findings if records else ():
            number = numbers.start + record_of(flagged, records)
            index = text_index(draft.records[number], flagged) or 0
            place = bisect(draft.blocks, (number, index), 1, key=lambda block: block.start) - 1
            if (block := draft.blocks[place]).record == number and block.texts:
                flags[place][index - block.first] = flagged.flags
        return flags

    def replay(self, file: InputFile, head: Head, marks: Iterable[Mark]) -> bool:
        """Read the input as far as earlier runs did, and say whether it is still the same."""
        digest = None
        for mark in marks:
            self.add(len(file.read_up_to(mark.characters)), mark)
            digest = mark.digest
        return digest == head.hash(file.position.digest)

    def totals(self, end: InputPosition) -> Totals:
        """The counts of all that has been noted, which ends at this position."""
        return replace(
            self._totals,
            lines=end.lines,
            characters=end.characters,
            records=end.records,
            untranslated={kind.name: count for kind, count in end.untranslated.items()},
        )

    def settle(self, output: AlignedOutput) -> None:
        """Give each entry what the output really has for it, and notice a correction it lacks."""
        draft = self._draft
        for place, (entry, found) in enumerate(zip(draft.entries, output.found, strict=True)):
            written, added, before = found.written, found.added, _words_of(entry)
            if place and not entry.added:  # so any further blocks are the format's doing
                written, added = written + added, []
            entry.written = output.traces_of(written if place else ())
            entry.added = output.traces_of(added)
            entry.is_joined = found.is_joined
            if written and not entry.written_layout:
                entry.written_layout = draft.hasher.layout(output.blocks[written[-1]])
            if entry.is_corrected or entry.added:
                draft.is_lossy |= _words_of(entry) != before


def findings_of(
    draft: Draft, entries: Sequence[Entry], output: AlignedOutput | None, records: int
) -> Iterator[Finding]:
    """What the entries say of the first records. A translation that has been corrected is None."""
    for number, record in enumerate(draft.records[:records]):
        if record.problem:
            yield finding_in(record, FlaggedText(record.line, [FormatFlag.BROKEN.value]))
        for place in draft.places(range(number, number + 1)):
            shown = output.texts_for(place, entries[place]) if output else ()
            for index, flags in entries[place].flags.items():
                in_record = draft.blocks[place].first + index
                column = record.places[in_record].column if record.places else None
                translation = str(shown[index]) if index < len(shown) else None
                yield finding_in(
                    record, FlaggedText(record.line, flags, column, in_record), translation
                )


def _shown(block: Block) -> list[str]:
    return [str(text).strip() for text in block.texts]


def _words_of(entry: Entry) -> list[str]:
    return [trace.words for trace in (*entry.written, *entry.added)]
