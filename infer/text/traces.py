"""Traces: the attention behind a draft, and how it bears on the words of any later form of it.

A draft goes through many small changes, to its punctuation, its stand-ins and its terms. So a trace
keeps no offsets. Its tokens are found again among a text's words by their letters.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import regex
from msgspec import Struct

from sampan.infer.engine.backend import FULL_ATTENTION, Floats, Ints
from sampan.infer.engine.search import Hypothesis
from sampan.infer.text.marked import SLOT
from sampan.infer.text.tokens.codec import Codec, SourceIds

_NO_LETTER = regex.compile(rf"[^\p{{L}}\p{{M}}\p{{N}}{SLOT}\n]+")


class TokenWeights(NamedTuple):
    """Attention, with the text of each token."""

    source: list[str]
    target: list[str]
    weights: Floats  # [target, source]


class Searched(Struct, frozen=True, gc=False):
    """The trace of one search."""

    codec: Codec
    source: SourceIds
    found: Hypothesis


class ThroughEnglish(NamedTuple):
    """The trace of two legs of a route."""

    first: "Traces"
    second: "Traces"


Traces = tuple[Searched | ThroughEnglish, ...]  # of the parts of a text, in order


def token_weights(traces: Traces) -> TokenWeights | None:
    """The attention behind a whole text, or None if a model gave none."""
    parts = [part for trace in traces if (part := _of_one(trace))]
    if not parts or len(parts) < len(traces):
        return None
    if len(parts) == 1:
        return parts[0]
    source = [token for part in parts for token in part.source]
    target = [token for part in parts for token in part.target]
    weights, row, column = np.zeros((len(target), len(source)), np.float32), 0, 0
    for part in parts:
        rows, columns = part.weights.shape
        weights[row : row + rows, column : column + columns] = part.weights
        row, column = row + rows, column + columns
    return TokenWeights(source, target, weights)


def shares(tokens: Sequence[str], words: Sequence[str]) -> Floats:
    """The share of each token's letters that is in each word: [words, tokens]."""
    (token_letters, token_at), (word_letters, word_at) = _letters(tokens), _letters(words)
    if token_letters != word_letters:
        in_tokens, in_words = _matching_letters(token_letters, word_letters)
        token_at, word_at = token_at[in_tokens], word_at[in_words]
    cells = np.bincount(word_at * len(tokens) + token_at, minlength=len(words) * len(tokens))
    counts = cells.reshape(len(words), len(tokens)).astype(np.float32)
    fractions: Floats = counts / np.maximum(counts.sum(axis=0), 1)
    return fractions


def _of_one(trace: Searched | ThroughEnglish) -> TokenWeights | None:
    if isinstance(trace, ThroughEnglish):
        first, second = token_weights(trace.first), token_weights(trace.second)
        if first is None or second is None:
            return None
        weights = second.weights @ shares(first.target, second.source) @ first.weights
        return TokenWeights(first.source, second.target, weights)
    codec, source, found = trace.codec, trace.source, trace.found
    if (attention := codec.own_attention(found)) is None:
        return None
    return TokenWeights(
        list(map(codec.source_piece, source[codec.own_tokens])),
        list(map(codec.target_piece, found.tokens)),
        np.divide(attention, FULL_ATTENTION, dtype=np.float32),
    )


def _letters(texts: Sequence[str]) -> tuple[str, Ints]:
    """The letters of some texts in a row, and the index of the text that each is from."""
    kept = _NO_LETTER.sub("", "\n".join(texts)).split("\n")
    return "".join(kept), np.arange(len(kept)).repeat(list(map(len, kept)))


def _matching_letters(first: str, second: str) -> tuple[Ints, Ints]:
    """The places that correspond in two spellings. A run that differs is spread over the other."""
    in_first: list[int] = []
    in_second: list[int] = []
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        size, other_size = end - start, other_end - other_start
        if size and other_size:
            longer = max(size, other_size)
            in_first += [start + step * size // longer for step in range(longer)]
            in_second += [other_start + step * other_size // longer for step in range(longer)]
    return np.array(in_first, np.int64), np.array(in_second, np.int64)
