"""The codec: text to the network's token ids, and its ids back to text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from sampan.infer.engine.backend import Attention
from sampan.infer.engine.requests import Request
from sampan.infer.engine.search import Framing, Hypothesis
from sampan.infer.options import Options
from sampan.infer.text.marked import SLOT
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import Tokenizer, files_in
from sampan.infer.writing.languages import Language
from sampan.infer.writing.punctuation import CLOSERS, WIDE_CLAUSE_ENDS, WIDE_SENTENCE_ENDS, to_ascii

SourceIds = tuple[int, ...]  # one input of the network, with its language and end tokens
_Tokenizers = tuple[Tokenizer, Tokenizer]  # of the source and the target

_LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")
# Tokenizers stop at a NUL or fail on half a surrogate pair.
_UNREADABLE = re.compile("[\x00-\x08\x0e-\x1b\ud800-\udfff]")
_UNKNOWN_MARK = re.compile(f"<unk>|⁇|{SLOT}")
_UNKNOWN_MARK_AND_SPACE = re.compile(rf"\s?(?:{_UNKNOWN_MARK.pattern})")  # slower to search for
# From the best place to cut to the worst. Each match ends where a piece may end.
_BOUNDARIES = [
    re.compile(rf"""[{WIDE_SENTENCE_ENDS}]+[{CLOSERS}]*|[.!?]["'{CLOSERS}]*\s"""),
    re.compile(rf"[{WIDE_CLAUSE_ENDS}]|[,;:]\s"),
    re.compile(r"\s"),
]


class Segment(Struct, frozen=True, gc=False):
    """As much of a text as the network reads at once."""

    text: str
    ids: SourceIds


class Codec:
    """One direction of a model, with its tokenizers open."""

    def __init__(
        self, spec: TextSpec, folder: Path, options: Options, tokenizers: _Tokenizers | None = None
    ) -> None:
        self.spec = spec
        self.source, self.target = spec.direction(options.source, options.target)
        self.framing = Framing(spec.start_id, spec.end_id, self.target.forced_ids)
        self.source_tokenizer, self.target_tokenizer = tokenizers or _open_tokenizers(spec, folder)
        self._prefix, self._suffix = spec.source_framing(self.source, self.target)
        self._ascii_punctuation = options.ascii_punctuation
        self.own_tokens = slice(len(self._prefix), -len(self._suffix) or None)  # of a segment's ids
        self.source_piece = cache(partial(_piece, self.source_tokenizer))
        self.target_piece = cache(partial(_piece, self.target_tokenizer))

    def segments(self, text: str) -> list[Segment]:
        """The segments of a text: none if it is blank, and several if it is too long."""
        if self._ascii_punctuation:
            text = to_ascii(text)
        room = self.spec.max_source_length - len(self._prefix) - len(self._suffix)
        pieces = cut_to_fit(_readable(text), self.source_tokenizer.encode, room)
        return [Segment(piece, (*self._prefix, *ids, *self._suffix)) for piece, ids in pieces]

    def encode(self, text: str) -> list[SourceIds]:
        """The ids of a text's segments."""
        return [segment.ids for segment in self.segments(text)]

    def encode_translation(self, text: str) -> list[int]:
        """The ids that the model would write for a text."""
        return self.target_tokenizer.encode(_readable(text))

    def request(self, segment: SourceIds, avoid_repeats: bool = False) -> Request:
        """The search for a segment's translation."""
        return Request(segment, self.spec.output_cap(len(segment)), self.framing, avoid_repeats)

    def scoring_request(self, segment: SourceIds, tokens: Sequence[int]) -> Request:
        """The scoring of a segment's translation, or of as much as the model has positions for."""
        room = self.spec.output_cap(self.spec.max_source_length) - 1  # beside the end token
        target = tuple(tokens[:room])
        return Request(segment, len(target) + 1, self.framing, target=target)

    def own_attention(self, found: Hypothesis) -> Attention | None:
        """A hypothesis's attention to its source's text, without the language and end tokens."""
        return None if found.attention is None else found.attention[:, self.own_tokens]

    def holds_unknown(self, segment: SourceIds, tokens: Sequence[int]) -> bool:
        """Whether the model read, or wrote, something that its vocabulary lacks."""
        source, target = self.source_tokenizer, self.target_tokenizer
        return source.unknown_id in segment or target.unknown_id in tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of a hypothesis, on one line."""
        # Whatever the model writes, it must not start a new line.
        text = " ".join(self.target_tokenizer.decode(tokens).splitlines())
        if _UNKNOWN_MARK.search(text):  # a model can also spell these out
            text = _UNKNOWN_MARK_AND_SPACE.sub("", text)
        text = text.strip()
        return _LOOSE_SPACE.sub("", text).replace(" ' ", "'") if self.spec.tidy_spaces else text


class Codecs:
    """The codecs of a model's directions, which share its tokenizers."""

    def __init__(self, spec: TextSpec, folder: Path, options: Options) -> None:
        self.spec, self._folder, self._options = spec, folder, options
        self._tokenizers = _open_tokenizers(spec, folder)
        self._made: dict[tuple[Language, Language], Codec] = {}

    def get(self, source: str, target: str) -> Codec:
        """The codec of a direction."""
        if (direction := self.spec.direction(source, target)) not in self._made:
            options = replace(self._options, source=source, target=target)
            self._made[direction] = Codec(self.spec, self._folder, options, self._tokenizers)
        return self._made[direction]


def _open_tokenizers(spec: TextSpec, folder: Path) -> _Tokenizers:
    source = spec.source_tokenizer.open(files_in(folder))
    is_shared = spec.target_tokenizer == spec.source_tokenizer
    return source, source if is_shared else spec.target_tokenizer.open(files_in(folder))


def _readable(text: str) -> str:
    return _UNREADABLE.sub(" ", text).strip()


def _piece(tokenizer: Tokenizer, token: int) -> str:
    """The text of one token, on one line. An unknown one has a sign for whatever it stands for."""
    return SLOT if token == tokenizer.unknown_id else " ".join(tokenizer.decode([token]).split())


def cut_to_fit(
    text: str, encode: Callable[[str], list[int]], limit: int
) -> Iterator[tuple[str, list[int]]]:
    """Yield the text's pieces in order, with their ids. Each has 1 to `limit` tokens."""
    ids = encode(text)
    if len(ids) > limit and len(text) > 1:
        cut = _best_cut(text)
        yield from cut_to_fit(text[:cut], encode, limit)
        yield from cut_to_fit(text[cut:], encode, limit)
    else:  # normalisation can expand even one character past the limit
        for start in range(0, len(ids), limit):
            yield text, ids[start : start + limit]


def _best_cut(text: str) -> int:
    """The boundary of the best kind nearest the middle. Sparing the ends bounds the recursion."""
    middle, margin = len(text) // 2, len(text) // 10 + 1
    for boundary in _BOUNDARIES:
        if cuts := [match.end() for match in boundary.finditer(text, margin, len(text) - margin)]:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle
