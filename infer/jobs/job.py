"""A job: one or many files through one translator, with one report."""

import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from itertools import chain, groupby
from time import monotonic

from sampan.infer.bundle import Version
from sampan.infer.errors import ClusterError, SampanError
from sampan.infer.formats import CARD
from sampan.infer.formats.compression import content_suffix
from sampan.infer.formats.lines import check_encoding
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.auto_source import AutoSource
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.extensions import require_true_name
from sampan.infer.jobs.findings import write_records
from sampan.infer.jobs.input import Chunk, InputFile, input_size, is_always_document
from sampan.infer.jobs.language_check import in_source_language
from sampan.infer.jobs.names import named_for_target
from sampan.infer.jobs.outputs.assets import copy_asset
from sampan.infer.jobs.outputs.copies import restart
from sampan.infer.jobs.outputs.locks import locked
from sampan.infer.jobs.outputs.orphans import find_orphans, follow_renames, remove_orphans
from sampan.infer.jobs.outputs.output import DirectOutput, Output, ResumableOutput
from sampan.infer.jobs.outputs.settings import settings_of
from sampan.infer.jobs.packing import TranslatedChunk, WindowTranslator, translate_chunks
from sampan.infer.jobs.paths import FilePair, pair_files
from sampan.infer.jobs.pipes import RecordedPipe
from sampan.infer.jobs.plan import Plan, Readings, depends_on_language, make_plan
from sampan.infer.jobs.report import Report, check_report_path
from sampan.infer.jobs.sources import RoutedFiles, route_by_language, route_each_text
from sampan.infer.jobs.summary import Summary
from sampan.infer.jobs.targets import SeveralTargets
from sampan.infer.options import AUTO
from sampan.infer.progress import JobProgress
from sampan.infer.routes import Route
from sampan.infer.writing.languages import ANY, language_code, plain_code

__all__ = ["Job", "Summary", "run_job"]


def run_job(
    job: Job, open_translator: Callable[[], AbstractContextManager[WindowTranslator]]
) -> Summary:
    """Run a job. What can fail without the model is tried first, as that may be slow to open."""
    pairs, left_out = pair_files(job)
    check_encoding(job.encoding)
    plan = None
    if not any(map(depends_on_language, pairs)):
        plan = make_plan(job, dict.fromkeys(pairs, ANY))

    summary = Summary(Report(listed=job.report is not None, wording=job.wording), left_out)
    first = pairs[0]
    with locked(first), closing(summary.report):
        if job.report:
            check_report_path(job.report)  # only now does a new output folder exist
        with open_translator() as translator, closing(_JobRun(job, translator, summary)) as run:
            run.translate(named_for_target(job, run.route(pairs, plan), run.target))
        # If every file stopped, an earlier report still describes the outputs that are there.
        if job.report and (summary.finished or not job.report.is_file()):
            summary.report.write(job.report)
        # A folder keeps its journals, to know its outputs the next time.
        if first.is_resumable and not first.folder and not summary.errors:
            first.side_files().journal.unlink(missing_ok=True)
    return summary


