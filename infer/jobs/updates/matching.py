"""Where each entry of a ledger is now: in the source, and in the output."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import SampanError
from sampan.infer.formats import format_of, read_records
from sampan.infer.formats.data.columns import new_keys
from sampan.infer.formats.record import FormatOptions, Record
from sampan.infer.jobs.journal import Trace, Traces
from sampan.infer.jobs.updates.alignment import align, moved_blocks
from sampan.infer.jobs.updates.bilingual import traces_of_both
from sampan.infer.jobs.updates.blocks import Hasher, blocks_of, outside_texts, rank_after
from sampan.infer.jobs.updates.ledger import Entry
from sampan.infer.text.marked import Text

_MOST_JOINED = 3  # blocks, that a person would plausibly write again as other blocks


def places_in_source(old: Sequence[Entry], new: Sequence[Entry]) -> dict[int, int]:
    """The new place of each entry whose words the source still has.

    Of a block that is repeated, the neighbours say which is which. What is then left has moved, or
    has other markup or another key.
    """
    old_blocks, new_blocks = ([_identity(entry) for entry in side[1:]] for side in (old, new))
    places = {0: 0}
    for run in SequenceMatcher(None, old_blocks, new_blocks).get_matching_blocks():
        places |= {run.a + step: run.b + step for step in range(1, run.size + 1)}
    likenesses: list[Callable[[Entry], Hashable]] = [
        _identity,
        lambda entry: (entry.key, entry.words),
        lambda entry: entry.words,
    ]
    for likeness in likenesses:
        taken, free = set(places.values()), defaultdict[Hashable, deque[int]](deque)
        for place, entry in enumerate(new):
            if place not in taken:
                free[likeness(entry)].append(place)
        for index, entry in enumerate(old):
            if index not in places and (candidates := free[likeness(entry)]):
                places[index] = candidates.popleft()
    return places


def _identity(entry: Entry) -> Hashable:
    return entry.key, entry.words, entry.form


@dataclass(slots=True)
class Found:
    """What an output has for one entry, as the numbers of its blocks."""

    written: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    is_joined: bool = False


class _Expected(NamedTuple):
    """A block that the output had."""

    trace: Trace
    entry: int | None  # None if a person added it


class AlignedOutput:
    """An output's blocks, and the entry that each belongs to."""

    def __init__(
        self,
        records: Sequence[Record],
        options: FormatOptions,
        entries: Sequence[Entry],
        hasher: Hasher,
    ) -> None:
        self.blocks = blocks_of(records, options)
        if options.bilingual:
            sources = {entry.written[0].words for entry in entries if entry.written}
            self._traces = [traces_of_both(block, sources, hasher) for block in self.blocks]
        else:
            self._traces = [(hasher.trace(block),) for block in self.blocks]
        self.found = [Found(is_joined=entry.is_joined) for entry in entries]
        self.found[0].written.append(0)
        self.is_reordered = False  # by a person

        expected = defaultdict[str, list[_Expected]](list)
        for index, entry in enumerate(entries):
            expected[entry.key] += [_Expected(trace, index) for trace in entry.written]
            expected[entry.key] += [_Expected(trace, None) for trace in entry.added]
        numbers = defaultdict[str, list[int]](list)
        for number, block in enumerate(self.blocks[1:], 1):
            numbers[hasher(block.key) if block.key else ""].append(number)
        unclaimed: list[int] = []
        for key, of_key in numbers.items():
            self._assign(expected[key], of_key, unclaimed if key else self.found[0].added)

        rest = sorted(
            self.blocks[number].key + self._traces[number][0].whole for number in unclaimed
        )
        if not (self.blocks[0].excerpt or format_of(options).assemble):
            rest.append(outside_texts(records))
        for index, found in enumerate(self.found[1:], 1):  # a layout's hash leaves these marks out
            if found.written and (rank := rank_after(self.blocks[found.written[0] - 1].layout)):
                rest.append(f"{index} {rank}")
        self.rest = hasher(*rest)  # all that it holds outside the entries' blocks and layouts
        self.is_matched = self._is_matched(entries)

    def _is_matched(self, entries: Sequence[Entry]) -> bool:
        """If no block is left, or all have become others and not as many, it is another file."""
        known = {trace.words for entry in entries for trace in entry.written}
        runs = sum(1 for found in self.found[1:] if found.written)
        is_one_run = runs == 1 and all(found.is_joined for found in self.found[2:])
        if is_one_run and len(known) > _MOST_JOINED:
            return not known.isdisjoint(trace.words for trace in chain(*self._traces))
        return runs > 0 or not known

    def traces_of(self, numbers: Sequence[int]) -> Traces:
        """Those of some blocks."""
        return tuple(trace for number in numbers for trace in self._traces[number])

    def texts_for(self, index: int, entry: Entry) -> Sequence[Text]:
        """The translations that it has for an entry, unless a person has changed them."""
        numbers = self.found[index].written
        if not numbers or entry.is_corrected or self.traces_of(numbers) != entry.written:
            return ()
        block = self.blocks[numbers[-1]]
        return block.held or block.texts

    def _assign(self, expected: Sequence[_Expected], numbers: list[int], added: list[int]) -> None:
        """Give blocks to their entries. `added` takes those that come before any entry's own."""
        old, new = [block.trace for block in expected], self.traces_of(numbers)
        # The block that begins at each place. One that holds both languages takes up two.
        starts = accumulate((len(self._traces[number]) for number in numbers), initial=0)
        block_at = dict(zip(starts, numbers, strict=False))
        moves = _moved_entries(expected, moved_blocks(old, new))
        arrivals = {new: block_at.pop(new) for new in moves.values() if new in block_at}
        lead = 0  # the latest entry that has blocks
        for link in align(old, new, moves):
            blocks = [block_at[place] for place in link.new if place in block_at]
            owners = [owner for place in link.old if (owner := expected[place].entry)]
            # The items of a list in JSON cannot be joined, so nothing says whose these are.
            is_ambiguous = len(owners) > 1 and blocks and self.blocks[blocks[0]].key
            if not (owners and blocks) or is_ambiguous:
                added += blocks
                continue
            if not (self.found[owners[0]].written or self.found[owners[0]].is_joined):
                lead = owners[0]
            found = self.found[lead]
            found.written += [*found.added, *blocks]
            added = found.added = []
            for follower in self.found[lead + 1 : owners[-1] + 1]:
                follower.is_joined = True
        for place, new_place in sorted(moves.items()):
            if new_place in arrivals:
                self.found[expected[place].entry or 0].written.append(arrivals[new_place])
                self.is_reordered = True


