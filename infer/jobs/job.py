"""A job: one or many files through one translator, with one report."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from time import monotonic
from typing import Any

from sampan.infer.bundle import Version
from sampan.infer.errors import ClusterError, SampanError
from sampan.infer.formats import COPIED, FORMATS, REFUSED, choose_format, choose_in_folder
from sampan.infer.formats.compression import content_suffix
from sampan.infer.formats.lines import check_encoding
from sampan.infer.formats.record import FormatOptions, Untranslated, Wrapped
from sampan.infer.formats.unsupported import corpus_language, is_data_set_note
from sampan.infer.jobs.input import Chunk, InputFile, RecordedPipe, input_size
from sampan.infer.jobs.language_check import in_source_language
from sampan.infer.jobs.output import Output, open_output
from sampan.infer.jobs.packing import TranslatedChunk, WindowTranslator, translate_chunks
from sampan.infer.jobs.paths import FilePair, pair_files
from sampan.infer.jobs.report import Report, check_report_path, count_copied, find, write_records
from sampan.infer.jobs.sources import Readings, RoutedFiles, route_by_language
from sampan.infer.options import Options
from sampan.infer.progress import JobProgress
from sampan.infer.routes import Route
from sampan.infer.text.glossary import Glossary
from sampan.infer.writing.languages import ANY, language_code, plain_code

OFTEN_ASSETS = ("json", "csv", "tsv")  # among documents, these are copied if no column is given
_WITH_COLUMNS = [name for name, entry in FORMATS.items() if entry.has_columns]


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to translate, and where to write it."""

    inputs: Sequence[Path] = ()  # none is standard input
    output: Path | None = None  # None is standard output
    into_folder: bool = False  # even for one input, and a folder that does not exist yet
    include: Sequence[str] = ()  # globs that choose among the files in a folder
    exclude: Sequence[str] = ()
    report: Path | None = None
    format: str | None = None
    columns: Sequence[str] = ()
    replace: bool = False
    encoding: str = "utf-8"
    keep_broken: bool = False
    wrapped: Wrapped = "auto"
    restart: bool = False
    language_check: bool = True

    def format_options(self, pair: FilePair, source: str = ANY, target: str = ANY) -> FormatOptions:
        """How to read one of its inputs. The languages matter only to a name such as news.pl."""
        if pair.input and pair.was_found:
            chosen = choose_in_folder(self.format, pair.input, source, self.encoding)
            if chosen in OFTEN_ASSETS and not (self.columns or self.format):
                chosen = COPIED
        else:
            chosen = choose_format(
                self.format, pair.input or pair.output, source if pair.input else target
            )
        name = str(pair.input or (pair.output if chosen == REFUSED else "Standard input"))
        options = FormatOptions(name, chosen, self.encoding, self.keep_broken)
        if chosen in _WITH_COLUMNS:
            return options._replace(columns=[*dict.fromkeys(self.columns)], replace=self.replace)
        return options


@dataclass
class Summary:
    """What came of a job."""

    report: Report
    lines: int = 0  # of the finished files, with those of earlier runs
    records: int = 0  # those of the `lines` that are records, since they share a line
    seconds: float = 0.0
    finished: int = 0  # files, with the skipped
    skipped: int = 0  # files that an earlier run finished
    copied_files: Counter[str] = field(default_factory=Counter)  # by their extension
    left_out: Sequence[Path] = ()  # within the input folders: hidden, or not chosen by the globs
    untranslated: Counter[Untranslated] = field(default_factory=Counter)  # by the formats
    models: set[str] = field(default_factory=set)  # the names of those that were used
    errors: list[SampanError] = field(default_factory=list)  # one for each file that stopped


def run_job(
    job: Job, open_translator: Callable[[], AbstractContextManager[WindowTranslator]]
) -> Summary:
    """Run a job. What can fail without the model is tried first, as that may be slow to open."""
    pairs, left_out = pair_files(
        job.inputs, job.output, job.report, job.into_folder, job.include, job.exclude
    )
    check_encoding(job.encoding)
    # Whether news.pl is Polish or Perl is known only with the model.
    needs_model = any(
        corpus_language(path) for pair in pairs if (path := pair.input or pair.output)
    )
    readings = None if needs_model else _plan(job, dict.fromkeys(pairs, ANY))
    sizes = [input_size(pair.input) for pair in pairs]
    total = None if None in sizes else sum(filter(None, sizes))
    hidden = job.output is None and sys.stdout.isatty()
    summary = Summary(Report(listed=job.report is not None), left_out=left_out)
    first = open_output(pairs[0])
    with first.locked(), closing(summary.report):
        if job.report:
            check_report_path(job.report)  # only now does a new output folder exist
        with open_translator() as translator, ExitStack() as open_pipes:
            router, target = translator.router, _target(translator)

            def plan(sources: Mapping[FilePair, str]) -> Readings:
                return readings or _plan(job, sources, target)

            pipes = {}
            if len(router.sources()) > 1:
                for pair, size in zip(pairs, sizes, strict=True):
                    if pair.input is None or size is None:
                        pipes[pair] = open_pipes.enter_context(closing(RecordedPipe(pair.input)))
                files = route_by_language(pairs, plan, pipes, router)
            else:
                route = router.route()
                source = translator.options.source or route.source.code
                files = RoutedFiles({route: plan(dict.fromkeys(pairs, source))}, {})
            run = _JobRun(job, translator, summary, pipes)
            run.translate(files, partial(JobProgress, total, hidden))
        # If every file stopped, an earlier report still describes the outputs that are there.
        if job.report and (summary.finished or not job.report.is_file()):
            summary.report.write(job.report)
        if not summary.errors:
            first.end_job()
    return summary


