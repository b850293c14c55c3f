"""A CTranslate2 model's special tokens, vocabularies, tokenizers and languages."""

import re
from typing import Annotated

import msgspec

from sampan.export.ctranslate2.network import MOST_POSITIONS
from sampan.export.ctranslate2.variables import Variables
from sampan.export.description import PositionTable, Transformer
from sampan.export.hub import marian, tokenizers
from sampan.export.hub.repository import CONFIG, ModelFiles
from sampan.export.model import Role
from sampan.infer.errors import SampanError
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import MappedSpec, SentencePieceSpec
from sampan.infer.writing.languages import ANY, Language

# CTranslate2 has no tokenizers, so each publisher has its own names for the source's and target's.
_OPUS_TOKENIZERS = ("source.spm", "target.spm")
_TOKENIZERS = [
    ("sentencepiece.model", "sentencepiece.model"),  # Argos
    ("joint.spm.model", "joint.spm.model"),  # quickmt
    ("src.spm.model", "tgt.spm.model"),  # quickmt
    _OPUS_TOKENIZERS,
]
_METADATA = "metadata.json"
_ARGOS_CODES = {"zt": "zh-Hant", "pb": "pt-BR"}
# English as M2M100, NLLB, mBART and MADLAD name it. The files do not say where such tokens go.
_LANGUAGE_TOKENS = ("__en__", "eng_Latn", "en_XX", "<2en>")
_MOST_SOURCE_TOKENS = 256  # longer than the sentences that these models are trained on
_FEWEST_POSITIONS = 16


class Config(msgspec.Struct):
    """The fields of `config.json` that change ids or arithmetic."""

    unk_token: str = "<unk>"
    bos_token: str = "<s>"
    eos_token: str = "</s>"
    decoder_start_token: str | None = "<s>"
    add_source_bos: bool = False
    add_source_eos: bool = False
    layer_norm_epsilon: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class _Metadata(msgspec.Struct):
    """An Argos package's `metadata.json`."""

    from_code: str | None = None
    to_code: str | None = None
    target_prefix: str | None = None


class _Vocabulary(dict[str, int]):
    """The id of each token of one side."""

    def __init__(self, files: ModelFiles, folder: str, role: Role, size: int) -> None:
        names = [
            f"{folder}{side}_vocabulary.{kind}"
            for side in ("shared", role)
            for kind in ("json", "txt")
        ]
        name = next((name for name in names if name in files.files), names[2])
        if name.endswith(".json"):
            tokens = files.json(name, list[str])
        else:
            lines = files.read(name).decode("utf-8-sig", errors="replace")
            tokens = re.split(r"\r?\n", re.sub(r"\r?\n\Z", "", lines))
        if len(tokens) != size:
            raise tokenizers.misfit(files, name)
        super().__init__((token, index) for index, token in reversed([*enumerate(tokens)]))
        self._label = f"{name} of {files.name}"

    def __missing__(self, token: str) -> int:
        raise SampanError(f"{self._label} lacks the token {token!r}. Use the model's own files.")


def read_config(files: ModelFiles, folder: str, variables: Variables) -> Config:
    """Read `config.json`, or the variables that did its work before binary version 6."""
    if variables.header.version >= 6:
        return files.json(folder + CONFIG, Config)
    config = Config(
        unk_token=variables.text("unk_token", "<unk>"),
        bos_token=variables.text("bos_token", "<s>"),
        eos_token=variables.text("eos_token", "</s>"),
        add_source_bos=bool(variables.number("with_source_bos", default=0)),
        add_source_eos=bool(variables.number("with_source_eos", default=0)),
    )
    starts_with_bos = variables.number("with_target_bos", default=1)
    config.decoder_start_token = config.bos_token if starts_with_bos else config.eos_token
    return config


