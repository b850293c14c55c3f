"""Marian's own files, which are also the form of Firefox's models."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sampan.export.marian import config, storage
from sampan.export.marian.folder import find_files, stated_languages
from sampan.export.model import Model, Weights
from sampan.export.tensors import StoredTensor
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceSpec
from sampan.infer.writing.languages import ANY, Language
from sampan.infer.writing.scripts import LATIN, letters_of, scripts_of

_END = "</s>"
_CONTROL_BYTES = {f"<0x{byte:02X}>" for byte in range(0x20)}  # among them, the line ends
_MAX_SOURCE_LENGTH = 128  # as in Firefox
_LENGTH_RATIO = 3.0  # as in Marian


class _Vocabulary(NamedTuple):
    path: Path
    spec: SentencePieceSpec
    content: bytes
    pieces: list[str]
    banned_ids: list[int]


def read_marian(folder: Path, source: str | None = None, target: str | None = None) -> Model:
    """Read a folder with a Marian model, or one of the files of weights in such a folder.

    A language that is not given is the one that the folder states, if it does.
    """
    files = find_files(folder)
    source_vocabulary = target_vocabulary = _read_vocabulary(files.source_vocabulary, "source.spm")
    if files.target_vocabulary != files.source_vocabulary:
        target_vocabulary = _read_vocabulary(files.target_vocabulary, "target.spm")

    options, tensors = storage.read_model(files.weights)
    sizes = len(source_vocabulary.pieces), len(target_vocabulary.pieces)
    network = config.describe(options, *sizes, name=str(files.weights))
    names = config.stored_names(network)
    for stack, vocabulary in (("encoder", source_vocabulary), ("decoder", target_vocabulary)):
        if table := tensors.get(names[f"{stack}.embedding.weight"]):
            _require_its_vocabulary(table, vocabulary)
    weights = Weights(network, tensors, names)

    stated_source, stated_target = stated_languages(folder) or (ANY, ANY)
    end_id = target_vocabulary.pieces.index(_END)
    text = TextSpec(
        source_languages=[Language(source or stated_source)],
        target_languages=[Language(target or stated_target)],
        source_tokenizer=source_vocabulary.spec,
        target_tokenizer=target_vocabulary.spec,
        source_end_id=source_vocabulary.pieces.index(_END),
        start_id=end_id,  # any would do, since the decoder starts from zeros
        end_id=end_id,
        banned_ids=target_vocabulary.banned_ids,
        max_source_length=_MAX_SOURCE_LENGTH,
        length_ratio=_LENGTH_RATIO,
    )
    contents = {side.spec.file: side.content for side in (source_vocabulary, target_vocabulary)}
    architecture = "Marian with an SSRU decoder" if network.has_ssru else "Marian"
    is_shared = target_vocabulary is source_vocabulary
    source_only = _source_only(target_vocabulary.pieces, text) if is_shared else []
    return Model(
        architecture, network, text, contents, lambda: weights, source_only, copies_source=True
    )


def _source_only(pieces: Sequence[str], text: TextSpec) -> list[int]:
    """The pieces with several letters of a script that only the source is written in.

    Single letters stay, to spell with. So do Latin ones, which are in the text of every language.
    """
    source, target = (
        scripts_of(languages[0].code)
        for languages in (text.source_languages, text.target_languages)
    )
    if not target or not (foreign := source - target - {LATIN}):
        return []
    letter = letters_of(foreign)
    return [token for token, piece in enumerate(pieces) if len(letter.findall(piece)) > 1]


def _read_vocabulary(path: Path, name_in_bundle: str) -> _Vocabulary:
    spec, content = SentencePieceSpec(name_in_bundle), storage.read_file(path)
    try:
        tokenizer = spec.open(lambda _: content)
        pieces = tokenizer.pieces
    except (SampanError, UnicodeDecodeError) as error:
        raise storage.damaged(path, "it is not a SentencePiece model") from error
    if _END not in pieces:
        raise storage.damaged(path, f"it has no {_END}")
    # Marian's own search never writes these either.
    banned_ids = [
        token
        for token, piece in enumerate(pieces)
        if token == tokenizer.unknown_id or piece in _CONTROL_BYTES
    ]
    return _Vocabulary(path, spec, content, pieces, banned_ids)


def _require_its_vocabulary(table: StoredTensor, vocabulary: _Vocabulary) -> None:
    if table.shape[0] != len(vocabulary.pieces):
        raise SampanError(
            f"{vocabulary.path} has {len(vocabulary.pieces):,} pieces, but the model has "
            f"{table.shape[0]:,}. Use the vocabulary that it was trained with."
        )