def _plan(job: Job, sources: Mapping[FilePair, str], target: str = ANY) -> Readings:
    """How to read each input, given its language. A job that cannot succeed is refused."""
    readings = {pair: job.format_options(pair, source, target) for pair, source in sources.items()}
    notes = {
        pair for pair in sources if pair.was_found and pair.input and is_data_set_note(pair.input)
    }
    rest = [own for pair, own in readings.items() if pair not in notes and own.format != COPIED]
    if rest and all(own.columns for own in rest):  # the folder is a data set
        readings |= {pair: FormatOptions(str(pair.input), COPIED) for pair in notes}
    _check(job, readings)
    return readings


def _check(job: Job, readings: Mapping[FilePair, FormatOptions]) -> None:
    pair, first = min(readings.items(), key=lambda item: item[1].format == COPIED)
    if first.format == COPIED:
        try:
            InputFile(pair.input, job.format_options(pair._replace(was_found=False))).check()
        except SampanError as error:
            raise SampanError.format("There is nothing to translate. {}", error) from None
        raise SampanError("There is nothing to translate: every file would only be copied.")
    if not pair.folder:
        _check_parquet(pair, first)
        # Text is read raw here, or what its reader says of joined lines would be said twice.
        InputFile(pair.input, first._replace(raw=first.format == "text")).check()
    if job.columns and not any(reading.columns for reading in readings.values()):
        raise SampanError(
            f"--column is for {', '.join(_WITH_COLUMNS)}, and {first.name} is read as "
            f"{first.format}. Name its format with --format."
        )
    if job.replace and not job.columns:
        raise SampanError("--replace is for formats with columns. Name them with --column.")


def _check_parquet(pair: FilePair, reading: FormatOptions) -> None:
    is_parquet, named = reading.format == "parquet", choose_format(None, pair.output)
    if reading.columns and named in _WITH_COLUMNS and (named == "parquet") != is_parquet:
        raise SampanError(f"The output is {reading.format}, as the input is. Give -o such a name.")
    is_piped = not (pair.input and pair.is_resumable) or input_size(pair.input) is None
    if is_piped and is_parquet:
        raise SampanError("Parquet cannot be piped. Give -i and -o a file each.")


