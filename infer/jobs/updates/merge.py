"""The three-way merge of a document: its ledger, its source as it is now, and its earlier output.

A block whose words the source still has keeps what the output has. That is copied as it stands, if
the format allows and the block's markup is the same. Otherwise its words are written into the
source's markup. The layout between blocks is the source's, unless only a person has changed it.
The order of the blocks is always the source's.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from sampan.infer.jobs.updates.bilingual import second_language
from sampan.infer.jobs.updates.blocks import Block, lines_of, without_style
from sampan.infer.jobs.updates.draft import Draft, Kept
from sampan.infer.jobs.updates.ledger import Entry
from sampan.infer.jobs.updates.matching import AlignedOutput, places_in_source
from sampan.infer.jobs.updates.spans import Fit, joined, with_spans_of
from sampan.infer.text.marked import Marked


def merge(
    draft: Draft, old: Sequence[Entry], output: AlignedOutput, keeps_uncorrected: bool
) -> None:
    """Give a draft all that it can keep of an output, whose ledger has the entries `old`."""
    merger = _Merger(draft, old, output, keeps_uncorrected)
    starts = [index for index, found in enumerate(output.found) if not found.is_joined]
    # A group is a run of entries that share their blocks of the output. Most are one entry.
    groups = [range(*ends) for ends in pairwise([*starts, len(old)])]
    present = [group for group in groups if output.found[group.start].written]
    for group in present[1:]:
        merger.keep_blocks(group)
    if output.is_reordered:  # so nothing says where a person's layout and blocks belong
        draft.is_lossy = True
        return
    for group, following in pairwise([*present, range(len(old), 0)]):
        merger.keep_layout(group, deleted=range(group.stop, following.start))
    merger.restore_moved_lines()


class _Merger:
    """An `index` is that of an old entry, and a `place` that of a block in the source now."""

    def __init__(
        self, draft: Draft, old: Sequence[Entry], output: AlignedOutput, keeps_uncorrected: bool
    ) -> None:
        self._draft, self._old, self._output = draft, old, output
        self._keeps_uncorrected, self._hasher = keeps_uncorrected, draft.hasher
        self._places = places_in_source(old, draft.entries)
        self._lost_lines: set[str] = set()  # of the layouts that could not be kept
        self._mere_layouts: list[int] = []  # the places of kept ones with no block added or deleted

    def keep_blocks(self, group: range) -> None:
        """Keep the blocks that the output has for a group, unless they must be made again."""
        draft, entry = self._draft, self._old[group.start]
        numbers = self._output.found[group.start].written
        run = [self._output.blocks[number] for number in numbers]
        traces = self._output.traces_of(numbers)
        is_corrected = entry.is_corrected or len(group) > 1 or traces != entry.written
        if (place := self._places.get(group.start)) is None:
            draft.superseded += is_corrected
            return
        new = draft.entries[place]
        if not is_corrected and not draft.blocks[place].texts:  # such as a catalogue's header
            return
        if not is_corrected and not (self._keeps_uncorrected and entry.terms == new.terms):
            draft.outdated += 1
            return

        if self._can_copy(group, place, is_corrected):
            self._copy(run, entry, place, followers=len(group) - 1)
        elif len(group) > 1 or not self._rewrite(run, entry, place, is_corrected):
            if self._is_unchanged(group, place):
                draft.is_lossy |= is_corrected
            else:
                draft.superseded += is_corrected
            return
        new.written, new.is_corrected = traces, is_corrected
        new.flags = {} if is_corrected else entry.flags

    def _can_copy(self, group: range, place: int, is_corrected: bool) -> bool:
        block = self._draft.blocks[place]
        if block.is_entry and is_corrected:
            return len(group) == 1
        return bool(block.excerpt) and self._is_unchanged(group, place)

    def _is_unchanged(self, group: range, place: int) -> bool:
        """Whether the blocks of a group stand together as they did, with the same markup."""
        if not self._are_at(group, place):
            return False
        pairs = zip(group, self._draft.entries[place : place + len(group)], strict=True)
        has_same_forms = all(self._old[index].form == new.form for index, new in pairs)
        return has_same_forms and self._have_same_layouts(group[:-1], place)

    def _copy(self, run: Sequence[Block], entry: Entry, place: int, followers: int) -> None:
        draft, last = self._draft, run[-1]
        source, excerpt = _source_of(run[:-1]) + last.source, draft.blocks[place].excerpt
        # A link around a whole bilingual paragraph is layout, which its source need not have.
        if draft.options.bilingual and self._hasher.layout(last) == entry.written_layout:
            is_alone = not _first_line(draft.blocks[place + followers].layout)
            source += _first_line(last.layout) if run[1:] and is_alone else ""
        if excerpt and excerpt.merged:
            source = excerpt.merged(run[0].source) + source.removeprefix(run[0].source)
        draft.kept[place] = Kept([Marked.of(text) for text in last.held or last.texts], source)
        for follower in range(place + 1, place + 1 + followers):
            draft.layouts[follower - 1] = ""
            draft.leave_out(follower, is_joined=True)

    def _rewrite(self, run: Sequence[Block], entry: Entry, place: int, is_corrected: bool) -> bool:
        """Keep the words of some blocks in the markup that their source has now, if they fit."""
        draft, block = self._draft, self._draft.blocks[place]
        # A bilingual block begins with its source, which stands alone if it is its own translation.
        if draft.options.bilingual and (run[1:] or self._hasher.words(run[0]) != entry.words):
            run = run[1:] or second_language(run[0], block, self._hasher)
        if block.is_entry or not run or len(run[0].texts) != len(block.texts):
            return False
        least_fit = Fit.EXACTLY  # the model can do an uncorrected block again
        if is_corrected:
            least_fit = Fit.BY_ORDER if block.excerpt else Fit.PARTLY
        words = joined([part.texts[0] for part in run])
        hashes = [meaning for part in run for meaning in self._hasher.spans(part)]
        versions = entry.markup, draft.entries[place].markup
        fitted, fit = with_spans_of(Marked.of(block.texts[0]), versions, words, hashes)
        if len(run) > 1:  # the split is lost
            fit = Fit.PARTLY
        if fit < least_fit:
            return False
        draft.kept[place] = Kept([fitted, *map(Marked.of, run[0].texts[1:])])
        draft.is_lossy |= is_corrected and (fit < Fit.EXACTLY or _has_hidden_markup(run[0]))
        return True

    def keep_layout(self, group: range, deleted: range) -> None:
        """Keep what a person has changed after a group: the layout, and blocks added or deleted."""
        draft, found = self._draft, self._output.found[group.start]
        block = self._output.blocks[found.written[-1]]
        added = [self._output.blocks[number] for number in found.added]
        original = self._old[group.start].written_layout
        is_edited = bool(added) or self._hasher.layout(block) != original
        if not block.excerpt or draft.blocks[-1].key:  # then only the source says what there is
            draft.is_lossy |= is_edited
            return
        if not any(self._old[index].written or self._old[index].is_corrected for index in deleted):
            deleted = range(0)  # no person did that: their translations had no words
        if not (is_edited or deleted):
            return

        layout = block.layout + _source_of(added)
        if (place := self._place_for(group[-1], deleted, added, original)) is None:
            draft.superseded += len(added) + len(deleted)
            draft.is_lossy = True
            self._lost_lines |= _folded_lines(layout)
            return
        if not self._has_room(group[-1], deleted, place):  # only the added blocks are kept
            layout = layout.removesuffix(added[-1].layout) + draft.blocks[place].layout
            original = self._hasher.layout(draft.blocks[place])
        draft.set_layout(place, layout, self._output.traces_of(found.added), original)
        for follower in range(place + 1, place + 1 + len(deleted)):
            draft.layouts[follower] = ""
            draft.leave_out(follower, is_joined=False)
        if not (added or deleted):
            self._mere_layouts.append(place)

    def _place_for(
        self, index: int, deleted: range, added: Sequence[Block], original: str
    ) -> int | None:
        """Where a person's changes after an entry go: after that, or else before the next."""
        place = None if deleted else self._places.get(index)
        if place is not None and place not in self._draft.layouts:
            # Blocks that were added before all of the layout fit, whatever that has become.
            are_before = added and self._hasher.layout(added[-1]) == original
            if are_before or self._has_room(index, deleted, place):
                return place
        if following := self._places.get(index + 1):
            return following - 1 if self._has_room(index, deleted, following - 1) else None
        return None

    def restore_moved_lines(self) -> None:
        """Give up a layout that lacks lines which were moved into one that could not be kept.

        A formatter gathers the addresses of links at the end, and a page must not lose them.
        """
        draft = self._draft
        for place in self._mere_layouts:
            of_source = _folded_lines(draft.blocks[place].layout)
            if (of_source - _folded_lines(draft.layouts[place])) & self._lost_lines:
                draft.set_layout(place, "", (), original="")
                del draft.layouts[place]

    def _has_room(self, index: int, deleted: range, place: int) -> bool:
        """Whether a place is followed by all that an entry was, and that is not yet replaced."""
        stretch = range(place, place + 1 + len(deleted))
        return (
            self._are_at(deleted, place + 1)
            and self._have_same_layouts([index, *deleted], place)
            and self._draft.layouts.keys().isdisjoint(stretch)
        )

    def _are_at(self, indices: range, place: int) -> bool:
        return all(self._places.get(index) == new for new, index in enumerate(indices, place))

    def _have_same_layouts(self, indices: Iterable[int], place: int) -> bool:
        entries = self._draft.entries
        return all(
            self._old[index].layout == entries[new].layout
            for new, index in enumerate(indices, place)
        )


def _has_hidden_markup(block: Block) -> bool:
    """Whether no spans show what it has besides its words, as with a picture and its caption."""
    if not block.excerpt or block.markup or block.excerpt.merged:
        return False
    return without_style(block.source) != without_style(str(block.texts[0]))


def _first_line(layout: str) -> str:
    return layout.partition("\n")[0].rstrip()


def _folded_lines(layout: str) -> set[str]:
    return set(lines_of(layout.lower()))


def _source_of(blocks: Iterable[Block]) -> str:
    return "".join(block.source + block.layout for block in blocks)
