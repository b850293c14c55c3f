"""The exceptions that Sampan raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class SampanError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""


class DamagedError(SampanError):
    """A stored file is missing, or is not what was written."""


class ClusterError(SampanError):
    """The cluster cannot go on, so a job's other files would fail in the same way."""


class MissingLanguageError(SampanError):
    """A model has several languages on one side, and none was named."""

    def __init__(self, subject: str, side: str, choices: str) -> None:
        super().__init__(subject, side, choices)
        self.side = side  # "source" or "target"
        self._subject, self._choices = subject, choices

    def __str__(self) -> str:
        return self.asking_for(f"the {self.side} parameter")

    def asking_for(self, setting: str) -> str:
        """The message, with the caller's own name for what is missing."""
        return f"{self._subject} several {self.side} languages: give {setting}. {self._choices}"


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around an import, turn a missing package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SampanError(
            f"{purpose} needs {error.name}, which is not installed. "
            f"In Sampan's source folder, run: pip install '.[{extra}]'"
        ) from error
