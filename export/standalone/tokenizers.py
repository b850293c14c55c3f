"""A model's tokenizers as SentencePiece or `tokenizer.json` files that give its own ids."""

from collections.abc import Mapping
from typing import Any

import msgspec
import tokenizers
from sentencepiece import SentencePieceNormalizer
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import decoders, normalizers, pre_tokenizers

from sampan.export.model import Role
from sampan.infer.text.tokens.tokenizers import (
    JsonSpec,
    MappedSpec,
    SentencePieceSpec,
    TokenizerSpec,
    WordsSpec,
)
from sampan.infer.text.tokens.words import WORD_OR_MARK, WordList

_Piece = ModelProto.SentencePiece
_UNKNOWN_PENALTY = 10  # SentencePiece scores an unknown character this far below its worst piece


def portable_tokenizer(
    spec: TokenizerSpec, files: Mapping[str, bytes], role: Role, vocabulary: int
) -> tuple[SentencePieceSpec | JsonSpec, bytes]:
    """The spec and content of a file with which a stock library gives a tokenizer's ids."""
    content = files[spec.file]
    if isinstance(spec, WordsSpec):
        words = msgspec.json.decode(content, type=WordList)
        return JsonSpec(f"{role}.tokenizer.json"), _word_level(words, role).to_str().encode()
    if isinstance(spec, JsonSpec):
        definition = msgspec.json.decode(content, type=dict[str, Any])
        definition["post_processor"] = None  # the host adds the special tokens
        if role == "source":  # so that no text spells one, whatever the host's settings
            added = definition["added_tokens"]
            definition["added_tokens"] = [token for token in added if not token["special"]]
        return JsonSpec(f"{role}.tokenizer.json"), msgspec.json.encode(definition)

    model = ModelProto.FromString(content)
    model.trainer_spec.unk_surface = ""
    if isinstance(spec, MappedSpec):
        table = msgspec.json.decode(files[spec.table], type=dict[str, int])
        _renumber(model, table, spec.unknown_id, role, vocabulary)
    model.pieces.extend(map(_filler, range(len(model.pieces), vocabulary)))
    return SentencePieceSpec(f"{role}.spm"), model.SerializeToString()


def known_difference(spec: TokenizerSpec, files: Mapping[str, bytes]) -> str | None:
    """Where the portable form of a source tokenizer is known to differ from it."""
    content = files[spec.file]
    if (
        isinstance(spec, WordsSpec)
        and msgspec.json.decode(content, type=WordList).splitting == "jieba"
    ):
        return "by itself: first cut the text with jieba, and join the words with spaces"
    return None


def _renumber(
    model: Any, table: Mapping[str, int], unknown_id: int, role: Role, vocabulary: int
) -> None:
    """Put each piece at its id in the table. Those that the table lacks go past the vocabulary."""
    unplaced = {piece.piece: piece for piece in model.pieces if piece.type != _Piece.CONTROL}
    unknown_score = min(piece.score for piece in unplaced.values()) - _UNKNOWN_PENALTY
    pieces = list(map(_filler, range(vocabulary)))
    for text, token in table.items():
        if text in unplaced:
            pieces[token] = unplaced.pop(text)
        elif role == "target":  # the other side's piece, which the model may still write
            pieces[token] = _Piece(piece=text)
        elif len(text) == 1:  # SentencePiece hands on a character that it lacks as a piece
            pieces[token] = _Piece(piece=text, score=unknown_score)
    pieces[unknown_id] = next(piece for piece in unplaced.values() if piece.type == _Piece.UNKNOWN)
    pieces += [piece for piece in unplaced.values() if piece.type != _Piece.UNKNOWN]
    model.ClearField("pieces")
    model.pieces.extend(pieces)


def _filler(token: int) -> Any:
    """A piece that is never read from text, and is written as nothing."""
    return _Piece(piece=f"<special {token}>", type=_Piece.CONTROL)


def _word_level(words: WordList, role: Role) -> tokenizers.Tokenizer:
    hidden = {words.unknown_id, *words.special_ids}
    names = [f"<special {i}>" if i in hidden else word for i, word in enumerate(words.words)]
    ids = {word: token for token, word in enumerate(names)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, names[words.unknown_id]))
    if role == "target":
        tokenizer.add_special_tokens([names[token] for token in sorted(hidden)])
    steps: list[Any] = [normalizers.Replace(tokenizers.Regex(r"\s+"), " "), normalizers.Strip()]
    if words.replacements:
        rules = SentencePieceNormalizer(norm_map=list(words.replacements.items()))
        compiled = ModelProto.FromString(rules.serialized_model_proto()).normalizer_spec
        steps.insert(0, normalizers.Precompiled(compiled.precompiled_charsmap))
    tokenizer.normalizer = normalizers.Sequence(steps)
    word = tokenizers.Regex({"words": WORD_OR_MARK, "characters": "."}.get(words.splitting, r"\S+"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(word, "removed", invert=True)
    if words.splitting == "characters":
        tokenizer.decoder = decoders.Fuse()
    return tokenizer