def read_text(
    files: ModelFiles,
    folder: str,
    config: Config,
    network: Transformer,
    source: str | None,
    target: str | None,
) -> tuple[TextSpec, dict[str, bytes]]:
    """What the model expects of its text, and its tokenizers' files."""
    source_ids = _Vocabulary(files, folder, "source", network.source_vocabulary)
    target_ids = _Vocabulary(files, folder, "target", network.target_vocabulary)
    stated = stated_languages(files)
    source, target = stated or (source, target)
    prefix = files.json(_METADATA, _Metadata, optional=True).target_prefix
    for token in _LANGUAGE_TOKENS:
        files.refuse_if(token in target_ids and not prefix, f"language tokens such as {token}")
    opening = (source_ids[config.bos_token],) if config.add_source_bos else ()
    forced = (target_ids[prefix],) if prefix else ()
    tagged = [] if stated else marian.tagged_languages(source_ids)

    names = _tokenizer_names(files)
    tables = ["vocab.json"] * 2 if source_ids == target_ids else ["source.json", "target.json"]
    source_spec, source_files = _tokenizer(files, names[0], source_ids, tables[0], config)
    target_spec, target_files = _tokenizer(files, names[1], target_ids, tables[1], config)
    # A conversion from transformers leaves OPUS-MT's end token to transformers' tokenizer.
    ends_source = config.add_source_eos or names == _OPUS_TOKENIZERS

    # With zero_start any token will do, and the config's may not exist.
    start = config.eos_token if network.zero_start else config.decoder_start_token
    files.refuse_if(start is None, "a decoder_start_token that the caller chooses")
    scheme = network.positions
    positions = scheme.length if isinstance(scheme, PositionTable) else MOST_POSITIONS
    files.refuse_if(positions < _FEWEST_POSITIONS, f"a table of only {positions} positions")
    text = TextSpec(
        source_languages=[Language(source or ANY, source_ids=opening)],
        target_languages=tagged or [Language(target or ANY, forced_ids=forced)],
        source_tokenizer=source_spec,
        target_tokenizer=target_spec,
        source_end_id=source_ids[config.eos_token] if ends_source else None,
        start_id=target_ids[str(start)],
        end_id=target_ids[config.eos_token],
        banned_ids=[],
        max_source_length=min(_MOST_SOURCE_TOKENS, positions // 2),
        max_target_length=positions - 1,
        length_ratio=3.0,
    )
    return text, source_files | target_files


def stated_languages(files: ModelFiles) -> tuple[str, str] | None:
    """The source and the target, from Argos's metadata or a name such as quickmt-zh-en."""
    metadata = files.json(_METADATA, _Metadata, optional=True)
    if (source := metadata.from_code) and (target := metadata.to_code):
        return _ARGOS_CODES.get(source, source), _ARGOS_CODES.get(target, target)
    # The last in a path: the hub's cache has the name above a folder for each commit.
    pairs = re.findall(r"quickmt-([a-z]{2})-([a-z]{2})(?![a-z])", files.name)
    return pairs[-1] if pairs else None


def _tokenizer_names(files: ModelFiles) -> tuple[str, str]:
    for names in _TOKENIZERS:
        if any(name in files.files for name in names):
            return names
    files.refuse_if("bpe.model" in files.files, "Moses tokens and subword-nmt's BPE (bpe.model)")
    raise SampanError(
        f"{files.name} has no tokenizer that Sampan knows. Put its SentencePiece models beside "
        "model.bin as src.spm.model and tgt.spm.model, or give the Argos package's whole folder, "
        "or the model that it was converted from."
    )


def _tokenizer(
    files: ModelFiles, name: str, ids: _Vocabulary, table_file: str, config: Config
) -> tuple[MappedSpec, dict[str, bytes]]:
    specials = {config.bos_token, config.eos_token, config.unk_token, "<blank>"}
    table = {piece: token for piece, token in ids.items() if piece not in specials}
    # Another model's tokenizer would load, and turn most of the text into unknown tokens.
    pieces = SentencePieceSpec(name).open(files.read).pieces
    if len(table.keys() & pieces) < min(len(table), len(pieces)) / 2:
        raise tokenizers.misfit(files, name)
    table[tokenizers.UNKNOWN] = ids[config.unk_token]
    return tokenizers.mapped_tokenizer(files, name, table, table_file)
