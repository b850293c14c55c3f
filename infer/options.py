"""The settings of a translator, defined once for the library and the command line."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from sampan.infer.errors import SampanError

Precision = Literal["int8", "fp16", "fp32"]

AUTO = "auto"  # as the source: each text is translated from its own language
MAX_BEAM_SIZE = 64
MAX_LENGTH_PENALTY = 10


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The settings that may change from call to call."""

    beam_size: int = 4
    length_penalty: float = 1.0
    n_best: int | None = None
    prune: bool = True
    raw: bool = False
    alignment: bool = False
    language_check: bool = True  # whether a text that is clearly in another language is copied
    glossary: Mapping[str, str] | None = field(default=None, repr=False, hash=False)
    protect: Sequence[str] = ()  # regular expressions for what must not be translated

    def __post_init__(self) -> None:
        object.__setattr__(self, "protect", _patterns(self.protect))
        if self.raw and self.protect:
            raise SampanError.format("{raw:True} protects no text. Leave it out, or {protect}.")
        if self.raw and self.glossary:
            raise SampanError.format("{raw:True} uses no glossary. Leave out one of them.")
        if not 1 <= self.beam_size <= MAX_BEAM_SIZE:
            raise SampanError(
                f"The beam size must be from 1 (greedy) to {MAX_BEAM_SIZE}, not {self.beam_size}."
            )
        if self.n_best is not None and not 1 <= self.n_best <= self.beam_size:
            raise SampanError.format(
                "The value of {n_best} must be from 1 to the beam size, {}, not {}.",
                self.beam_size,
                self.n_best,
            )
        if math.isnan(self.length_penalty) or abs(self.length_penalty) > MAX_LENGTH_PENALTY:
            raise SampanError(
                f"The length penalty must be from -{MAX_LENGTH_PENALTY} to {MAX_LENGTH_PENALTY}, "
                f"not {self.length_penalty}."
            )


@dataclass(frozen=True, kw_only=True)
class Options(SearchOptions):
    """All settings. Those added here are fixed when a translator opens, but for the direction."""

    source: str | None = None
    target: str | None = None
    ascii_punctuation: bool = False
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    latency: bool = False
    batch_tokens: int | None = None
    self_check: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+(,[0-9]+)*)?", self.device):
            raise SampanError(
                f"Unknown device '{self.device}'. Use auto, cpu, cuda, cuda:1 or cuda:0,1."
            )
        if self.precision not in ("auto", *get_args(Precision)):
            known = ", ".join(get_args(Precision))
            raise SampanError(f"Unknown precision '{self.precision}'. Use one of auto, {known}.")
        if self.threads is not None and self.threads < 1:
            raise SampanError(f"The number of threads must be at least 1, not {self.threads}.")
        if self.batch_tokens is not None and self.batch_tokens < 1:
            raise SampanError(f"A batch must hold at least 1 token, not {self.batch_tokens}.")


@dataclass(frozen=True, kw_only=True)
class SettledOptions(Options):
    """The settings of an open translator, which leave nothing to be chosen."""

    threads: int = field()  # with no default
    batch_tokens: int = field()


def _patterns(given: object) -> tuple[str, ...]:
    """One regular expression or several, checked, in a form that can be compared and pickled."""
    patterns = [given] if isinstance(given, str) else given or ()
    if not isinstance(patterns, Sequence) or not all(isinstance(one, str) for one in patterns):
        raise SampanError.format("Give {protect} regular expressions as strings, not {}.", given)
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise SampanError.format(
                "'{}', given for {protect}, is not a regular expression: {}.", pattern, error
            ) from None
    return tuple(patterns)
