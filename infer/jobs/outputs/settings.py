"""The settings that an output is written with, as its journal stores them."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from sampan.infer.bundle import Version
from sampan.infer.errors import Message
from sampan.infer.formats import COPIED
from sampan.infer.formats.record import FormatOptions
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.description import Job
from sampan.infer.options import Options
from sampan.infer.routes import Route

Settings = dict[str, Any]

OF_A_COPY: Settings = {"format": COPIED}

# What older journals do not name had these values.
_EARLIER_DEFAULTS = {
    "glossary": "none",
    "protected patterns": "none",
    "list of further targets, with their glossaries": [],
    "--bilingual setting": False,
    "--scores setting": False,
    "choice of scored sources": [],
}
# The keys are stored, so they cannot change. A message uses the key, unless it is here.
_LABELS = {
    "--n-best setting": Message("{n_best} setting"),
    "pruning (--no-prune)": Message("pruning ({prune:False})"),
    "--raw setting": Message("{raw} setting"),
    "--wrapped setting": Message("{wrapped} setting"),
    "--ascii-punctuation setting": Message("{ascii_punctuation} setting"),
    "--replace setting": Message("{replace} setting"),
    "--bilingual setting": Message("{bilingual} setting"),
    "--scores setting": Message("{scores} setting"),
    "protected patterns": Message("{protect} setting"),
}


class ChangedSetting(NamedTuple):
    """A setting that is not what it was."""

    key: str
    before: object
    now: object

    @property
    def label(self) -> str:
        """Its name in a message."""
        return _LABELS.get(self.key, self.key)


def settings_of(
    options: Options, route: Route, versions: Sequence[Version], reading: FormatOptions, job: Job
) -> Settings:
    """All that decides what a translation is. Batches and threads do not."""
    ending = "" if reading.replace else f"_{reading.language}"
    return {
        "model": " then ".join(version.digest for version in versions),
        "precision": " then ".join(version.precision for version in versions),
        "source language": route.source.code,
        "target language": route.target.code,
        "list of further targets, with their glossaries": [
            f"{target} {glossary.digest}" if glossary else target
            for target, glossary in job.other_targets.items()
        ],
        "beam size": options.beam_size,
        "length penalty": options.length_penalty,
        "--n-best setting": options.n_best,
        "pruning (--no-prune)": options.prune and not options.n_best,
        "--raw setting": options.raw,
        "--wrapped setting": reading.wrapped,
        "--ascii-punctuation setting": options.ascii_punctuation,
        "glossary": Glossary.of(options.glossary).digest if options.glossary else "none",
        "protected patterns": _digest(options.protect),
        "format": "jsonl" if reading.format == "json" else reading.format,  # once the same
        "--replace setting": reading.replace,
        "--bilingual setting": reading.bilingual,
        "--scores setting": reading.scores,
        "choice of scored sources": list(reading.source_columns),
        "choice of columns": [column + ending for column in reading.columns],
    }


def changed_setting(stored: Settings, settings: Settings) -> ChangedSetting | None:
    """The first setting that is not as a journal stores it."""
    if stored.get("format") == COPIED:  # no setting shapes a copy
        return None
    for key, before in (_EARLIER_DEFAULTS | stored).items():
        if settings.get(key, before) != before:
            return ChangedSetting(key, before, settings[key])
    return None


def _digest(patterns: Sequence[str]) -> str:
    """Patterns may spell out names, and a journal holds no text."""
    if not patterns:
        return "none"
    return hashlib.sha256(ascii(list(patterns)).encode()).hexdigest()[:16]
