"""The output of a translated file: one that outlasts interruptions, or one written directly."""

import filecmp
import logging
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from sampan.infer.formats.compression import compressor
from sampan.infer.jobs.findings import Finding, WrittenChunk
from sampan.infer.jobs.input import Chunk, InputFile, InputPosition
from sampan.infer.jobs.journal import Mark
from sampan.infer.jobs.outputs.copies import keep_copy
from sampan.infer.jobs.outputs.decision import Decision, decide
from sampan.infer.jobs.outputs.earlier import EarlierFindings
from sampan.infer.jobs.outputs.history import History
from sampan.infer.jobs.outputs.partial import PartialFile
from sampan.infer.jobs.outputs.settings import Settings
from sampan.infer.jobs.outputs.states import Action, State
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.summary import Doubt, Updates
from sampan.infer.results import Translation

log = logging.getLogger(__name__)

_SUBTITLES = ("srt", "vtt", "ass")


class Output(ABC):
    """Where a file's translation goes."""

    def __init__(self, pair: FilePair, file: InputFile, updates: Updates) -> None:
        self.pair, self.file, self._updates = pair, file, updates
        self.is_skipped = False  # since an earlier run finished it
        self.earlier_end = InputPosition()  # how far earlier runs came
        self.earlier = EarlierFindings()
        self._size = 0

    @abstractmethod
    def start(self, settings: Settings) -> None:
        """Move the input past what earlier runs translated, or raise why it cannot be written."""

    @abstractmethod
    def write(
        self, chunk: Chunk, translations: Sequence[Translation], written: WrittenChunk
    ) -> None:
        """Add a chunk's bytes. The last chunk, unless it has an error, finishes the output."""

    @abstractmethod
    def close(self, interrupted: bool = False) -> None:
        """Close the files, whether or not the output is finished."""

    @property
    def has_earlier_work(self) -> bool:
        """Whether an earlier run has translated some of what it will hold."""
        return bool(self.earlier_end.lines)

    def chunks(self, batch_tokens: int) -> Iterator[Chunk | None]:
        """What is left to do, once it has started."""
        return self.file.chunks(batch_tokens)

    def earlier_findings(self, with_texts: bool) -> Iterable[Finding]:
        """The findings of earlier runs. Their translations are as the output has them now."""
        return ()

    def _compressed(self, data: bytes, is_last: bool) -> bytes:
        needs_header = is_last and not self._size  # even an empty archive has one
        if (data or needs_header) and not self.file.format.is_binary:
            data = compressor(self.pair.output)(data)
        self._size += len(data)
        return data


class DirectOutput(Output):
    """A pipe, a device or a terminal, which has no history."""

    _opened: BinaryIO | None = None

    def start(self, settings: Settings) -> None:
        pass

    def write(
        self, chunk: Chunk, translations: Sequence[Translation], written: WrittenChunk
    ) -> None:
        if self.pair.output and not self._opened:
            self._opened = self.pair.output.open("ab")
        stream = self._opened or sys.stdout.buffer
        stream.write(self._compressed(written.data, chunk.is_last))
        stream.flush()

    def close(self, interrupted: bool = False) -> None:
        if self._opened:
            with suppress(OSError):  # each write is flushed, so this would only repeat its error
                self._opened.close()


class ResumableOutput(Output):
    """A file, which is written by way of a partial file and a journal."""

    _decision: Decision
    _partial: PartialFile | None = None  # opened at the first write, as reading runs far ahead

    def start(self, settings: Settings) -> None:
        try:
            self._decision = decide(self.pair, settings, self._replay)
        except BaseException:
            self.earlier.forget()
            raise
        action, name = self._decision.action, self.pair.input_name
        if action in (Action.SKIP, Action.RESUME):
            self.is_skipped, self.earlier_end = action is Action.SKIP, self.file.position
            self._size = self._decision.written_size
        else:
            self.earlier.forget()
            if self.file.can_reread:
                self.file.rewind()
        if action is Action.RESUME:
            self._say_resuming()
        elif self._decision.changed and action is Action.SKIP:
            self._updates.spared += 1
        elif self._decision.changed:
            self._updates.causes.update(setting.label for setting in self._decision.changed)
        elif action is Action.REPLACE:
            log.info(f"{name} has changed, so it is translated again.")

    def write(
        self, chunk: Chunk, translations: Sequence[Translation], written: WrittenChunk
    ) -> None:
        """A chunk with an error is not marked, so the next run does it again."""
        if self.is_skipped or (chunk.error and not written.data):
            return
        partial = self._partial = self._partial or PartialFile(self.pair, self._decision)
        data = self._compressed(written.data, chunk.is_last)
        partial.write(data)
        if chunk.error:
            return
        mark = self._mark(chunk, written, data)
        if chunk.is_last and self.file.format.assemble:
            mark.assembled = partial.assemble(self.file.assemble)
        partial.mark(mark)
        if chunk.is_last:
            self._copy_subtitles()
            partial.finish(self.file.mode)

    def _copy_subtitles(self) -> None:
        """People correct subtitles, and nothing records whether they have changed a single file."""
        output, partial = self.pair.output, self._decision.side_files.partial
        if self.pair.folder or self.file.options.format not in _SUBTITLES:
            return
        if not (output and output.is_file()) or self._decision.head.may_replace(output):
            return
        if output.stat().st_size and not filecmp.cmp(output, partial, shallow=False):
            self._updates.copies[keep_copy(output)] = Doubt.FOREIGN

    def close(self, interrupted: bool = False) -> None:
        if self._partial:
            self._partial.close()
        if interrupted and self._size and (kept := self.pair.side_files().partial).exists():
            log.info(f"The work so far is kept in {kept}, to be resumed.")

    def earlier_findings(self, with_texts: bool) -> Iterable[Finding]:
        assert self.pair.output
        if not with_texts:
            return self.earlier
        partial = self.pair.side_files().partial
        written = partial if partial.exists() else self.pair.output
        return self.earlier.read_back(written, self.file.options)

    def _say_resuming(self) -> None:
        line, name = self.earlier_end.line_ends + 1, self.pair.input_name
        log.info(f"Resuming {self.pair.output} from line {line:,} of {name}.")

    def _mark(self, chunk: Chunk, written: WrittenChunk, data: bytes) -> Mark:
        return Mark(
            lines=chunk.end.lines,
            characters=chunk.end.characters,
            digest=self._decision.head.hash(chunk.end.digest),
            size=len(data),
            checksum=zlib.crc32(data),
            findings=[finding.flagged for finding in written.findings],
            finished=chunk.is_last,
            copied=written.copied.texts,
            copied_lines=written.copied.lines,
        )

    def _replay(self, history: History) -> bool:
        """Read the input as far as the earlier runs did, and say whether it is still the same."""
        assert history.last
        is_unfinished = history.state is State.UNFINISHED
        if not (is_unfinished or self.file.can_reread):  # a pipe that differs could not be rewound
            return False
        for number, mark in enumerate(history.marks()):
            records = self.file.read_up_to(mark.characters)
            self.earlier.add(mark, records, is_intact=number < history.intact_windows)
        is_same = history.last.digest == history.head.hash(self.file.position.digest)
        return is_same and (is_unfinished or self.file.is_at_end())
