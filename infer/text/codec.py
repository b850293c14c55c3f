"""Turn a line into the network's inputs, and its outputs back into a line."""

import re
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sampan.infer.engine.search import Framing, Hypothesis
from sampan.infer.options import Options
from sampan.infer.text.cutting import cut_to_fit
from sampan.infer.text.languages import is_unspaced
from sampan.infer.text.spec import TextSpec
from sampan.infer.text.tokenizers import Tokenizer, files_in

_LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")
# OPUS-MT's training text had these in place of Chinese and Japanese punctuation.
_ASCII_PUNCTUATION = str.maketrans(
    {"。": ". ", "．": ". ", "…": "...", "—": "-", "【": "[", "】": "]"}
    | dict(zip("，、！？：；（）‘’", ",,!?:;()''", strict=True))
    | dict.fromkeys("“”「」『』《》", '"')
)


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

    def __init__(self, spec: TextSpec, folder: Path, options: Options) -> None:
        self.spec = spec
        self.source, self.target = spec.direction(options.source, options.target)
        self._ascii_punctuation = options.ascii_punctuation
        self.source_tokenizer: Tokenizer = spec.source_tokenizer.open(files_in(folder))
        shared = spec.target_tokenizer == spec.source_tokenizer
        self.target_tokenizer = (
            self.source_tokenizer if shared else spec.target_tokenizer.open(files_in(folder))
        )
        self.framing = Framing(spec.start_id, spec.end_id, self.target.forced_ids)
        self._prefix = [*self.target.source_ids, *self.source.source_ids]
        self._suffix = [spec.source_end_id, *self.source.closing_ids]
        self._joiner = "" if is_unspaced(self.target.code) else " "

    def encode(self, line: str) -> list[list[int]]:
        """Return the line's segments: none if it is blank, several if it is too long."""
        if self._ascii_punctuation:
            line = line.translate(_ASCII_PUNCTUATION)
        room = self.spec.max_source_length - len(self._prefix) - len(self._suffix)
        pieces = cut_to_fit(line.strip(), self.source_tokenizer.encode, room)
        return [[*self._prefix, *ids, *self._suffix] for ids in pieces]

    def decode(self, line: str, segments: Sequence[Hypothesis]) -> Translation:
        if not segments:
            return Translation(line)
        texts = [self.text_of(segment.tokens) for segment in segments]
        flags = []
        if len(segments) > 1:
            flags.append(Flag.SPLIT)
        if any(segment.capped for segment in segments):
            flags.append(Flag.CAPPED)
        if not all(texts):
            flags.append(Flag.UNTRANSLATED)
        score = sum(segment.score for segment in segments) / len(segments)
        return Translation(self._joiner.join(filter(None, texts)) or line, score, tuple(flags))

    def text_of(self, tokens: Sequence[int]) -> str:
        # Whatever the model writes, it must not start a new line.
        text = " ".join(self.target_tokenizer.decode(tokens).splitlines()).strip()
        return _LOOSE_SPACE.sub("", text).replace(" ' ", "'") if self.spec.tidy_spaces else text
