"""The description of a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sampan.infer.errors import Wording, in_python
from sampan.infer.formats.record import Wrapped
from sampan.infer.glossary import Glossary


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to translate or to score, and where to write it."""

    inputs: Sequence[Path] = ()  # none is standard input
    output: Path | None = None  # None is standard output
    into_folder: bool = False  # even for one input, and a folder that does not exist yet
    include: Sequence[str] = ()  # globs that choose among the files in a folder
    exclude: Sequence[str] = ()
    follow_links: bool = False  # even those that lead out of the input folders
    report: Path | None = None
    wording: Wording = in_python  # of the settings that the report's reasons name
    format: str | None = None
    columns: Sequence[str] = ()
    replace: bool = False
    scores: bool = False
    # The targets that a table gains besides the translator's own, each with its glossary:
    other_targets: Mapping[str, Glossary | None] = field(default_factory=dict)
    encoding: str = "utf-8"
    keep_broken: bool = False
    wrapped: Wrapped = "auto"
    bilingual: bool = False
    restart: bool = False
    # Translations to score, in place of making any:
    translation_file: Path | None = None  # aligned with the input
    translation_columns: Sequence[str] = ()  # one for each of `columns`

    @property
    def is_scoring(self) -> bool:
        """Whether it scores translations that exist already."""
        return bool(self.translation_file or self.translation_columns)
