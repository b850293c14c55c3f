"""The exceptions that Sampan raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class SampanError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""


class DamagedError(SampanError):
    """A stored file is missing, or is not what was written."""


class ClusterError(SampanError):
    """The cluster cannot go on, so a job's other files would fail in the same way."""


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
