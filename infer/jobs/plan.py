"""The plan of a job: the format of each file, or that it is an asset. A hopeless job ends here."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats import (
    ALIGNED,
    CARD,
    COPIED,
    FORMATS,
    REFUSED,
    choose_format,
    choose_in_folder,
    format_of,
    lists_features,
)
from sampan.infer.formats.compression import content_suffix
from sampan.infer.formats.plain.aligned import require_aligned
from sampan.infer.formats.record import FormatOptions
from sampan.infer.formats.unsupported import (
    corpus_language,
    is_binary_kind,
    is_data_set_note,
    unsupported_kind,
)
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.input import InputFile, input_size
from sampan.infer.jobs.paths import FilePair
from sampan.infer.writing.languages import ANY

OFTEN_ASSETS = ("json", "csv", "tsv")  # among documents, these are copied if no column is given
_WITH_COLUMNS = [name for name, entry in FORMATS.items() if entry.has_columns]
DATA_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet")  # which can gain any number of columns
# A file in the first format may have the second's extension, and its users can still open it.
_ALSO_NAMED_AS = {("json", "jsonl"), ("jsonl", "json"), ("text", "markdown")}

Readings = dict[FilePair, FormatOptions]


class Plan(NamedTuple):
    """How each file to translate is read, and the files that are copied."""

    readings: Readings
    assets: list[FilePair]


def make_plan(job: Job, sources: Mapping[FilePair, str], target: str = ANY) -> Plan:
    """The plan for some files, given the language of each."""
    chosen = {pair: format_options(job, pair, source, target) for pair, source in sources.items()}
    readings = {pair: reading for pair, reading in chosen.items() if reading.format != COPIED}
    without_notes = {pair: reading for pair, reading in readings.items() if not _is_note(pair)}
    is_data_set = without_notes and all(reading.columns for reading in without_notes.values())
    if is_data_set:
        readings = without_notes
    if table := next((reading for reading in readings.values() if reading.adds_columns), None):
        readings |= {
            pair: table._replace(name=pair.input_name, format=CARD, described_format=table.format)
            for pair in sources
            if pair.was_found and pair.input and lists_features(pair.input)
        }
    plan = Plan(readings, [pair for pair in sources if pair not in readings])
    _check(job, plan)
    return plan


def format_options(job: Job, pair: FilePair, source: str = ANY, target: str = ANY) -> FormatOptions:
    """How to read one input. The languages matter only to a name such as news.pl."""
    if job.is_scoring:
        return _options_for_scoring(job, pair)
    name = pair.input_name
    if pair.input and pair.was_found:
        chosen = choose_in_folder(job.format, pair.input, source, job.encoding)
        if chosen in OFTEN_ASSETS and not (job.columns or job.format):
            chosen = COPIED
    elif pair.input:
        chosen = choose_format(job.format, pair.input, source)
    else:  # standard input is of the kind that its output is
        chosen = choose_format(job.format, pair.output, target)
        if chosen == REFUSED:
            name = str(pair.output)
    options = FormatOptions(name, chosen, job.encoding, job.keep_broken, bilingual=job.bilingual)
    if chosen in _WITH_COLUMNS:
        columns = [*dict.fromkeys(job.columns)]
        return options._replace(
            columns=columns,
            replace=job.replace,
            scores=job.scores,
            other_languages=list(job.other_targets),
        )
    return options


def _options_for_scoring(job: Job, pair: FilePair) -> FormatOptions:
    """A table is read as if its translations were replaced by themselves, and gained scores."""
    path = pair.input or pair.output
    if path and pair.was_found:
        chosen = choose_in_folder(job.format, path, ANY, job.encoding)
    else:
        chosen = choose_format(job.format, path)
    options = FormatOptions(pair.input_name, chosen, job.encoding, job.keep_broken)
    if job.translation_columns and chosen in DATA_FORMATS:
        sources = dict(zip(job.translation_columns, job.columns, strict=True))
        return options._replace(
            columns=list(sources), source_columns=list(sources.values()), replace=True, scores=True
        )
    if job.translation_file and (pair.folder or not pair.input):
        raise SampanError.format(
            "A file of translations needs one file as {input}, and no folder as {output}. "
            "For tables, name the sources with {column}."
        )
    if job.translation_file and chosen in ("text", REFUSED):  # a corpus may be named news.pl
        return options._replace(format=ALIGNED, translation_file=job.translation_file)
    if pair.was_found:
        return options._replace(format=COPIED)
    raise SampanError.format(
        "{} is read as {}. Only two aligned files of plain text can be scored, or a {column} and "
        "its {translation} in {}. Check those options, or give {format}.",
        pair.input_name,
        unsupported_kind(path) if path and chosen == REFUSED else chosen,
        ", ".join(DATA_FORMATS),
    )


def depends_on_language(pair: FilePair) -> bool:
    """Whether a file's format is known only with the model, as news.pl is Polish or Perl."""
    path = pair.input or pair.output
    return bool(path and corpus_language(path))


def require_true_name(job: Job, pair: FilePair, written_format: str) -> None:
    """Refuse an output whose name promises another kind of file than will be written."""
    if not pair.output or pair.folder:
        return
    if written_format == ALIGNED:
        require_json_lines(pair.output, "Scores are", Message("{output}"))
        return
    is_named_as_input = pair.input and content_suffix(pair.input) == content_suffix(pair.output)
    if pair.input and not is_named_as_input and _is_package(pair.input, written_format):
        raise SampanError.format(
            "The output is a {} file, as the input is, and would not open as {}. "
            "Give {output} that extension.",
            pair.input.suffix,
            pair.output,
        )
    # Whoever names the format knows what the file holds, but no text is a Word file or a PDF.
    is_users_choice = (is_named_as_input or job.format) and not _is_binary_name(pair.output)
    if not is_users_choice and (kind := _other_kind(pair.output, written_format)):
        raise SampanError.format(
            "The output is {}, as the input is, but {} would be taken for {}. "
            "Give {output} another extension.",
            written_format,
            pair.output,
            kind,
        )


def require_json_lines(path: Path, subject: str, setting: Message) -> None:
    """Refuse a name that promises anything but the JSON Lines that it will hold."""
    if kind := _other_kind(path, "jsonl"):
        message = "{} JSON Lines, but {} would be taken for {}. Give {} another extension."
        raise SampanError.format(message, subject, path, kind, setting)


def _other_kind(path: Path, written_format: str) -> str | None:
    """What a name says that its file is, if a file in this format is not that."""
    if FORMATS[written_format].is_binary and path.suffix.lower() != content_suffix(path):
        return "an archive"
    named = choose_format(None, path)
    if named == REFUSED:
        return None if corpus_language(path) else unsupported_kind(path)
    is_true = named in (written_format, "text") or (written_format, named) in _ALSO_NAMED_AS
    return None if is_true else named


def _is_package(path: Path, written_format: str) -> bool:
    """Whether a file is an Office file or a book, which states the kind that its name must have."""
    is_zipped = FORMATS[written_format].is_binary and written_format not in DATA_FORMATS
    return is_zipped and choose_format(None, path) == written_format


def _is_binary_name(path: Path) -> bool:
    named = FORMATS.get(choose_format(None, path))
    return named.is_binary if named else is_binary_kind(path)


def _is_note(pair: FilePair) -> bool:
    return bool(pair.was_found and pair.input and is_data_set_note(pair.input))


def _check(job: Job, plan: Plan) -> None:
    if not plan.readings:
        raise _nothing_to_translate(job, plan.assets[0])
    if job.bilingual:
        _require_bilingual_forms(plan.readings)
    pair, first = next(iter(plan.readings.items()))
    if not pair.folder:
        _check_single(pair, first)
    if job.columns and not any(reading.columns for reading in plan.readings.values()):
        raise SampanError.format(
            "{column} is for {}, and {} is read as {}. Name its format with {format}.",
            ", ".join(_WITH_COLUMNS),
            first.name,
            first.format,
        )
    if job.replace and not job.columns:
        raise SampanError.format("{replace} is for formats with columns. Name them with {column}.")
    if job.scores:
        _require_place_for_scores(plan.readings)
    for reading in plan.readings.values() if job.other_targets else ():
        if reading.format not in (*DATA_FORMATS, CARD):
            raise SampanError.format(
                "{} cannot hold several targets. Put {{lang}} in {output}, to give each its own.",
                reading.name,
            )


def _require_place_for_scores(readings: Readings) -> None:
    """Documents may lie beside the tables of a folder."""
    tables = [reading for reading in readings.values() if reading.format in _WITH_COLUMNS]
    for reading in tables or readings.values():
        if reading.format not in DATA_FORMATS:
            raise SampanError.format(
                "{scores} is for {}, and {} is read as {}. Leave it out.",
                ", ".join(DATA_FORMATS),
                reading.name,
                reading.format,
            )


def _require_bilingual_forms(readings: Readings) -> None:
    names = [name for name, entry in FORMATS.items() if entry.has_bilingual]
    for reading in readings.values():
        if reading.format in FORMATS and reading.format not in names:
            raise SampanError.format(
                "{bilingual} is for {}, and {} is read as {}. Translate it without that.",
                ", ".join(names),
                reading.name,
                reading.format,
            )


def _nothing_to_translate(job: Job, asset: FilePair) -> SampanError:
    """The error for a job of only assets, with what one of them would be refused for alone."""
    if job.is_scoring:
        return SampanError(f"There is nothing to score: no file is {', '.join(DATA_FORMATS)}.")
    try:
        InputFile(asset.input, format_options(job, asset._replace(was_found=False))).check()
    except SampanError as error:
        return SampanError.format("There is nothing to translate. {}", error)
    return SampanError("There is nothing to translate: every file would only be copied.")


def _check_single(pair: FilePair, reading: FormatOptions) -> None:
    is_piped = not (pair.input and pair.is_resumable) or input_size(pair.input) is None
    if is_piped and format_of(reading).assemble:
        raise SampanError.format(
            "A file in the format {} cannot be piped. Give {input} and {output} a file each.",
            reading.format,
        )
    if pair.input and reading.translation_file:
        require_aligned(pair.input, reading)
    InputFile(pair.input, reading.for_preview()).check()
