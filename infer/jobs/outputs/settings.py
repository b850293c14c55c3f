"""The settings that an output is written with, as its journal stores them."""

import hashlib
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sampan.infer.bundle import Version
from sampan.infer.errors import Message
from sampan.infer.formats import COPIED
from sampan.infer.formats.record import FormatOptions
from sampan.infer.glossary import Glossary
from sampan.infer.jobs.description import Job
from sampan.infer.jobs.outputs.states import Change
from sampan.infer.options import AUTO, Options
from sampan.infer.routes import Route

Settings = dict[str, Any]

OF_A_COPY: Settings = {"format": COPIED}
ENCODING = "encoding"  # a key of documents, whose input is compared as bytes
KEPT = "kept blocks"  # the key for what an unfinished update has kept of the earlier output

# What older journals do not name had these values.
_EARLIER_DEFAULTS = {
    KEPT: "none",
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
    "language check": Message("language check ({language_check:False})"),
    "--wrapped setting": Message("{wrapped} setting"),
    "--ascii-punctuation setting": Message("{ascii_punctuation} setting"),
    "--replace setting": Message("{replace} setting"),
    "--bilingual setting": Message("{bilingual} setting"),
    "--scores setting": Message("{scores} setting"),
    "protected patterns": Message("{protect} setting"),
}


# These change only the wording of a translation. Any other changes what the output is made of.
_OF_WORDING = {
    "model",
    "precision",
    "source language",
    "beam size",
    "length penalty",
    "pruning (--no-prune)",
    "--raw setting",
    "language check",
    "--wrapped setting",
    "--ascii-punctuation setting",
    "glossary",
    "protected patterns",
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

    @property
    def change(self) -> Change:
        """The column of the table of states that it leads to."""
        if self.key == "target language":
            return Change.TARGET
        if self.key in (KEPT, ENCODING):
            return Change.INPUT
        return Change.WORDING if self.key in _OF_WORDING else Change.FORM


def settings_of(
    options: Options, route: Route, versions: Sequence[Version], reading: FormatOptions, job: Job
) -> Settings:
    """All that decides what a translation is. Batches and threads do not."""
    ending = "" if reading.replace else f"_{reading.language}"
    return {
        "model": " then ".join(version.digest for version in versions),
        "precision": " then ".join(version.precision for version in versions),
        "source language": AUTO if options.source == AUTO else route.source.code,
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
        "language check": options.language_check,  # a job from before it goes on either way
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


def changed_settings(stored: Settings, settings: Settings) -> list[ChangedSetting]:
    """The settings that are not as a side file stores them, the gravest first."""
    if stored.get("format") == COPIED:  # no setting shapes a copy
        return []
    changed = [
        ChangedSetting(key, before, settings[key])
        for key, before in (_EARLIER_DEFAULTS | stored).items()
        if settings.get(key, before) != before
    ]
    return sorted(changed, key=attrgetter("change"), reverse=True)


def gravest(changed: Sequence[ChangedSetting]) -> Change:
    """The change that some changed settings amount to."""
    return max((setting.change for setting in changed), default=Change.NOTHING)


def _digest(patterns: Sequence[str]) -> str:
    """Patterns may spell out names, and a journal holds no text."""
    if not patterns:
        return "none"
    return hashlib.sha256(ascii(list(patterns)).encode()).hexdigest()[:16]
