"""The output of a document, which is updated: it keeps the blocks whose source has not changed."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from sampan.infer.errors import SampanError
from sampan.infer.formats.record import FormatOptions, Record, Untranslated
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.findings import Copied, Finding, WrittenChunk
from sampan.infer.jobs.input import Chunk, InputFile, InputPosition
from sampan.infer.jobs.journal import Mark, file_digest
from sampan.infer.jobs.outputs.copies import keep_copy
from sampan.infer.jobs.outputs.decision import Decision, history_of, setting_changed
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
)
from sampan.infer.jobs.outputs.states import Action, Change, State, action_for
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.summary import Doubt, Updates
from sampan.infer.jobs.updates.blocks import Hasher
from sampan.infer.jobs.updates.draft import Draft
from sampan.infer.jobs.updates.ledger import (
    Entry,
    LedgerHead,
    Totals,
    read_entries,
    read_head,
    write_ledger,
)
from sampan.infer.jobs.updates.matching import AlignedOutput, read_output
from sampan.infer.jobs.updates.merge import merge
from sampan.infer.results import Translation
from sampan.infer.storage import inherit_permissions, require_writable


class DocumentOutput(ResumableOutput):
    """A file that is written as a stream's is, and then leaves a ledger in place of its journal."""

    _draft: Draft

    def __init__(
        self, pair: FilePair, file: InputFile, updates: Updates, glossary: Glossary
    ) -> None:
        super().__init__(pair, file, updates)
        assert pair.output
        self._path, self._side_files, self._glossary = pair.output, pair.side_files(), glossary
        self._totals = Totals()
        self._earlier_findings: list[Finding] = []
        self._done = self._resumed = 0  # records, in all and by earlier runs
        self._doubt: Doubt | None = None
        self._causes: Sequence[ChangedSetting] = ()
        self._is_update = False

    def start(self, settings: Settings) -> None:
        if self._path.exists() and not self._path.is_file():
            raise SampanError(f"Cannot replace {self._path}, which is not a file. Move it.")
        settings = settings | {ENCODING: self.file.options.encoding}
        history, self._earlier_digest = history_of(self.pair), _digest_of(self._path)
        ledger = read_head(self._side_files.ledger) if self._earlier_digest else None
        if not ledger and history.state in (State.FINISHED, State.EDITED):
            ledger = self._take_over(history, settings)
        self._head = LedgerHead(salt=(ledger or history.head).salt, settings=settings)
        self._head.set_input(self.pair.input, self._path)
        if self.pair.input and self.file.can_reread:
            self._head.input = self._head.hash_file(self.pair.input)

        changed = changed_settings(ledger.settings, settings) if ledger else []
        change = changed[0].change if changed else Change.NOTHING
        if ledger and not (ledger.input and ledger.input == self._head.input):
            change = max(change, Change.INPUT)
        state = self._state(ledger, history)
        action = action_for(state, change, is_document=True)
        if action is Action.PROTECT and self.pair.folder:
            raise setting_changed(self.pair, changed[0])
        if ledger and action is Action.SKIP:
            return self._skip(ledger)

        self._draft = self._new_draft(self._head.salt, self._glossary)
        if ledger:
            is_matched = self._merge(ledger, changed, is_edited=state is State.EDITED)
            if change is Change.WORDING and is_matched and not self._draft.outdated:
                ledger = replace(ledger, settings=settings)
                self._write_ledger(ledger, read_entries(self._side_files.ledger))
                return self._skip(ledger)
        elif state is State.FOREIGN:
            self._merge_foreign()
        return self._begin(history, settings)

    def _state(self, ledger: LedgerHead | None, history: History) -> State:
        """That of the output itself, whether or not a run has begun to replace it."""
        if ledger and self._earlier_digest:
            is_intact = ledger.output == ledger.hash(self._earlier_digest)
            return State.FINISHED if is_intact else State.EDITED
        is_new = not self._earlier_digest or history.head.may_replace(self._path)
        return State.NEW if is_new else State.FOREIGN

    def _new_draft(self, salt: str, glossary: Glossary) -> Draft:
        self._records = self.file.read_whole()
        return Draft(self._records, self.file.options, Hasher(salt), glossary)

    def _read(self, path: Path, entries: Sequence[Entry]) -> AlignedOutput | None:
        return read_output(path, self.file.options, entries, self._draft.hasher)

    def _skip(self, ledger: LedgerHead) -> None:
        for path in (
            self._side_files.assembled,
            self._side_files.partial,
            self._side_files.journal,
        ):
            path.unlink(missing_ok=True)  # of an update that is no longer needed
        self._head, totals, self.is_skipped = ledger, ledger.totals, True
        self.earlier.copied = Copied(totals.copied_lines, totals.copied_texts)
        self.earlier_end = InputPosition(
            lines=totals.lines,
            characters=totals.characters,
            records=totals.records,
            untranslated={
                kind: totals.untranslated[kind.name]
                for kind in Untranslated
                if kind.name in totals.untranslated
            },
        )

    def _merge(
        self, ledger: LedgerHead, changed: Sequence[ChangedSetting], is_edited: bool
    ) -> bool:
        """Keep what can be kept of the earlier output, and say whether it could be matched."""
        draft, options = self._draft, self.file.options
        entries = read_entries(self._side_files.ledger)
        is_alike = all(_leaves_blocks_alike(setting, options) for setting in changed)
        output = self._read(self._path, entries) if is_alike and _can_keep(options) else None
        self._is_update, self._causes = True, changed
        if not (output and output.is_matched):
            if is_edited or ledger.has_corrections:
                self._doubt = Doubt.UNMATCHED
        else:
            is_reworded = any(
                setting.change is Change.WORDING and setting.key != "glossary"
                for setting in changed
            )
            merge(draft, entries, output, keeps_uncorrected=not is_reworded)
            self._causes = changed if draft.outdated else ()
            # A container holds more than its blocks show, such as styles and pictures.
            has_more = is_edited and self.file.format.assemble
            if draft.superseded:
                self._doubt = Doubt.SUPERSEDED
            elif draft.is_lossy or has_more or output.rest != ledger.rest:
                self._doubt = Doubt.NOT_KEPT
        is_related = draft.kept or ledger.input == self._head.input
        if not (self._doubt or is_related or ledger.has_input(self.pair.input, self._path)):
            self._doubt = Doubt.FOREIGN  # it is the translation of another file of that name
        return bool(output and output.is_matched)

    def _merge_foreign(self) -> None:
        """Only a catalogue says itself which source each of its translations has."""
        self._doubt = Doubt.FOREIGN if self._path.stat().st_size else None
        if any(block.is_entry for block in self._draft.blocks):
            entries = self._draft.unknown_entries()
            if output := self._read(self._path, entries):
                merge(self._draft, entries, output.without_untranslated(), keeps_uncorrected=False)
                self._draft.superseded, self._is_update = 0, True

    def _begin(self, history: History, settings: Settings) -> None:
        """Go on with a partial file if it was begun from the same merge, or else begin one."""
        if self._earlier_digest:
            require_writable(self._path)
        draft, head = self._draft, history.head
        self.file.hold(draft.records())
        settings = settings | {
            KEPT: self._merge_digest() if draft.kept or draft.layouts else "none"
        }
        if history.state is State.UNFINISHED:
            changed = changed_settings(head.settings, settings)
            change = changed[0].change if changed else Change.NOTHING
            if not (changed or self._replay(history)):
                change = Change.INPUT
            action = action_for(history.state, change, is_document=True)
            if action is Action.REFUSE:
                raise setting_changed(self.pair, changed[0])
            if action is Action.RESUME:
                sizes = history.journal_size, history.written_size
                self._decision = Decision(Action.RESUME, self._side_files, head, *sizes)
                self.earlier_end, self._size = self.file.position, history.written_size
                self._resumed = self._done
                self.earlier.copied = Copied(self._totals.copied_lines, self._totals.copied_texts)
                self._say_resuming()
                return
            self._forget()
        head.settings = settings
        head.set_input(self.pair.input, self._path)
        self._decision = Decision(Action.UPDATE, self._side_files, head)

    def _merge_digest(self) -> str:
        """The hash of all that a merge depends on, besides the settings."""
        source = "".join(record.raw for record in self._records)
        return self._draft.hasher(
            source, *(_digest_of(path) or "" for path in (self._path, self._side_files.ledger))
        )

    def _forget(self) -> None:
        self._totals, self._done = Totals(), 0
        self.file.hold(self._draft.records())

    def _replay(self, history: History) -> bool:
        assert history.last
        for mark in history.marks():
            self._add(self.file.read_up_to(mark.characters), mark)
        return history.last.digest == history.head.hash(self.file.position.digest)

    def _add(self, records: Sequence[Record], mark: Mark) -> None:
        """Note what was written for the next records."""
        numbers = range(self._done, self._done + len(records))
        self._draft.note(numbers, mark.traces, mark.findings)
        self._done, totals = numbers.stop, self._totals
        totals.findings += mark.findings
        totals.copied_lines += mark.copied_lines
        totals.copied_texts += mark.copied

    def _take_over(self, history: History, settings: Settings) -> LedgerHead:
        """Make a ledger for a document that has only a journal, as earlier releases left them."""
        old, is_edited = history.head, history.state is State.EDITED
        changed = changed_settings(old.settings, settings)
        if changed and changed[0].change is Change.TARGET and self.pair.folder:
            raise setting_changed(self.pair, changed[0])
        ledger = LedgerHead(salt=old.salt, settings=old.settings, source=old.source)
        ledger.output = None if is_edited else ledger.hash_file(self._path)
        ledger.has_corrections = is_edited
        has_same_terms = all(setting.key != "glossary" for setting in changed)
        self._draft = self._new_draft(old.salt, self._glossary if has_same_terms else Glossary({}))
        entries: Sequence[Entry] = []
        if self.pair.input and self._replay(history) and self.file.is_at_end():
            ledger.input, ledger.totals = ledger.hash_file(self.pair.input), self._final_totals()
            ledger.set_input(self.pair.input, self._path)
            intact = [mark.characters for mark in history.marks()][: history.intact_windows]
            is_alike = all(setting.change is Change.WORDING for setting in changed)
            knows_terms = has_same_terms or old.settings.get("glossary", "none") == "none"
            output = (
                self._read(self._path, self._draft.entries) if is_alike and knows_terms else None
            )
            if output and self._draft.adopt(output, max(intact, default=0), is_edited):
                entries, ledger.rest = self._draft.entries, None if is_edited else output.rest
        self._write_ledger(ledger, entries)
        self._side_files.journal.unlink()
        self._totals, self._done = Totals(), 0
        self.file.rewind()
        return ledger

    def _write_ledger(self, head: LedgerHead, entries: Sequence[Entry]) -> None:
        mode = shared_mode(self._path.stat().st_mode, self.file.mode)
        write_ledger(self._side_files.ledger, head, entries, mode)

    @property
    def has_earlier_work(self) -> bool:
        return super().has_earlier_work or bool(self._draft.kept)

    def chunks(self, batch_tokens: int) -> Iterator[Chunk | None]:
        if self.is_skipped:
            yield Chunk(self.file, (), self.earlier_end, is_last=True)
            return
        start = self._done
        for chunk in filter(None, self.file.chunks(batch_tokens)):
            places = self._draft.places(range(start, start + len(chunk.records)))
            start += len(chunk.records)
            yield chunk._replace(
                kept=[kept for place in places for kept in self._draft.translations(place)]
            )

    def write(
        self, chunk: Chunk, translations: Sequence[Translation], written: WrittenChunk
    ) -> None:
        if self.is_skipped or chunk.error:
            return
        partial = self._partial = self._partial or PartialFile(self.pair, self._decision)
        data = self._compressed(written.data, chunk.is_last)
        partial.write(data)
        mark = self._mark(chunk, written, data)
        mark.traces = self._draft.expect(
            range(self._done, self._done + len(chunk.records)), translations
        )
        self._add(chunk.records, mark)
        if chunk.is_last:
            self._finish(partial)
        else:
            partial.mark(mark)

    def _finish(self, partial: PartialFile) -> None:
        """Read the whole file again for its ledger, keep any copy, and give both their names."""
        draft, head, whole = self._draft, self._head, self._side_files.assembled
        partial.assemble(self.file.assemble if self.file.format.assemble else shutil.copyfileobj)
        output = self._read(whole, draft.entries) if _can_keep(self.file.options) else None
        if output:
            draft.settle(output)
            head.rest = output.rest
        if draft.is_lossy or (draft.has_corrections and not output):
            self._doubt = self._doubt or Doubt.NOT_KEPT
        digest = file_digest(whole)
        head.output, head.has_corrections = head.hash(digest), draft.has_corrections
        head.totals = self._final_totals()

        if _digest_of(self._path) != self._earlier_digest:
            whole.unlink()
            raise SampanError(
                f"{self._path} changed while it was being translated, and is left as it is. "
                "Run the same command again."
            )
        if self._doubt and digest != self._earlier_digest:
            self._updates.copies[keep_copy(self._path)] = self._doubt
        inherit_permissions(whole, self._path)
        mode = shared_mode(whole.stat().st_mode, self.file.mode)
        write_ledger(self._side_files.next_ledger, head, draft.entries if output else [], mode)
        self._decision.head.replaces = self._earlier_digest and self._decision.head.hash(
            self._earlier_digest
        )
        partial.finish(self.file.mode)
        settle_ledger(self._side_files)
        self._earlier_findings = list(draft.findings(draft.entries, output, self._resumed))
        if self._is_update:
            self._count()

    def _final_totals(self) -> Totals:
        end = self.file.position
        return replace(
            self._totals,
            lines=end.lines,
            characters=end.characters,
            records=end.records,
            untranslated={kind.name: count for kind, count in end.untranslated.items()},
        )

    def _count(self) -> None:
        draft, updates = self._draft, self._updates
        updates.documents += 1
        updates.superseded += draft.superseded
        updates.add_causes(self._causes)
        for place, (block, entry) in enumerate(zip(draft.blocks, draft.entries, strict=True)):
            if place in draft.kept:
                updates.kept += 1
                updates.corrections += entry.is_corrected
            elif block.texts:
                updates.translated += 1

    def earlier_findings(self, with_texts: bool) -> Iterable[Finding]:
        if not self.is_skipped:
            return self._earlier_findings
        flagged = self._head.totals.findings
        # A container's findings are named by their locations, which a ledger may not hold.
        if flagged and (with_texts or self.file.format.assemble):
            self.file.rewind()  # it has been closed
            self._draft = self._new_draft(self._head.salt, Glossary({}))
            entries = read_entries(self._side_files.ledger)
            if len(entries) == len(self._draft.blocks):
                return self._draft.findings(
                    entries, self._read(self._path, entries), len(self._records)
                )
        return [Finding(place, None, None) for place in flagged]


def _can_keep(options: FormatOptions) -> bool:
    """A kept translation has no score and no candidates, and is in one language."""
    return not (options.scores or options.n_best or options.other_languages or options.is_scoring)


def _leaves_blocks_alike(setting: ChangedSetting, options: FormatOptions) -> bool:
    """Whether an output that was written with the setting as it was can still be matched."""
    is_by_key = setting.key == "choice of columns" and options.format == "json"
    return setting.change is Change.WORDING or setting.key == ENCODING or is_by_key


def _digest_of(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None
