"""Translate one file of a job: read, search, write and report, a window at a time."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice

from sampan.infer.errors import SampanError
from sampan.infer.formats.compression import compressor
from sampan.infer.formats.lines import KEEP_BYTES
from sampan.infer.formats.record import Record, Wanted
from sampan.infer.jobs.journal import Settings
from sampan.infer.jobs.plan import Item
from sampan.infer.jobs.report import Finding, Report, findings
from sampan.infer.jobs.resume import Progress, Tally
from sampan.infer.jobs.source import Piece, Source, pieces
from sampan.infer.jobs.translating import Translating
from sampan.infer.progress import JobProgress
from sampan.infer.storage import require_writable
from sampan.infer.text.languages import plain_code

log = logging.getLogger(__name__)

_Write = Callable[[bytes, Sequence[Finding], Tally | None], object]


@dataclass
class Summary:
    lines: int = 0  # with those of earlier runs of the job
    seconds: float = 0.0
    skipped: int = 0  # files that were finished already
    errors: list[SampanError] = field(default_factory=list)  # one for each file that stopped
    report: Report = field(default_factory=Report)


@dataclass
class Runner:
    translator: Translating
    summary: Summary
    bar: JobProgress
    _single: Progress | None = None

    def translate(self, item: Item, source: Source, columns: Sequence[str]) -> None:
        options = self.translator.options
        language = options.target or plain_code(self.translator.codec.target.code)
        wanted = Wanted(columns, language, options.n_best)
        if item.name:
            source.check(wanted)
        with ExitStack() as stack:
            stack.callback(self.bar.end_file, source.size or 0)
            if item.target and item.stem:
                self._resumably(
                    item,
                    source,
                    wanted,
                    Progress(item, self._settings(source, wanted)),
                )
                return
            file = stack.enter_context(item.target.open("ab")) if item.target else sys.stdout.buffer

            def write(data: bytes, *_: object) -> None:
                file.write(data)
                file.flush()

            self._windows(item, source, source.records(wanted), Tally(), write)

    def tidy(self) -> None:
        """Once the report is written too, a single output needs its journal no more."""
        if self._single and not self.summary.errors:
            self._single.forget()

    def _resumably(self, item: Item, source: Source, wanted: Wanted, progress: Progress) -> None:
        if not item.name:  # a folder keeps its journals, to know which files are finished
            self._single = progress
        if source.path and source.size is not None and self._skip(item, source, wanted, progress):
            return
        if item.name and item.stem:
            for path in (item.stem, progress.target):
                path.parent.mkdir(parents=True, exist_ok=True)
            require_writable(progress.target)

        records, tally = source.records(wanted), Tally()
        with progress.growing(source.name, records, tally):
            self.summary.report.add(progress.findings(), item.name)
            self.bar.skip_to(source.bytes_read)
            self._windows(item, source, records, tally, progress.write)

    def _skip(self, item: Item, source: Source, wanted: Wanted, progress: Progress) -> bool:
        """Whether the file is finished. In a folder, one that is not replaces only our work."""
        if last := progress.finished():
            with closing(source.records(wanted)) as records:
                is_same = Tally().reach(last, records) and next(records, None) is None
            if is_same:
                self.summary.report.add(progress.findings(), item.name)
                self.summary.skipped += 1
                self.summary.lines += last.lines
                return True
            if progress.is_replaceable():
                log.info(f"{source.name} has changed, so it is translated again.")
                return False
        if item.name and progress.target.exists() and not progress.is_begun():
            raise SampanError(
                f"{progress.target} exists, and is not the translation of {source.name}. "
                "Remove it, or replace every output with --restart."
            )
        return False

    def _windows(
        self, item: Item, source: Source, records: Iterator[Record], tally: Tally, write: _Write
    ) -> None:
        compress = compressor(item.target)
        waiting: deque[Piece] = deque()

        def texts() -> Iterator[list[str] | None]:
            for piece in pieces(source, records, self.translator.options.batch_tokens):
                if piece:
                    waiting.append(piece)
                yield piece and [text for record in piece.records for text in record.texts]

        with closing(self.translator.by_window(texts())) as windows:
            for results in map(iter, windows):
                piece, before = waiting.popleft(), tally.lines
                done = [(record, [*islice(results, len(record.texts))]) for record in piece.records]
                text = "".join(record.written(own) for record, own in done)
                found = [finding for pair in done for finding in findings(*pair)]
                tally.add(piece.records)
                data = compress(text.encode(errors=KEEP_BYTES)) if text else b""
                write(data, found, None if piece.error else tally)
                self.summary.report.add(found, item.name)
                self.bar.advance_to(piece.bytes_read, tally.lines - before)
                if piece.error:
                    raise piece.error
        if not tally.lines:
            write(compress(b""), [], tally)  # an empty archive still has a header
        self.summary.lines += tally.lines

    def _settings(self, source: Source, wanted: Wanted) -> Settings:
        """What may not change while an output is unfinished. Batches and threads may."""
        options, manifest = self.translator.options, self.translator.manifest
        return {
            "model": manifest.origin.digest,
            "precision": manifest.precision,
            "source language": self.translator.codec.source.code,
            "target language": self.translator.codec.target.code,
            "beam size": options.beam_size,
            "length penalty": options.length_penalty,
            "--n-best setting": options.n_best,
            "pruning (--no-prune)": options.prune and not options.n_best,
            "--raw setting": options.raw,
            "--ascii-punctuation setting": options.ascii_punctuation,
            "format": source.format,
            "choice of columns": [f"{column}_{wanted.language}" for column in wanted.columns],
        }
