"""Take a line apart into segments, and put their translations in their places."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from sampan.infer.engine.search import Hypothesis
from sampan.infer.text.codec import Codec, Segment
from sampan.infer.text.languages import is_unspaced
from sampan.infer.text.sentences import sentence_spans


class Flag(StrEnum):
    """A reason to doubt a translation."""

    SPLIT = "split"  # a sentence was too long for the model, and was translated in pieces
    CAPPED = "capped"  # stopped at its output cap
    UNTRANSLATED = "untranslated"  # the model wrote no text, so the source stands in


class Translation(NamedTuple):
    text: str
    score: float = 0.0  # the mean over the line's segments
    flags: tuple[Flag, ...] = ()


class Sentence(NamedTuple):
    start: int
    end: int
    segments: list[Segment]


class Assembler:
    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._joiner = "" if is_unspaced(codec.target.code) else " "

    def take_apart(self, line: str, raw: bool) -> list[Sentence]:
        whole = (len(line) - len(line.lstrip()), len(line.rstrip()))
        spans = [whole] if raw else sentence_spans(line, self._codec.source.code)
        sentences = (Sentence(a, b, self._codec.encode(line[a:b])) for a, b in spans)
        return [sentence for sentence in sentences if sentence.segments]

    def put_together(
        self, line: str, sentences: list[Sentence], found: Iterator[Hypothesis]
    ) -> Translation:
        """Take one hypothesis from `found` for each segment. The rest of the line is copied."""
        parts: list[str] = []
        scores: list[float] = []
        flags: set[Flag] = set()
        copied_to = 0
        for start, end, segments in sentences:
            between = line[copied_to:start]
            parts.append(self._spaced(between) if parts else between)
            hypotheses = list(islice(found, len(segments)))
            texts = [self._codec.decode(hypothesis.tokens) for hypothesis in hypotheses]
            parts.append(self._joiner.join(filter(None, texts)) or line[start:end])
            copied_to = end

            scores += [hypothesis.score for hypothesis in hypotheses]
            if len(segments) > 1:
                flags.add(Flag.SPLIT)
            if any(hypothesis.capped for hypothesis in hypotheses):
                flags.add(Flag.CAPPED)
            if not all(texts):
                flags.add(Flag.UNTRANSLATED)
        score = sum(scores) / len(scores) if scores else 0.0
        return Translation("".join(parts) + line[copied_to:], score, tuple(sorted(flags)))

    def _spaced(self, between: str) -> str:
        """Sentences that merely follow each other are joined as the target language does it."""
        return self._joiner if between in ("", " ") else between
