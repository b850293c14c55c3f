"""The layout that Marian, M2M100, NLLB and mBART inherit from BART in transformers."""

from typing import Any, Literal

import msgspec
import numpy as np

from sampan.export.description import PositionTable, Sinusoids, Transformer
from sampan.export.hub.repository import CONFIG, Repository, Size, read_activation
from sampan.export.hub.weights import (
    are_equal,
    read_tensors,
    stored_names,
    take_tied,
    warn_of_untied_output,
)
from sampan.export.model import Weights
from sampan.export.tensors import StoredTensor

_RENAMES = [
    (r"^(en|de)coder\.norm\.", r"\1coder.layer_norm."),
    (r"embedding\.norm", "layernorm_embedding"),
    (r"\.positions\.", ".embed_positions."),
    (r"self_attention\.norm", "self_attn_layer_norm"),
    (r"cross_attention\.norm", "encoder_attn_layer_norm"),
    (r"feed_forward\.norm", "final_layer_norm"),
    (r"self_attention", "self_attn"),
    (r"cross_attention", "encoder_attn"),
    (r"\.(q(?=uery)|k(?=ey)|v(?=alue)|out(?=put))[a-z]+\.", r".\1_proj."),
    (r"feed_forward\.up", "fc1"),
    (r"feed_forward\.down", "fc2"),
    (r"^", "model."),
]
_SHARED, _OUTPUT, _OUTPUT_BIAS = "model.shared.weight", "lm_head.weight", "final_logits_bias"
_SOURCE, _TARGET = "model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"
_SAMPLED_ROWS = 1 << 14
_UNUSED_POSITIONS = 2  # in a learnt table, as fairseq counts from the padding's id plus 1


class BartConfig(msgspec.Struct, kw_only=True):
    """The fields of `config.json` that these families share."""

    vocab_size: Size
    d_model: Size
    encoder_layers: Size
    decoder_layers: Size
    encoder_attention_heads: Size
    decoder_attention_heads: Size
    encoder_ffn_dim: Size
    decoder_ffn_dim: Size
    activation_function: str
    scale_embedding: bool
    max_position_embeddings: Size = 1024
    decoder_vocab_size: Size | None = None
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True


class _Initialisation(msgspec.Struct):
    init_std: float = 0.02


def describe(
    repository: Repository,
    config: BartConfig,
    norm_place: Literal["pre", "post"],
    positions: Sinusoids | PositionTable,
    output_bias: bool,
    embedding_norm: bool = False,
) -> Transformer:
    """The description of the network that a config states."""
    heads, shared = config.encoder_attention_heads, config.share_encoder_decoder_embeddings
    repository.refuse_if(
        (heads, config.encoder_ffn_dim) != (config.decoder_attention_heads, config.decoder_ffn_dim),
        "an encoder and a decoder that differ in attention_heads or ffn_dim",
    )
    repository.refuse_if(
        config.d_model % heads != 0 or config.d_model % 2 != 0,
        "a d_model that is odd, or no multiple of its heads",
    )
    return Transformer(
        source_vocabulary=config.vocab_size,
        target_vocabulary=(not shared and config.decoder_vocab_size) or config.vocab_size,
        width=config.d_model,
        heads=heads,
        head_width=config.d_model // heads,
        feed_forward=config.encoder_ffn_dim,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        norm_place=norm_place,
        tied_output=config.tie_word_embeddings,
        shared_embedding=shared,
        embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        positions=positions,
        embedding_norm=embedding_norm,
        activation=read_activation(repository, config.activation_function),
        output_bias=output_bias,
    )


def length_limits(config: BartConfig) -> dict[str, Any]:
    """A `TextSpec`'s limits. The source gets half the positions, so its translation has room."""
    return {
        "max_source_length": config.max_position_embeddings // 2,
        "max_target_length": config.max_position_embeddings - 1,
        "length_ratio": 3.0,
    }


