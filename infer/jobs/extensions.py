"""The extension of an output or a report, which must not promise another kind of file."""

from pathlib import Path

from sampan.infer.errors import Message, SampanError
from sampan.infer.formats import ALIGNED, FORMATS, REFUSED, choose_format
from sampan.infer.formats.compression import content_suffix
from sampan.infer.formats.unsupported import corpus_language, is_binary_kind, unsupported_kind
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.paths import FilePair
from sampan.infer.jobs.plan import DATA_FORMATS

# A file in the first format may have the second's extension, and its users can still open it.
_ALSO_NAMED_AS = {("json", "jsonl"), ("jsonl", "json"), ("text", "markdown")}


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