@dataclass
class _JobRun:
    """One run of a job. Reading runs some windows ahead of writing, across a route's files."""

    job: Job
    translator: WindowTranslator
    summary: Summary
    progress: JobProgress = field(init=False)
    pipes: dict[FilePair, RecordedPipe] = field(default_factory=dict)  # which are read twice
    outputs: dict[InputFile, Output] = field(default_factory=dict)  # read, and not yet written

    def __post_init__(self) -> None:
        if self.is_auto:
            self.translator = AutoSource(self.translator)
        if self.job.other_targets:
            self.translator = SeveralTargets(self.translator, self.job.other_targets)

    @property
    def is_auto(self) -> bool:
        """Whether each text is translated from its own language."""
        return self.translator.options.source == AUTO

    @property
    def target(self) -> str:
        """The code of the job's first target, as the user spelt it if they did."""
        target = self.translator.router.only_target()
        return language_code(target) if self.translator.options.target else plain_code(target)

    def route(self, pairs: Sequence[FilePair], plan: Plan | None) -> RoutedFiles:
        """Give each file its route. `plan` is there already if no language could change it."""
        router, target = self.translator.router, self.target

        def plan_for(sources: Mapping[FilePair, str]) -> Plan:
            return plan or make_plan(self.job, sources, target)

        if self.is_auto or len(router.sources()) > 1:
            for pair in pairs:
                if pair.input is None or input_size(pair.input) is None:
                    self.pipes[pair] = RecordedPipe(pair.input)
            route_files = route_each_text if self.is_auto else route_by_language
            return route_files(pairs, plan_for, self.pipes, router)
        route = router.route()
        source = self.translator.options.source or route.source.code
        readings, assets = plan_for(dict.fromkeys(pairs, source))
        return RoutedFiles({route: readings}, assets, stopped={})

    def translate(self, files: RoutedFiles) -> None:
        """Copy the assets, and translate route by route. An error stops only its file or route."""
        self._check(files)
        for pair, error in files.stopped.items():
            self._stop_file(pair, error)
        versions = self._prepare(list(files.by_route))
        if not versions:
            return
        by_route, assets = {route: files.by_route[route] for route in versions}, files.assets
        self._follow_sources(files)
        if self.job.restart:  # all at once, so that this run too can be resumed
            assets = list(filter(self._restart, assets))
            for route, readings in by_route.items():
                by_route[route] = {
                    pair: reading
                    for pair, reading in readings.items()
                    if self._restart(pair, is_always_document(reading))
                }

        started = monotonic()
        for pair in assets:
            self._copy(pair)
        # The bar opens only now, as a model's download has one of its own.
        with closing(self._open_progress(by_route.values())) as self.progress:
            try:
                for route, readings in by_route.items():
                    self._translate_files(readings, route, versions[route])
            except ClusterError as error:
                self.summary.errors.append(SampanError(error.message))
        self.summary.seconds = monotonic() - started

    def close(self) -> None:
        """Close the pipes."""
        for pipe in self.pipes.values():
            pipe.close()

    def _check(self, files: RoutedFiles) -> None:
        """Refuse what does not go with the translator's options."""
        n_best = self.translator.options.n_best
        if self.job.replace and n_best:
            raise SampanError.format(
                "{replace} leaves no place for candidates. Leave out {n_best}."
            )
        for readings in files.by_route.values():
            for pair, reading in readings.items():
                is_candidates = reading.format == "text" and n_best
                require_true_name(self.job, pair, "jsonl" if is_candidates else reading.format)

    def _prepare(self, routes: Sequence[Route]) -> dict[Route, list[Version]]:
        """The versions of the models of each route that can be used."""
        glossary, versions = Glossary.of(self.translator.options.glossary), {}
        for route in routes:
            try:
                glossary.require_direction(route.source.code, plain_code(route.target.code))
                versions[route] = self.translator.prepare(route)
            except SampanError as error:
                if len(routes) == 1 or isinstance(error, ClusterError):
                    raise
                self.summary.errors.append(
                    SampanError.format("Cannot translate {}. {}", str(route), error)
                )
        self.summary.models = {leg.model.name for route in versions for leg in route.legs}
        return versions

    def _open_progress(self, readings: Iterable[Readings]) -> JobProgress:
        sizes = [input_size(pair.input) for of_route in readings for pair in of_route]
        total = None if None in sizes else sum(filter(None, sizes))
        return JobProgress(total, hidden=self.job.output is None and sys.stdout.isatty())

    def _follow_sources(self, files: RoutedFiles) -> None:
        """Rename or remove the outputs in a folder whose inputs have been renamed or removed."""
        pairs = [*files.assets, *files.stopped, *chain.from_iterable(files.by_route.values())]
        orphans = find_orphans(self.job.inputs, pairs)
        for route, readings in files.by_route.items():
            follow_renames(orphans, readings, route.target.code, self.summary.updates)
        remove_orphans(orphans, self.summary.updates)

    def _restart(self, pair: FilePair, is_document: bool = False) -> bool:
        """Discard a file's earlier work, and say whether that could be done."""
        try:
            restart(pair, is_document, self.summary.updates)
        except (SampanError, OSError) as error:
            self._stop_file(pair, error)
            return False
        return True

    def _copy(self, pair: FilePair) -> None:
        assert pair.input
        try:
            copy_asset(pair)
        except (SampanError, OSError) as error:
            self._stop_file(pair, error)
        else:
            self.summary.copied_files[content_suffix(pair.input) or pair.input.name] += 1

    def _translate_files(
        self, readings: Readings, route: Route, versions: Sequence[Version]
    ) -> None:
        with (
            closing(self._read(readings, route, versions)) as chunks,
            closing(translate_chunks(self.translator, route, chunks)) as translated,
        ):
            for file, of_file in groupby(translated, key=lambda done: done[0].file):
                output = self.outputs.pop(file)
                with closing(Report(self.summary.report.listed, self.job.wording)) as report:
                    try:
                        self._write(output, of_file, report)
                    except BaseException as error:
                        file.is_stopped = True
                        output.close(interrupted=not isinstance(error, SampanError))
                        self._stop_file(output.pair, error)
                    self._add_findings(output, report)

    def _read(
        self, readings: Readings, route: Route, versions: Sequence[Version]
    ) -> Generator[Chunk | None, None, None]:
        """What is left to do of each file. An error travels in a chunk, to be met in its turn."""
        options, target = self.translator.options, self.target
        for pair, planned in readings.items():
            reading = planned._replace(
                language=target,
                n_best=options.n_best,
                source_language=route.source.code,
                wrapped=self.job.wrapped,
                raw=options.raw,
                is_only_file=not pair.folder,
            )
            with closing(InputFile(pair.input, reading, self.pipes.get(pair))) as file:
                try:
                    output = self.outputs[file] = self._open_output(pair, file)
                    if pair.folder and reading.columns:
                        file.check()
                    output.start(settings_of(options, route, versions, reading, self.job))
                    chunks = output.chunks(options.batch_tokens)
                    is_exempt = self.is_auto or options.raw or output.has_earlier_work
                    if options.language_check and not is_exempt:
                        chunks = in_source_language(chunks, route)
                    yield from chunks
                except (SampanError, OSError) as error:
                    self.outputs.setdefault(file, ResumableOutput(pair, file, self.summary.updates))
                    yield Chunk(file, (), file.position, True, error)

    def _open_output(self, pair: FilePair, file: InputFile) -> Output:
        updates = self.summary.updates
        if not pair.is_resumable:
            return DirectOutput(pair, file, updates)
        if file.is_document():
            from sampan.infer.jobs.outputs.document import DocumentOutput  # slow to import

            glossary = Glossary.of(self.translator.options.glossary)
            return DocumentOutput(pair, file, updates, glossary)
        if pair.side_files().ledger.exists():  # the output was a document until now
            restart(pair, is_document=True, updates=updates)
        return ResumableOutput(pair, file, updates)

    def _write(self, output: Output, chunks: Iterable[TranslatedChunk], report: Report) -> None:
        """Write one file's chunks, and add their findings to `report`."""
        done = output.earlier_end
        if done.lines:
            self.progress.advance(done.offset, 0, done.shown_lines)
        for chunk, of_model in chunks:
            translations = chunk.with_kept(of_model)
            written = write_records(chunk.records, translations)
            output.write(chunk, translations, written)
            report.add(written.findings, output.pair.name_in_folder)
            self.summary.copied.add(written.copied)
            offset = (output.file.size or 0) if chunk.is_last else chunk.end.offset
            self.progress.advance(offset - done.offset, chunk.end.shown_lines - done.shown_lines)
            if chunk.error:
                raise chunk.error
            done = chunk.end
            if chunk.is_last:
                break  # asking for more would wait for the next file's window
        output.close()
        if output.file.options.format != CARD:  # which has no text
            self.summary.add_file(done, output.is_skipped)

    def _add_findings(self, output: Output, of_this_run: Report) -> None:
        """Add a file's findings, with those of earlier runs first. Only now can those be read."""
        report = self.summary.report
        report.add(output.earlier_findings(with_texts=report.listed), output.pair.name_in_folder)
        report.extend(of_this_run)
        self.summary.copied.add(output.earlier.copied)
        output.earlier.forget()

    def _stop_file(self, pair: FilePair, error: BaseException) -> None:
        """Note an error that concerns one file, and raise any other."""
        if isinstance(error, OSError) and pair.folder:
            error = SampanError(f"{error.filename or pair.output}: {error.strerror or error}.")
        if isinstance(error, ClusterError) or not isinstance(error, SampanError):
            raise error
        self.summary.errors.append(SampanError(error.message))  # a traceback would hold a window