def _moved_entries(expected: Sequence[_Expected], moves: dict[int, int]) -> dict[int, int]:
    """The moves of the entries whose blocks have all moved, and of no block that a person added."""
    if not moves:
        return moves
    others = {None, *(block.entry for place, block in enumerate(expected) if place not in moves)}
    return {place: new for place, new in moves.items() if expected[place].entry not in others}


def read_output(
    path: Path, options: FormatOptions, entries: Sequence[Entry], hasher: Hasher
) -> AlignedOutput | None:
    """An output that was written with these options, as any file of its format is read.

    None if it is broken, if there are no entries, or if it has more than one translation for each
    text, such as scores, which a kept block could not give again.
    """
    has_more = options.scores or options.n_best or options.other_languages or options.is_scoring
    if has_more or not entries:
        return None
    columns = options.columns
    if options.format == "json":
        columns = ["**"]
    elif not options.replace:
        columns = [new_keys(column.strip(), options)[0] for column in columns]
    reading = FormatOptions(
        str(path), options.format, keep_broken=options.keep_broken, columns=columns, replace=True
    )
    reading = reading._replace(bilingual=options.bilingual)  # which ends blocks at other places
    try:
        with path.open("rb") as file:
            records = list(read_records(file, reading))
    except SampanError:
        return None
    return AlignedOutput(records, reading, entries, hasher)
