"""Taking over a finished document that has a journal and no ledger, as release 0.2.0 left them."""

from itertools import accumulate, islice

from sampan.infer.glossary import Glossary
from sampan.infer.jobs.input import InputFile
from sampan.infer.jobs.outputs.history import History
from sampan.infer.jobs.outputs.partial import shared_mode
from sampan.infer.jobs.outputs.settings import Settings, changed_settings
from sampan.infer.jobs.outputs.states import Change, State
from sampan.infer.jobs.updates.blocks import Block, Hasher
from sampan.infer.jobs.updates.draft import Draft
from sampan.infer.jobs.updates.ledger import Entry, LedgerHead, write_ledger
from sampan.infer.jobs.updates.recorder import Recorder
from sampan.infer.text.marked import Marked


def take_over(
    history: History, file: InputFile, settings: Settings, glossary: Glossary
) -> LedgerHead:
    """Put a ledger in the place of the journal. It has entries only if the input is the same."""
    old, is_edited = history.head, history.state is State.EDITED
    ledger = LedgerHead(salt=old.salt, settings=old.settings, source=old.source)
    ledger.output = None if is_edited else ledger.hash_file(history.output)
    ledger.has_corrections = is_edited

    changed = {setting.key: setting for setting in changed_settings(old.settings, settings)}
    is_alike = all(setting.change is Change.WORDING for setting in changed.values())
    if "glossary" in changed:  # the terms that the blocks had are known only if there were none
        is_alike &= is_edited or changed["glossary"].before == "none"
        glossary = Glossary({})
    draft = Draft(file.read_whole(), file.options, Hasher(old.salt), glossary)
    recorder, entries = Recorder(draft), list[Entry]()
    if file.path and recorder.replay(file, old, history.marks()) and file.is_at_end():
        ledger.input, ledger.totals = ledger.hash_file(file.path), recorder.totals(file.position)
        ledger.set_input(file.path, history.output)
        output = draft.read_output(history.output, draft.entries) if is_alike else None
        # Nothing else says which block is which, so they must pair off in order, markup and all.
        if output and list(map(_spans_in, output.blocks)) == list(map(_spans_in, draft.blocks)):
            recorder.settle(output)
            entries, ledger.rest = draft.entries, None if is_edited else output.rest
            if is_edited:
                _mark_corrections(draft, history)

    mode = shared_mode(history.output.stat().st_mode, file.mode)
    write_ledger(history.side_files.ledger, ledger, entries, mode)
    history.side_files.journal.unlink()
    file.rewind()
    return ledger


def _mark_corrections(draft: Draft, history: History) -> None:
    """A journal shows only which windows are intact. Any block after those may be a person's."""
    marks = islice(history.marks(), history.intact_windows)
    intact = max((mark.characters for mark in marks), default=0)
    ends = list(accumulate(len(record.raw) for record in draft.records))
    for block, entry in zip(draft.blocks[1:], draft.entries[1:], strict=True):
        entry.is_corrected = ends[block.record] > intact


def _spans_in(block: Block) -> int:
    return 0 if block.is_entry else sum(len(Marked.of(text).spans) for text in block.texts)