@dataclass
class _JobRun:
    """One run of a job. Reading runs some windows ahead of writing, across a route's files."""

    job: Job
    translator: WindowTranslator
    summary: Summary
    pipes: Mapping[FilePair, RecordedPipe]
    progress: JobProgress = field(init=False)
    outputs: dict[InputFile, Output] = field(default_factory=dict)  # read, and not yet written

    def translate(self, files: RoutedFiles, open_progress: Callable[[], JobProgress]) -> None:
        """Translate the files route by route. An error stops only its file, or its route's."""
        if self.job.replace and self.translator.options.n_best:
            raise SampanError("--replace leaves no place for candidates. Leave out --n-best.")
        for pair, error in files.stopped.items():
            self._stop_file(pair, error)
        versions = self._prepare(list(files.by_route))
        by_route = {route: files.by_route[route] for route in versions}
        if self.job.restart:  # all at once, so that this run too can be resumed
            for route, readings in by_route.items():
                by_route[route] = {
                    pair: own for pair, own in readings.items() if self._restart(pair)
                }
        started = monotonic()
        with closing(open_progress()) as self.progress:  # only now, as a download has its own bar
            try:
                for route, readings in by_route.items():
                    self._translate_files(readings, route, versions[route])
            except ClusterError as error:
                self.summary.errors.append(SampanError(error.message))
        self.summary.seconds = monotonic() - started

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

    def _translate_files(
        self, readings: Readings, route: Route, versions: Sequence[Version]
    ) -> None:
        with (
            closing(self._read(readings, route, versions)) as chunks,
            closing(translate_chunks(self.translator, route, chunks)) as translated,
        ):
            for file, own in groupby(translated, key=lambda done: done[0].file):
                output = self.outputs.pop(file)
                try:
                    self._write(file, output, own)
                except BaseException as error:
                    file.is_stopped = True
                    output.close(interrupted=not isinstance(error, SampanError))
                    self._stop_file(output.pair, error)

    def _restart(self, pair: FilePair) -> bool:
        try:
            open_output(pair).restart()
        except (SampanError, OSError) as error:
            self._stop_file(pair, error)
            return False
        return True

    def _read(
        self, readings: Readings, route: Route, versions: Sequence[Version]
    ) -> Generator[Chunk | None, None, None]:
        """What is left to do of each file. An error travels in a chunk, to be met in its turn."""
        options, target = self.translator.options, _target(self.translator)
        for pair, planned in readings.items():
            reading = planned._replace(
                language=target,
                n_best=options.n_best,
                source_language=route.source.code,
                wrapped=self.job.wrapped,
                raw=options.raw,
            )
            with closing(InputFile(pair.input, reading, self.pipes.get(pair))) as file:
                output = self.outputs[file] = open_output(pair, self.summary.report.listed)
                try:
                    if pair.folder and reading.columns:
                        file.check()
                    output.resume(file, _settings(options, route, versions, reading))
                    chunks = file.chunks(options.batch_tokens)
                    if self.job.language_check and not (options.raw or output.earlier_end.lines):
                        chunks = in_source_language(chunks, route)
                    yield from chunks
                except (SampanError, OSError) as error:
                    yield Chunk(file, (), file.position, True, error)

    def _write(self, file: InputFile, output: Output, chunks: Iterable[TranslatedChunk]) -> None:
        report, done = self.summary.report, output.earlier_end
        if done.lines:
            report.extend(output.earlier_findings)
            self.progress.advance(done.offset, 0, done.shown_lines)
        for chunk, translations in chunks:
            results = list(write_records(chunk.records, translations))
            findings = list(find(results))
            data = b"".join(result.written.data for result in results)
            copied = count_copied(results)
            output.write(chunk, data, [finding.flagged for finding in findings], copied)
            report.copied += copied
            report.add(findings, output.pair.name_in_folder)
            offset = (file.size or 0) if chunk.is_last else chunk.end.offset
            self.progress.advance(offset - done.offset, chunk.end.shown_lines - done.shown_lines)
            if chunk.error:
                raise chunk.error
            done = chunk.end
            if chunk.is_last:
                break  # asking for more would wait for the next file's window
        output.close()
        if file.path and file.options.format == COPIED:
            self.summary.copied_files[content_suffix(file.path) or file.path.name] += 1
            return
        self.summary.lines += done.shown_lines
        self.summary.records += done.records if done.records > done.lines else 0
        self.summary.untranslated.update(done.untranslated)
        self.summary.finished += 1
        self.summary.skipped += output.is_skipped

    def _stop_file(self, pair: FilePair, error: BaseException) -> None:
        """Note an error that concerns one file, and raise any other."""
        if isinstance(error, OSError) and pair.folder:
            error = SampanError(f"{error.filename or pair.output}: {error.strerror or error}.")
        if isinstance(error, ClusterError) or not isinstance(error, SampanError):
            raise error
        self.summary.errors.append(SampanError(error.message))  # a traceback would hold a window


def _target(translator: WindowTranslator) -> str:
    """The code of the job's one target, as the user spelt it if they did."""
    target = translator.router.only_target()
    return language_code(target) if translator.options.target else plain_code(target)


def _settings(
    options: Options, route: Route, versions: Sequence[Version], reading: FormatOptions
) -> dict[str, Any]:
    """What may not change while an output is unfinished. Batches and threads may."""
    ending = "" if reading.replace else f"_{reading.language}"
    return {
        "model": " then ".join(version.digest for version in versions),
        "precision": " then ".join(version.precision for version in versions),
        "source language": route.source.code,
        "target language": route.target.code,
        "beam size": options.beam_size,
        "length penalty": options.length_penalty,
        "--n-best setting": options.n_best,
        "pruning (--no-prune)": options.prune and not options.n_best,
        "--raw setting": options.raw,
        "--wrapped setting": reading.wrapped,
        "--ascii-punctuation setting": options.ascii_punctuation,
        "glossary": Glossary.of(options.glossary).digest if options.glossary else "none",
        "format": "jsonl" if reading.format == "json" else reading.format,  # once the same
        "--replace setting": reading.replace,
        "choice of columns": [column + ending for column in reading.columns],
    }
