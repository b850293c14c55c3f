"""The output of a document, which is updated: it keeps the blocks whose source has not changed."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import Untranslated
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.findings import Copied, Finding, WrittenChunk
from sampan.infer.jobs.input import Chunk, InputFile, InputPosition
from sampan.infer.jobs.journal import FlaggedText, file_digest
from sampan.infer.jobs.outputs.copies import keep_copy
from sampan.infer.jobs.outputs.decision import Decision, history_of, note_input, setting_changed
from sampan.infer.jobs.outputs.history import History
from sampan.infer.jobs.outputs.locks import settle_ledger
from sampan.infer.jobs.outputs.output import ResumableOutput
from sampan.infer.jobs.outputs.partial import PartialFile, shared_mode
from sampan.infer.jobs.outputs.settings import (
    ENCODING,
    KEPT,
    ChangedSetting,
    Settings,
    changed_settings,
    gravest,
)
from sampan.infer.jobs.outputs.states import Action, Change, State, action_for
from sampan.infer.jobs.outputs.take_over import take_over
from sampan.infer.jobs.outputs.update import Update, update_from, update_from_foreign
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.summary import Doubt, Updates
from sampan.infer.jobs.updates.blocks import Hasher
from sampan.infer.jobs.updates.draft import Draft
from sampan.infer.jobs.updates.ledger import LedgerHead, read_entries, read_head, write_ledger
from sampan.infer.jobs.updates.recorder import Recorder, findings_of
from sampan.infer.results import Translation
from sampan.infer.storage import inherit_permissions, require_writable


class DocumentOutput(ResumableOutput):
    """A file that is written as a stream's is, and then has a ledger in place of its journal."""

    _head: LedgerHead  # of the ledger that it will have
    _draft: Draft
    _recorder: Recorder
    _update: Update | None = None  # if there is an earlier output
    _resumed = 0  # the records that earlier runs wrote
    _flagged: Sequence[FlaggedText] = ()  # by earlier runs
    _is_finished = False

    def __init__(
        self, pair: FilePair, file: InputFile, updates: Updates, glossary: Glossary
    ) -> None:
        super().__init__(pair, file, updates)
        assert pair.output
        self._path, self._side_files, self._glossary = pair.output, pair.side_files(), glossary
        self._digest_before = _digest_of(self._path)

    def start(self, settings: Settings) -> None:
        settings, history = settings | {ENCODING: self.file.options.encoding}, history_of(self.pair)
        ledger = self._earlier_ledger(history, settings)
        self._head = LedgerHead(salt=(ledger or history.head).salt, settings=settings)
        if self.pair.input and self.file.can_reread:
            self._head.input = self._head.hash_file(self.pair.input)

        changed = changed_settings(ledger.settings, settings) if ledger else []
        is_same_input = ledger and ledger.input and ledger.input == self._head.input
        change = max(gravest(changed), Change.NOTHING if is_same_input else Change.INPUT)
        state = self._state(ledger, history)
        action = action_for(state, change, is_document=True)
        if action is Action.PROTECT and self.pair.folder:
            raise setting_changed(self.pair, changed[0])
        if ledger and action is Action.SKIP:
            self._skip(ledger)
            return

        self._draft = self._new_draft(self._glossary)
        if ledger and action is not Action.WRITE:
            self._merge(ledger, changed, change, is_edited=state is State.EDITED)
        elif state is State.FOREIGN:
            self._update = update_from_foreign(self._draft, self._path)
        if not self.is_skipped:
            self._begin(history, settings)

    def _merge(
        self, ledger: LedgerHead, changed: Sequence[ChangedSetting], change: Change, is_edited: bool
    ) -> None:
        """Keep what can be kept. If a new setting concerns no block, only the ledger changes."""
        draft, ledger_path = self._draft, self._side_files.ledger
        entries = read_entries(ledger_path)
        update = self._update = update_from(draft, self._path, ledger, entries, changed, is_edited)
        is_related = draft.kept or ledger.input == self._head.input
        if change is Change.WORDING and update.is_matched and not draft.outdated:
            ledger = replace(ledger, settings=self._head.settings)
            write_ledger(ledger_path, ledger, entries, self._shared_mode(self._path))
            self._skip(ledger)
        elif not (is_related or ledger.has_input(self.pair.input, self._path)):
            update.doubt = Doubt.FOREIGN  # it is the translation of another file of that name

    def _earlier_ledger(self, history: History, settings: Settings) -> LedgerHead | None:
        if not self._digest_before:
            return None
        if ledger := read_head(self._side_files.ledger):
            return ledger
        if history.state not in (State.FINISHED, State.EDITED):
            return None
        changed = changed_settings(history.head.settings, settings)
        if gravest(changed) is Change.TARGET and self.pair.folder:  # before anything is written
            raise setting_changed(self.pair, changed[0])
        return take_over(history, self.file, settings, self._glossary)

    def _state(self, ledger: LedgerHead | None, history: History) -> State:
        """That of the output itself, whether or not a run has begun to replace it."""
        if not self._digest_before:
            return State.NEW
        if ledger and ledger.output == ledger.hash(self._digest_before):
            return State.FINISHED
        if not self._path.stat().st_size:  # there is nothing to lose
            return State.NEW
        if ledger:
            return State.EDITED
        return State.NEW if history.head.may_replace(self._path) else State.FOREIGN

    def _new_draft(self, glossary: Glossary) -> Draft:
        return Draft(self.file.read_whole(), self.file.options, Hasher(self._head.salt), glossary)

    def _skip(self, ledger: LedgerHead) -> None:
        self._side_files.remove_unfinished()  # of an update that is no longer needed
        note_input(self.pair, ledger, self._side_files.ledger)
        self._head, totals = ledger, ledger.totals
        self._flagged, self.is_skipped, self._is_finished = totals.findings, True, True
        kinds = [kind for kind in Untranslated if kind.name in totals.untranslated]
        self.earlier.copied = Copied(totals.copied_lines, totals.copied_texts)
        self.earlier_end = InputPosition(
            lines=totals.lines,
            characters=totals.characters,
            records=totals.records,
            untranslated={kind: totals.untranslated[kind.name] for kind in kinds},
        )

    def _begin(self, history: History, settings: Settings) -> None:
        """Go on with a partial file if it was begun from the same merge, or else begin one."""
        if self._digest_before:
            require_writable(self._path)
        settings = settings | {KEPT: self._merge_digest()}
        if not (history.state is State.UNFINISHED and self._resume(history, settings)):
            self._rewind()
            history.head.settings = settings
            history.head.set_input(self.pair.input, self._path)
            self._decision = Decision(Action.UPDATE, self._side_files, history.head)

    def _merge_digest(self) -> str:
        """The hash of all that the draft's kept blocks depend on, besides the settings."""
        draft = self._draft
        if not (draft.kept or draft.layouts):
            return "none"
        files = [self._digest_before or "", _digest_of(self._side_files.ledger) or ""]
        return draft.hasher(*files, *(record.raw for record in draft.records))

    def _rewind(self) -> None:
        self.file.hold(self._draft.merged_records())
        self._recorder = Recorder(self._draft)

    def _resume(self, history: History, settings: Settings) -> bool:
        """Move past the partial file's work, and say whether that is still of use."""
        self._rewind()
        changed = changed_settings(history.head.settings, settings)
        change = gravest(changed)
        if not (changed or self._recorder.replay(self.file, history.head, history.marks())):
            change = Change.INPUT
        action = action_for(history.state, change, is_document=True)
        if action is Action.REFUSE:
            raise setting_changed(self.pair, changed[0])
        if action is not Action.RESUME:
            return False
        sizes = history.journal_size, history.written_size
        self._decision = Decision(action, self._side_files, history.head, *sizes)
        self.earlier_end, self._size = self.file.position, history.written_size
        self._resumed, totals = self._recorder.done, self._recorder.totals(self.earlier_end)
        self.earlier.copied = Copied(totals.copied_lines, totals.copied_texts)
        self._flagged = list(totals.findings)
        self._say_resuming()
        return True

    @property
    def has_earlier_work(self) -> bool:
        return self.is_skipped or bool(self._resumed or self._draft.kept)

    def chunks(self, batch_tokens: int) -> Iterator[Chunk | None]:
        if self.is_skipped:
            yield Chunk(self.file, (), self.earlier_end, is_last=True)
            return
        start = self._resumed
        for chunk in filter(None, self.file.chunks(batch_tokens)):
            numbers = range(start, start + len(chunk.records))
            yield chunk._replace(kept=self._draft.kept_translations(numbers))
            start = numbers.stop

    def write(
        self, chunk: Chunk, translations: Sequence[Translation], written: WrittenChunk
    ) -> None:
        if self.is_skipped or chunk.error:
            return
        partial = self._partial = self._partial or PartialFile(self.pair, self._decision)
        data = self._compressed(written.data, chunk.is_last)
        partial.write(data)
        mark = self._mark(chunk, written, data)
        mark.traces = self._recorder.traces(len(chunk.records), translations)
        self._recorder.add(len(chunk.records), mark)
        if chunk.is_last:
            self._finish(partial)
        else:
            partial.mark(mark)

    def _finish(self, partial: PartialFile) -> None:
        """Read the whole file again for its ledger, keep any copy, and give both their names."""
        draft, head, whole = self._draft, self._head, self._side_files.assembled
        counts = draft.counts()
        if self.file.can_reread:  # should the report need it again
            draft.release()
            self.file.release()
        partial.assemble(self.file.assemble if self.file.format.assemble else shutil.copyfileobj)
        if output := draft.read_output(whole, draft.entries):
            self._recorder.settle(output)
            head.rest = output.rest
        digest = file_digest(whole)
        head.output, head.has_corrections = head.hash(digest), draft.has_corrections
        head.set_input(self.pair.input, self._path)
        head.totals = self._recorder.totals(self.file.position)

        if _digest_of(self._path) != self._digest_before:
            whole.unlink()
            raise SampanError(
                f"{self._path} changed while it was being translated, and is left as it is. "
                "Run the same command again."
            )
        if self._digest_before:
            doubt = self._update and self._update.doubt
            is_lossy = draft.is_lossy or (draft.has_corrections and not output)
            if (doubt or is_lossy) and digest != self._digest_before:
                self._updates.copies[keep_copy(self._path)] = doubt or Doubt.NOT_KEPT
            self._decision.head.replaces = self._decision.head.hash(self._digest_before)
        inherit_permissions(whole, self._path)
        entries = draft.entries if output else []
        write_ledger(self._side_files.next_ledger, head, entries, self._shared_mode(whole))
        partial.finish(self.file.mode)
        settle_ledger(self._side_files)

        self._is_finished = True
        if self._update:
            self._updates.documents.append(counts)
            self._updates.causes.update(setting.label for setting in self._update.causes)

    def _shared_mode(self, output: Path) -> int:
        return shared_mode(output.stat().st_mode, self.file.mode)

    def earlier_findings(self, with_texts: bool) -> Iterable[Finding]:
        # A container's findings are named by their locations, which a ledger may not hold.
        if self._flagged and self._is_finished and (with_texts or self.file.format.assemble):
            with suppress(SampanError, OSError):  # if the files have changed, the counts stand
                self.file.rewind()
                draft = self._new_draft(Glossary({}))
                entries = read_entries(self._side_files.ledger)
                if len(entries) == len(draft.blocks):
                    records = len(draft.records) if self.is_skipped else self._resumed
                    output = draft.read_output(self._path, entries)
                    return findings_of(draft, entries, output, records)
        return [Finding(flagged, None, None) for flagged in self._flagged]


def _digest_of(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None
