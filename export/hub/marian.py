"""Marian, the architecture of OPUS-MT."""

import re
from collections.abc import Mapping
from functools import partial

from langcodes.registry_parser import parse_registry

from sampan.export.description import Sinusoids
from sampan.export.hub import bart, tokenizers
from sampan.export.hub.repository import CONFIG, Repository, read_special_ids
from sampan.export.model import Model
from sampan.infer.text.tokens.spec import TextSpec
from sampan.infer.text.tokens.tokenizers import SentencePieceTokenizer
from sampan.infer.writing.languages import ANY, Language

# Converted configs record these. transformers ignores them, and builds only this form.
_FIXED_OPTIONS = {
    "normalize_before": False,
    "add_final_layer_norm": False,
    "normalize_embedding": False,
    "static_position_embeddings": True,
}


class _MarianConfig(bart.BartConfig, kw_only=True):
    activation_function: str = "gelu"
    scale_embedding: bool = False


def read(repository: Repository) -> Model:
    """Read a Marian model."""
    config = repository.json(CONFIG, _MarianConfig)
    recorded = repository.json(CONFIG, dict[str, object])
    for option, value in _FIXED_OPTIONS.items():
        repository.refuse_if(recorded.get(option, value) != value, f"{option}={not value}")
    network = bart.describe(repository, config, "post", Sinusoids(), output_bias=True)

    stated = tokenizers.read_tokenizer_config(repository)
    target_file = "target_vocab.json" if stated.separate_vocabs else "vocab.json"
    source_ids = tokenizers.read_table(repository, "vocab.json", network.source_vocabulary)
    target_ids = tokenizers.read_table(repository, target_file, network.target_vocabulary)
    source, files = tokenizers.mapped_tokenizer(repository, "source.spm", source_ids, "vocab.json")
    target, more = tokenizers.mapped_tokenizer(repository, "target.spm", target_ids, target_file)

    pad = network.target_vocabulary - 1
    text = TextSpec(
        source_languages=_source_languages(stated.source_lang),
        target_languages=tagged_languages(source_ids) or [Language(stated.target_lang or ANY)],
        source_tokenizer=source,
        target_tokenizer=target,
        source_end_id=source_ids[tokenizers.END],
        tidy_spaces=bool(stated.clean_up_tokenization_spaces),
        **read_special_ids(repository, network.target_vocabulary, start=pad, end=0, pad=pad),
        **bart.length_limits(config),
    )
    weights = partial(bart.read_weights, repository, network)
    files |= more
    source_only = [] if stated.separate_vocabs else _source_only(files, target_ids)
    return Model("Marian", network, text, files, weights, source_only)


def _source_only(files: Mapping[str, bytes], table: Mapping[str, int]) -> list[int]:
    """The pieces of the shared vocabulary that the target's tokenizer does not give.

    It does give characters that it lacks: alone, and in runs such as XXX.
    """
    source, target = (
        set(SentencePieceTokenizer(files[name]).pieces) for name in ("source.spm", "target.spm")
    )
    return sorted(
        table[piece]
        for piece in (source - target) & table.keys()
        if len(piece) > 1 and not (piece.isascii() and target.isdisjoint(piece))
    )


def tagged_languages(table: Mapping[str, int]) -> list[Language]:
    """The targets that a vocabulary has tags for, such as >>fra<<."""
    tags = sorted(piece for piece in table if tokenizers.is_tag(piece))
    return [Language(tag[2:-2], source_ids=(table[tag],)) for tag in tags]


def _source_languages(stated: str | None) -> list[Language]:
    """A Marian model is never told its source language, so a list or a group needs no --from."""
    groups = {entry["Subtag"] for entry in parse_registry() if entry.get("Scope") == "collection"}
    if stated and re.fullmatch(r"[a-z]{2,3}([_-][A-Z]\w+)?", stated) and stated not in groups:
        return [Language(stated)]
    return [Language(ANY)]
