"""Tokenizers, and how a stored model names one. Training and translation share this code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Protocol

import msgspec
from sentencepiece import SentencePieceProcessor

from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.words import WordList, WordTokenizer

# A bare name, so that a model from a stranger cannot point outside its folder.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
ReadFile = Callable[[str], bytes]


class Tokenizer(Protocol):
    """What turns text into ids and back."""

    unknown_id: int | None

    def encode(self, text: str) -> list[int]:
        """Return the ids of the text alone: it never gives a start, end or language token."""

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of the ids, without special and unknown tokens."""


class SentencePieceTokenizer:
    """A SentencePiece model, with its own ids."""

    unknown_id: int | None

    def __init__(self, model: bytes) -> None:
        self._model = _sentencepiece(model)
        self.unknown_id, self._size = self._model.unk_id(), len(self._model)

    def __len__(self) -> int:
        return self._size

    @property
    def pieces(self) -> list[str]:
        """Every piece, by id."""
        pieces: list[str] = self._model.IdToPiece(list(range(self._size)))
        return pieces

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._model.Encode(text)
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._model.Decode([i for i in ids if i != self.unknown_id and i < self._size])
        return text


class MappedTokenizer:
    """A SentencePiece model whose pieces are numbered by a table without special tokens."""

    def __init__(self, model: bytes, table: bytes, unknown_id: int) -> None:
        self._model = _sentencepiece(model)
        self._ids = msgspec.json.decode(table, type=dict[str, int])
        self._pieces = {token: piece for piece, token in self._ids.items()}
        self._unknown = unknown_id
        self.unknown_id: int | None = unknown_id

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(piece, self._unknown) for piece in self._model.EncodeAsPieces(text)]

    def decode(self, ids: Sequence[int]) -> str:
        pieces = [self._pieces[token] for token in ids if token in self._pieces]
        text: str = self._model.DecodePieces(pieces)
        return text.replace("▁", " ").strip()  # a piece that this model lacks keeps its marker


class _JsonModel(msgspec.Struct):
    unk_id: int | None = None  # of a unigram model
    unk_token: str | None = None  # of the others


class _JsonFile(msgspec.Struct):
    model: _JsonModel


class JsonTokenizer:
    """A `tokenizer.json` of the tokenizers library."""

    def __init__(self, definition: bytes) -> None:
        import tokenizers

        self._tokenizer = tokenizers.Tokenizer.from_buffer(definition)
        self._tokenizer.encode_special_tokens = True  # "</s>" in the input is text
        model = msgspec.json.decode(definition, type=_JsonFile).model
        self.unknown_id: int | None = model.unk_id
        if model.unk_token:
            self.unknown_id = self._tokenizer.token_to_id(model.unk_token)

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(list(ids))
        return text


class _Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    file: FileName

    @property
    def files(self) -> list[str]:
        return [self.file]

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError, msgspec.DecodeError) as error:
            raise SampanError(
                f"The tokenizer {self.file} is missing or damaged. "
                "Copy or download the model again."
            ) from error


class SentencePieceSpec(_Spec, frozen=True, tag="sentencepiece"):
    """A stored `SentencePieceTokenizer`."""

    def open(self, read: ReadFile) -> SentencePieceTokenizer:
        with self._parsing():
            return SentencePieceTokenizer(read(self.file))


class MappedSpec(_Spec, frozen=True, tag="mapped_sentencepiece"):
    """A stored `MappedTokenizer`."""

    table: FileName
    unknown_id: int

    @property
    def files(self) -> list[str]:
        return [self.file, self.table]

    def open(self, read: ReadFile) -> MappedTokenizer:
        with self._parsing():
            return MappedTokenizer(read(self.file), read(self.table), self.unknown_id)


class JsonSpec(_Spec, frozen=True, tag="tokenizer_json"):
    """A stored `JsonTokenizer`."""

    def open(self, read: ReadFile) -> JsonTokenizer:
        with self._parsing():
            return JsonTokenizer(read(self.file))


class WordsSpec(_Spec, frozen=True, tag="words"):
    """A stored `WordTokenizer`."""

    def open(self, read: ReadFile) -> WordTokenizer:
        with self._parsing():
            return WordTokenizer(msgspec.json.decode(read(self.file), type=WordList))


TokenizerSpec = SentencePieceSpec | MappedSpec | JsonSpec | WordsSpec


def files_in(folder: Path) -> ReadFile:
    """A reader of the files in a folder."""
    return lambda name: (folder / name).read_bytes()


def _sentencepiece(model: bytes) -> SentencePieceProcessor:
    processor = SentencePieceProcessor()
    processor.LoadFromSerializedProto(model)
    return processor
