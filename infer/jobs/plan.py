"""The plan of a job: the format of each file, or that it is an asset. A hopeless job ends here."""

from collections.abc import Iterable, Mapping, Sequence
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
from sampan.infer.formats.plain.aligned import require_aligned
from sampan.infer.formats.record import FormatOptions
from sampan.infer.formats.unsupported import (
    corpus_language,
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


def _is_note(pair: FilePair) -> bool:
    return bool(pair.was_found and pair.input and is_data_set_note(pair.input))


def _check(job: Job, plan: Plan) -> None:
    if not plan.readings:
        raise _nothing_to_translate(job, plan.assets[0])
    if job.bilingual:
        formats = [name for name, entry in FORMATS.items() if entry.has_bilingual]
        _require_formats(plan.readings.values(), formats, Message("{bilingual}"), "Leave it out.")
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
    if job.scores:  # documents may lie beside a folder's tables
        tables = [reading for reading in plan.readings.values() if reading.columns]
        _require_formats(tables or [first], DATA_FORMATS, Message("{scores}"), "Leave it out.")
    if job.other_targets:
        advice = Message("Put {{lang}} in {output}, to give each its own.")
        _require_formats(
            plan.readings.values(), DATA_FORMATS, "One output for several targets", advice
        )


def _require_formats(
    readings: Iterable[FormatOptions], formats: Sequence[str], feature: str, advice: str
) -> None:
    """Refuse a feature that only some formats have, so that no other ignores it."""
    for reading in readings:
        if reading.format in FORMATS and reading.format not in formats:
            raise SampanError.format(
                "{} is for {}, and {} is read as {}. {}",
                feature,
                ", ".join(formats),
                reading.name,
                reading.format,
                advice,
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
    is_read_from_pipe = not pair.input or input_size(pair.input) is None
    if (is_read_from_pipe or not pair.is_resumable) and format_of(reading).assemble:
        remedy = "{input} and {output} a file each" if is_read_from_pipe else "{output} a file"
        raise SampanError.format(
            "A file in the format {} cannot be piped. Give {}.", reading.format, Message(remedy)
        )
    if pair.input and reading.translation_file:
        require_aligned(pair.input, reading)
    InputFile(pair.input, reading.for_preview()).check()
