"""The update of one document: what its earlier output allows, and whether to keep a copy of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sampan.infer.formats import format_of
from sampan.infer.formats.record import FormatOptions
from sampan.infer.jobs.outputs.settings import ChangedSetting
from sampan.infer.jobs.outputs.states import Change
from sampan.infer.jobs.summary import Doubt
from sampan.infer.jobs.updates.alignment import UNKNOWN
from sampan.infer.jobs.updates.draft import Draft
from sampan.infer.jobs.updates.ledger import Entry, LedgerHead
from sampan.infer.jobs.updates.merge import merge


@dataclass
class Update:
    """What came of merging an earlier output into a draft."""

    is_matched: bool = False
    doubt: Doubt | None = None
    causes: Sequence[ChangedSetting] = ()  # for which blocks are translated again


def update_from(
    draft: Draft,
    path: Path,
    ledger: LedgerHead,
    entries: Sequence[Entry],
    changed: Sequence[ChangedSetting],
    is_edited: bool,
) -> Update:
    """Give a draft what it can keep of an output that a ledger describes."""
    is_alike = all(_leaves_blocks_alike(setting, draft.options) for setting in changed)
    output = draft.read_output(path, entries) if is_alike else None
    if not (output and output.is_matched):
        has_edits = is_edited or ledger.has_corrections
        if is_alike and has_edits and not entries:  # it is damaged, or was made from a journal
            return update_from_foreign(draft, path, Doubt.UNMATCHED)
        return Update(doubt=Doubt.UNMATCHED if has_edits else None, causes=changed)

    keys = {setting.key for setting in changed if setting.change is Change.WORDING}
    merge(draft, entries, output, keeps_uncorrected=keys <= {"glossary"})
    # A container holds more than its blocks show, such as styles and pictures.
    may_have_more = is_edited and format_of(draft.options).assemble
    doubt = None
    if draft.superseded:
        doubt = Doubt.SUPERSEDED
    elif draft.is_lossy or may_have_more or output.rest != ledger.rest:
        doubt = Doubt.NOT_KEPT
    return Update(True, doubt, changed if draft.outdated else ())


def update_from_foreign(draft: Draft, path: Path, doubt: Doubt = Doubt.FOREIGN) -> Update:
    """The same without a ledger. Only a catalogue says itself which source each translation has."""
    head, *others = draft.entries
    entries = [head, *(replace(entry, written=(UNKNOWN,)) for entry in others)]
    is_catalogue = any(block.is_entry for block in draft.blocks)
    if not (output := draft.read_output(path, entries) if is_catalogue else None):
        return Update(doubt=doubt)
    for found in output.found:  # an entry that still has texts is not translated
        found.written = [number for number in found.written if not output.blocks[number].texts]
    merge(draft, entries, output, keeps_uncorrected=False)
    return Update(True, doubt)


def _leaves_blocks_alike(setting: ChangedSetting, options: FormatOptions) -> bool:
    """Whether an output that was written with the setting as it was can still be matched."""
    is_by_key = setting.key == "choice of columns" and options.format == "json"
    return setting.change < Change.FORM or is_by_key
