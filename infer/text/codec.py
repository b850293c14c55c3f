"""Turn a line into the network's inputs, and its outputs back into a line."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sampan.infer.engine.search import Framing, Hypothesis
from sampan.infer.text.cutting import cut_to_fit
from sampan.infer.text.languages import is_unspaced
from sampan.infer.text.spec import TextSpec
from sampan.infer.text.tokenizers import Tokenizer


class Flag(StrEnum):
    """A reason to doubt a translation."""

    SPLIT = "split"  # too long for the model, so translated in pieces
    CAPPED = "capped"  # stopped at its output cap
    UNTRANSLATED = "untranslated"  # the model wrote no text, so the source stands in


class Translation(NamedTuple):
    text: str
    score: float = 0.0
    flags: tuple[Flag, ...] = ()


class Codec:
    """One direction of a model, with its tokenizers open."""

    def __init__(
        self, spec: TextSpec, folder: Path, source: str | None = None, target: str | None = None
    ) -> None:
        self.spec = spec
        self.source, self.target = spec.direction(source, target)
        self.source_tokenizer: Tokenizer = spec.source_tokenizer.open(folder)
        shared = spec.target_tokenizer == spec.source_tokenizer
        self.target_tokenizer = (
            self.source_tokenizer if shared else spec.target_tokenizer.open(folder)
        )
        self.framing = Framing(spec.start_id, spec.end_id, self.target.forced_ids)
        self._prefix = [*self.target.source_ids, *self.source.source_ids]
        self._suffix = [spec.source_end_id, *self.source.closing_ids]
        self._joiner = "" if is_unspaced(self.target.code) else " "

    def encode(self, line: str) -> list[list[int]]:
        """Return the line's segments: none if it is blank, several if it is too long."""
        room = self.spec.max_source_length - len(self._prefix) - len(self._suffix)
        pieces = cut_to_fit(line.strip(), self.source_tokenizer.encode, room)
        return [[*self._prefix, *ids, *self._suffix] for ids in pieces]

    def decode(self, line: str, segments: Sequence[Hypothesis]) -> Translation:
        if not segments:
            return Translation(line)
        # Whatever the model writes, it must not start a new line.
        texts = [
            " ".join(self.target_tokenizer.decode(segment.tokens).splitlines()).strip()
            for segment in segments
        ]
        flags = []
        if len(segments) > 1:
            flags.append(Flag.SPLIT)
        if any(segment.capped for segment in segments):
            flags.append(Flag.CAPPED)
        if not all(texts):
            flags.append(Flag.UNTRANSLATED)
        score = sum(segment.score for segment in segments) / len(segments)
        return Translation(self._joiner.join(filter(None, texts)) or line, score, tuple(flags))
