"""The exceptions that Sampan raises on purpose, and messages that name settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import Formatter
from typing import Any, Self

# A caller's words for a setting, given its name and a value, which may be empty.
Wording = Callable[[str, str], str]


def in_python(setting: str, value: str) -> str:
    """The wording of a setting as a keyword argument."""
    if setting == "list_of_languages":
        return "sampan info MODEL"
    if not value:
        return f"the {setting} parameter"
    return f"{setting}={value}" if value in ("True", "False") else f"{setting}={value!r}"


class Message(str):
    """A message that names settings, for each kind of caller to word in its own way.

    In the template, `{}` takes the next value as in `str.format`, `{device}` is a setting, and
    `{device:cpu}` is a setting with a value. A value may be another message, or an error.

    >>> message = Message("Cannot use {}. Try {device:cpu}.", "cuda:1")
    >>> print(message)
    Cannot use cuda:1. Try device='cpu'.
    >>> print(worded(message, lambda setting, value: f"--{setting} {value}"))
    Cannot use cuda:1. Try --device cpu.
    """

    template: str
    values: tuple[object, ...]

    def __new__(cls, template: str, *values: object) -> Self:
        # An error's traceback would keep its frames alive, and could not be pickled.
        values = tuple(map(_without_traceback, values))
        message = super().__new__(cls, _fill(template, values, in_python))
        message.template, message.values = template, values
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self.template, *self.values)


class SampanError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""

    @classmethod
    def format(cls, template: str, *values: object) -> Self:
        """The error with a `Message`, which may name settings or quote another error."""
        return cls(Message(template, *values))

    @property
    def message(self) -> str:
        """The message as it was given, which may be a `Message`."""
        return self.args[0] if self.args and isinstance(self.args[0], str) else str(self)


class DamagedError(SampanError):
    """A stored file is missing, or is not what was written."""


class ClusterError(SampanError):
    """The cluster cannot go on, so a job's other files would fail in the same way."""


def worded(message: object, wording: Wording) -> str:
    """A message or an error, in a caller's own words for the settings that it names."""
    message = _without_traceback(message)
    if isinstance(message, Message):
        return _fill(message.template, message.values, wording)
    return str(message)


def _without_traceback(value: object) -> object:
    if isinstance(value, SampanError):
        return value.message
    return str(value) if isinstance(value, BaseException) else value


def _fill(template: str, values: tuple[object, ...], wording: Wording) -> str:
    remaining, pieces = iter(values), []
    for text, setting, after_colon, _ in Formatter().parse(template):
        pieces.append(text)
        if setting:
            value = str(next(remaining)) if after_colon == "{}" else after_colon
            pieces.append(wording(setting, value or ""))
        elif setting is not None and after_colon:
            pieces.append(format(next(remaining), after_colon))
        elif setting is not None:
            pieces.append(worded(next(remaining), wording))
    return "".join(pieces)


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