def read_weights(repository: Repository, network: Transformer, trains_bias: bool = True) -> Weights:
    """Read a repository's weights, under the description's names."""
    tensors = read_tensors(repository)
    names = stored_names(network, _RENAMES)
    if isinstance(network.positions, Sinusoids):
        _drop_position_tables(repository, tensors, network)
    else:
        for name in (names["encoder.positions.weight"], names["decoder.positions.weight"]):
            if name in tensors:
                tensors[name] = _without_first_rows(tensors[name], _UNUSED_POSITIONS)

    if network.tied_output:
        tables = [_SHARED, _SOURCE, _TARGET] if network.shared_embedding else [_TARGET]
        is_stored = any(name in tensors for name in tables) or _OUTPUT not in tensors
        target = take_tied(tensors, tables) if is_stored else _OUTPUT
        source = target if network.shared_embedding else _SOURCE
        names["output.weight"] = _tied_output(repository, tensors, target)
    else:
        # transformers 5 saves both stacks' tables; before, it saved the one they shared.
        source, target = (name if name in tensors else _SHARED for name in (_SOURCE, _TARGET))
        names["output.weight"] = _OUTPUT
    if _SHARED not in (source, target):
        tensors.pop(_SHARED, None)
    names |= {"encoder.embedding.weight": source, "decoder.embedding.weight": target}

    if network.output_bias:
        names["output.bias"] = _OUTPUT_BIAS
        if bias := tensors.get(_OUTPUT_BIAS):  # [1, vocabulary]
            tensors[_OUTPUT_BIAS] = StoredTensor(bias.shape[1:], lambda: bias.read()[0])
        elif not trains_bias:  # it is then 0, and some files leave it out
            size = network.target_vocabulary
            tensors[_OUTPUT_BIAS] = StoredTensor((size,), lambda: np.zeros(size, np.float32))
    return Weights(network, tensors, names)


def _tied_output(repository: Repository, tensors: dict[str, StoredTensor], embedding: str) -> str:
    """The output layer's stored name, where the config ties it to the embedding.

    transformers uses a stored layer that differs. So do we, unless it was never trained: Marian's
    converter left its random initial values in some files, with which a model writes nonsense.
    """
    if embedding == _OUTPUT or not {embedding, _OUTPUT} <= tensors.keys():
        return embedding
    if not are_equal(tensors[_OUTPUT], tensors[embedding]):
        spread = repository.json(CONFIG, _Initialisation).init_std
        if not _is_initial_noise(tensors[_OUTPUT], spread):
            warn_of_untied_output(repository, f"{_OUTPUT}, as transformers does")
            return _OUTPUT
        warn_of_untied_output(repository, f"the embedding, since {_OUTPUT} was never trained")
    del tensors[_OUTPUT]
    return embedding


def _is_initial_noise(matrix: StoredTensor, spread: float) -> bool:
    """Whether the values look drawn from N(0, spread). Training moves all rows a common way."""
    if len(matrix.shape) != 2:
        return False
    rows = matrix.read()[:_SAMPLED_ROWS].astype(np.float32) / spread
    deviations = rows.sum(axis=0) / np.sqrt(len(rows))  # of each column's mean, in standard errors
    return bool(abs(rows.std() - 1) < 0.05 and np.abs(deviations).max() < 6)


def _without_first_rows(table: StoredTensor, count: int) -> StoredTensor:
    shape = tuple(size - count * (axis == 0) for axis, size in enumerate(table.shape))
    return StoredTensor(shape, lambda: table.read()[count:])


def _drop_position_tables(
    repository: Repository, tensors: dict[str, StoredTensor], network: Transformer
) -> None:
    """Some files store the sinusoids, which the graphs compute. Check that they are just that."""
    assert isinstance(network.positions, Sinusoids)
    for stack in ("encoder", "decoder"):
        for name in (f"model.{stack}.embed_positions.{part}" for part in ("weight", "weights")):
            if name in tensors:
                stored = tensors.pop(name).read()[network.positions.first :].astype(np.float32)
                computed = network.positions.table(len(stored), network.width)
                same = stored.shape == computed.shape and np.allclose(stored, computed, atol=0.01)
                repository.refuse_if(not same, f"positions that are not sinusoids in {name}")
